// Brings one fault after another under traffic and churn, and holds each outcome against the design's promises.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, lab } from '../e2e/fixture.ts';
import { BERTH_WORKLOADS } from '../lab/cluster/cluster.ts';
import { NODES } from '../lab/cluster/network.ts';
import { agentPid } from '../lab/cluster/node.ts';
import { until } from '../lab/shell.ts';
import { anonymousMiB, processesOf, residentMiB } from '../lab/clients/usage.ts';
import { Churn } from './churn.ts';
import { EgressChurn } from './egress.ts';
import { FAULTS, faultsOfRound, leaderName, SPARED_NODE } from './faults.ts';
import { SAMPLE_MS } from './memory.ts';
import { noteWatches } from './watch-recovery.ts';
import { randomStream } from './random.ts';
import { TrafficMonitor } from './traffic-monitor.ts';

const HEAL_MS = 1000;
/** What an untimed soak allows in place of any promised time. Where the promise is no loss at all, it still is. */
const UNTIMED_MS = 10_000;

async function sparedController() {
  const controllers = await processesOf(lab, 'deployment', BERTH_WORKLOADS.controller);
  const leader = await leaderName();
  return controllers.find(({ pod }) => pod === leader);
}

/** The addresses that the controller has moved to even out the load, which needs no fault. */
async function rebalancedSince(time) {
  const bindings = await until('the VipBindings', () => api.list('binding'));
  const isSuchMove = ({ reason, at }) => reason === 'Rebalanced' && Date.parse(at) >= time;
  return bindings.filter(({ spec }) => spec.moves?.some(isSuchMove)).map(({ spec }) => spec.address);
}

/** The promises that one fault has broken. */
async function judge(monitor, before, allowed, { timed, gaps, since }) {
  const { leaves, gapMs = () => 0, openUntil = 0 } = allowed;
  const slack = timed ? 0 : UNTIMED_MS;
  await sleep(HEAL_MS);
  const removed = monitor.takeRemovals();
  const holders = await monitor.holders();
  const broken = [];
  for (const [vip, gap] of await monitor.gaps(slack)) {
    const limit = gapMs(vip, vip === monitor.gameVip);
    if (gap > (limit && limit + slack))
      broken.push(`${vip} was silent for ${Math.round(gap)} ms; ${limit} are allowed`);
    if (leaves && limit > 0 && limit < Infinity) gaps.push(gap);
  }
  const late = monitor.takeRemovals();
  const disturbs = [...(allowed.disturbs ?? []), ...(await rebalancedSince(since))];
  for (const [vip, node] of holders) {
    const old = before.get(vip);
    if (!disturbs.includes(vip) && (node === old) === (old === leaves))
      broken.push(`${vip} was on ${old}, and is on ${node}`);
  }
  const expected = (line) => line.startsWith(`${leaves} `) || disturbs.some((vip) => line.endsWith(` ${vip}`));
  broken.push(...[...removed, ...late].filter((line) => !expected(line)));
  if (timed) broken.push(...late.filter(expected).map((line) => `${line}, over a second late`));
  if (monitor.exposure?.at > (openUntil && openUntil + slack)) broken.push(`${monitor.exposure.what} answered`);
  monitor.exposure = undefined;
  // While its rules are missing, the holder's own kernel resets what it gets.
  broken.push(...(await monitor.connections.check((node) => node === leaves || openUntil > 0)));
  await monitor.session
    .ask('still there?', 60_000)
    .catch((error) => broken.push(`the game session ended: ${error.message}`));
  return broken;
}

/** Once the churn has gone, nothing of it may be left. */
function nothingLeft(vips) {
  return until('only the lasting addresses to be left', async () => {
    const bound = (await api.list('binding')).map(({ spec }) => spec.address);
    const shown = (await Promise.all(NODES.map((node) => lab.on(node, ['ip', '-oneline', 'address'])))).join('\n');
    const held = [...shown.matchAll(/inet6? (\S+)\/.*deprecated/g)].map(([, address]) => address);
    for (const found of [bound, held])
      if (String(found.toSorted()) !== String(vips.toSorted())) throw new Error(found.join());
    return true;
  });
}

/** Runs for that many minutes, or with `faults` through just those. The same seed brings the same faults and churn. */
export async function soak({ seed, minutes = Infinity, faults, timed = true, log = () => {} }) {
  const monitor = await new TrafficMonitor().start();
  const spared = await sparedController();
  const caughtUp = await noteWatches();
  const watched = { controller: spared.pid, agent: await agentPid(lab, SPARED_NODE) };
  const started = performance.now();
  const elapsed = () => (performance.now() - started) / 60_000;
  const say = (text) => log(`${elapsed().toFixed(2).padStart(6)}  ${text}`);
  const report = { faults: 0, broken: [], gaps: [], memory: { controller: [], agent: [] } };
  const onBroken = (text) => (report.broken.push(text), say(`BROKEN: ${text}`));
  const sample = (role, pid = watched[role]) =>
    report.memory[role].push({ minute: elapsed(), resident: residentMiB(pid), anonymous: anonymousMiB(pid) });
  // A controller needs more memory while it leads, and after an outage of the API server it may be the standby.
  const sampleIfLeading = async () =>
    (await leaderName().catch(() => undefined)) === spared.pod && sample('controller');
  const sampler = setInterval(() => {
    sample('agent');
    void sampleIfLeading();
  }, SAMPLE_MS);
  const churn = new Churn(seed, onBroken);
  const egressChurn = await new EgressChurn().start(seed, onBroken);

  const random = randomStream(seed, 'faults');
  const plan = [...(faults ?? [])];
  let round = 0;
  const faultStarts = [Date.now()];
  try {
    while (elapsed() < minutes && (!faults || plan.length > 0)) {
      if (plan.length === 0) plan.push(...random.shuffle(faultsOfRound(round++)));
      // A move that was decided during the last fault may end during this one.
      const since = faultStarts.at(-1);
      faultStarts.push(Date.now());
      const holders = await monitor.holders();
      const from = performance.now();
      const allowed = await FAULTS[plan.shift()]({ random, holders, spared, say, caughtUp });
      egressChurn.allow(from, allowed ?? {});
      (await judge(monitor, holders, allowed ?? {}, { timed, gaps: report.gaps, since })).forEach(onBroken);
      report.faults++;
      if (!faults) await sleep(random.between(0, 8000));
    }
  } catch (error) {
    onBroken(error.message);
  }
  clearInterval(sampler);
  const [{ broken, ...egress }] = await Promise.all([egressChurn.stop(), churn.stop()]);
  broken.forEach(onBroken);
  await nothingLeft(monitor.vips).catch((error) => onBroken(error.message));
  return { ...report, egress, lives: churn.lives, requests: monitor.requests, survived: monitor.connections.survived };
}
