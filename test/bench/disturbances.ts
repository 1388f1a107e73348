// What must go unnoticed.
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { fatesOf, openFlows } from '../e2e/backends.ts';
import { api, BEHIND_N3, lab, recordMoves, serve, signalAgent } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { awaitRollout } from '../lab/cluster/cluster.ts';
import { loseFrames, setSwitchRules } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { Flow, keepForgetting } from '../lab/clients/traffic.ts';
import { table } from './report.ts';

const DISTURBANCES = {
  'rolling upgrade of the agents': async () => {
    await lab.kubectl('rollout', 'restart', 'daemonset/berth-agent', '--namespace=berth-system');
    await awaitRollout(lab);
  },
  "kill -9 of the holder's agent": async () => {
    const killed = await signalAgent('n1', 'SIGKILL');
    await until('a new agent', async () => (await signalAgent('n1', 0)) !== killed);
  },
  "the holder's agent stopped for 10 s": async () => {
    const pid = await signalAgent('n1', 'SIGSTOP');
    await sleep(10_000);
    process.kill(pid, 'SIGCONT');
  },
};

export async function upgrade() {
  const row = table('from a client that keeps forgetting the MAC', 'requests', 'lost', 'moves');
  const vips = await serve('web', {}, BEHIND_N3, 'n1');
  afterwards(keepForgetting(lab, vips));
  for (const [title, disturb] of Object.entries(DISTURBANCES)) {
    const moves = await recordMoves(vips);
    const flows = vips.map((vip) => new Flow('udp', vip, 80).stream(10));
    await disturb();
    await sleep(3000);
    const lost = await Promise.all(flows.map((flow) => flow.stop()));
    row(title, flows[0].sent + flows[1].sent, lost[0] + lost[1], moves().length);
  }
}

export async function calm(failoverAfter) {
  const minutes = 10;
  await api.patch('pool', 'lan', { spec: { failoverAfter } });
  const vips = [];
  for (const node of ['n1', 'n2', 'n3']) vips.push(...(await serve(`web-${node}`, {}, BEHIND_N3, node)));
  const direct = await serve('direct', { forwarding: 'Direct' });
  vips.push(...direct);
  const flows = await openFlows(direct, ['tcp'], 30);
  // Large replies keep many segments in flight, so that some arrive late or twice.
  for (const [index, flow] of flows.entries()) flow.stream(index % 10 ? 100 : 5000, index % 10 ? undefined : 'large');
  const moves = await recordMoves(vips);
  await loseFrames(lab, 5);
  for (let core = 0; core < availableParallelism(); core++) {
    lab.start(`busy-${core}`, 'client', ['timeout', `${minutes}m`, 'sh', '-c', 'while :; do :; done']);
  }
  await sleep(minutes * 60_000);
  await setSwitchRules(lab);
  const ended = (await fatesOf(flows)).filter((fate, index) => fate !== flows[index].pod).length;
  const row = table('every core busy, 5% of frames lost', 'VIPs', 'moves', 'direct connections', 'reset');
  row(`${minutes} minutes`, vips.length, moves().length, flows.length, ended);
}
