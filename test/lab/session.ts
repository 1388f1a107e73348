import { constants } from 'node:os';
import type { Lab } from './lab.ts';
import { installTools } from './tools.ts';

/** Runs a command on the client host of a new lab. With KEEP_LAB=1 the lab is left up afterwards, to look at. */
export async function inLab(lab: Lab, boot: (lab: Lab) => Promise<unknown>, command: string[]): Promise<void> {
  const interrupt = (signal: 'SIGINT' | 'SIGTERM'): void =>
    void lab.down().finally(() => process.exit(128 + constants.signals[signal]));
  process.once('SIGINT', interrupt).once('SIGTERM', interrupt);
  await installTools();
  try {
    await boot(lab);
    await lab.on('client', command, { show: true, env: { BERTH_LAB: lab.name } });
  } finally {
    if (!process.env.KEEP_LAB) await lab.down();
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
  }
}
