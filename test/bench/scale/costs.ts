import { setTimeout as sleep } from 'node:timers/promises';
import { exactCpuMs } from '../../lab/clients/usage.ts';
import { median } from '../report.ts';

/**
 * The CPU time that a step costs each process. Windows with a step and without one take turns. Their medians leave out the
 * renewals and audits, which fall into few windows and would drown the difference.
 */
export async function costsOf(pids, step, { steps, windowMs }) {
  const during = async (work) => {
    const before = pids.map(exactCpuMs);
    await Promise.all([work(), sleep(windowMs)]);
    return pids.map((pid, index) => exactCpuMs(pid) - before[index]);
  };
  const [busy, idle] = [[], []];
  for (let index = 0; index < steps; index++) {
    busy.push(await during(() => step(index)));
    idle.push(await during(() => {}));
  }
  const medianOf = (windows, index) => median(windows.map((costs) => costs[index]));
  return pids.map((_, index) => medianOf(busy, index) - medianOf(idle, index));
}
