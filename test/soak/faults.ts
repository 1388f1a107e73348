// What a soak does to the cluster. Each fault returns what the design allows it to cause; by default, nothing.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, freshPod, lab, signalAgent } from '../e2e/fixture.ts';
import { awaitRollout, BERTH_WORKLOADS } from '../lab/cluster/cluster.ts';
import { killApi, startApi } from '../lab/cluster/control-plane.ts';
import { holdersOf, NODES } from '../lab/cluster/network.ts';
import { agentPid } from '../lab/cluster/node.ts';
import { until } from '../lab/shell.ts';
import { processesOf } from '../lab/clients/usage.ts';
import { LINK_FAULTS, RECONNECT_MS, REPAIR_MS } from './link-faults.ts';
import { TENANT_FAULTS } from './tenant-faults.ts';

/** Its agent is never killed, so that a leak has time to show. */
export const SPARED_NODE = 'n3';

const mortal = (random) => random.pick(NODES.filter((node) => node !== SPARED_NODE));
const agentReady = async (node) => {
  await lab.wget(node, 'http://127.0.0.1:9642/readyz');
};

async function killAgent(node) {
  const killed = await signalAgent(node, 'SIGKILL');
  await until(
    `a new agent on ${node}`,
    async () => ((await agentPid(lab, node)) ?? killed) !== killed && (await agentReady(node), true),
  );
}

async function stopped(pid, work) {
  process.kill(pid, 'SIGSTOP');
  await work().finally(() => process.kill(pid, 'SIGCONT'));
}

async function withoutApi({ random, say, caughtUp }, work) {
  await caughtUp();
  const ms = random.between(1000, 20_000);
  say(`the API server is down for ${Math.round(ms)} ms or more`);
  await killApi(lab);
  const [allowed] = await Promise.all([work(), sleep(ms)]).finally(() => startApi(lab));
  return { ...allowed, away: NODES, awayUntil: performance.now() + RECONNECT_MS };
}

export const leaderName = async () =>
  (await api.get('lease', 'kube-system/berth-controller')).spec.holderIdentity?.split('_')[0];

export const FAULTS = {
  ...LINK_FAULTS,
  ...TENANT_FAULTS,

  async killAgent({ random, say, caughtUp }) {
    await caughtUp();
    const node = mortal(random);
    say(`the agent of ${node} is killed, then replaced`);
    await killAgent(node);
    await freshPod(node);
    return { away: [node] };
  },

  async stallAgent({ random, say }) {
    const [node, ms] = [random.pick(NODES), random.between(1000, 10_000)];
    say(`the agent of ${node} is stopped for ${Math.round(ms)} ms`);
    await stopped(await agentPid(lab, node), () => sleep(ms));
    return { away: [node] };
  },

  /** The spared controller is deposed while it is stopped, and leads again once the other is killed. */
  async killController({ spared, say, caughtUp }) {
    await caughtUp();
    say('the leader is deposed, and its successor is killed');
    const other = (await processesOf(lab, 'deployment', BERTH_WORKLOADS.controller)).find(
      ({ pid }) => pid !== spared.pid,
    );
    await stopped(spared.pid, () => until('a change of leader', async () => (await leaderName()) === other.pod));
    await sleep(2000);
    process.kill(other.pid, 'SIGKILL');
    await api.delete('pod', `berth-system/${other.pod}`);
    await until('the spared controller to lead', async () => {
      const leader = await leaderName();
      // The killed one's replacement may win the election, and then has to make way.
      if (leader && ![spared.pod, other.pod].includes(leader)) await api.delete('pod', `berth-system/${leader}`);
      return leader === spared.pod;
    });
    await awaitRollout(lab);
  },

  cutOffWithoutApi: (context) => withoutApi(context, () => LINK_FAULTS.cutOff(context)),

  async killAgentWithoutApi(context) {
    const node = mortal(context.random);
    const allowed = await withoutApi(context, () => (context.say(`the agent of ${node} is killed`), killAgent(node)));
    await context.caughtUp();
    await freshPod(node);
    return { ...allowed, awayUntil: Math.max(allowed.awayUntil, performance.now()) };
  },

  async deleteAddress({ random, holders, say }) {
    const [vip, node] = random.pick([...holders]);
    say(`${vip} is deleted from ${node}`);
    await lab.ip(node, `address delete ${vip}/${vip.includes(':') ? 128 : 32} dev eth0`);
    await until(`${vip} to be back`, async () => (await holdersOf(lab, vip)).length > 0, 10_000);
    return { disturbs: [vip], gapMs: (each) => (each === vip ? REPAIR_MS : 0) };
  },

  /**
   * A node counts as dead while its rules are missing, so its addresses move if the repair is slower than a failover.
   * kube-proxy's table is left alone, as kube-proxy takes far longer to notice.
   */
  async flushRules({ random, holders, say }) {
    const [node, damage] = [
      random.pick(NODES),
      random.pick(['flush table ip berth', 'delete table ip berth', 'flush set ip berth vips']),
    ];
    say(`nft ${damage}, on ${node}`);
    await lab.on(node, ['nft', `${damage}; ${damage.replace(' ip ', ' ip6 ')}`]);
    const flushedAt = performance.now();
    await until(
      'the guard',
      async () => / expires .* drop/s.test(await lab.on(node, ['nft', 'list', 'table', 'ip', 'berth'])),
      10_000,
    );
    const disturbs = [...holders.keys()].filter((vip) => holders.get(vip) === node);
    return { disturbs, openUntil: flushedAt + REPAIR_MS, gapMs: () => REPAIR_MS };
  },

  async move({ random, holders, say }) {
    const [[vip], node] = [random.pick([...holders]), random.pick(NODES)];
    say(`${vip} is moved to ${node}`);
    await api.move(vip, node);
    await sleep(2500);
    return { disturbs: [vip] };
  },
};

const OUTAGES = ['cutOffWithoutApi', 'killAgentWithoutApi'];

/** Each round has one outage, as Kubernetes takes a minute to get over it and the churn waits meanwhile. */
export const faultsOfRound = (round) => [
  ...Object.keys(FAULTS).filter((name) => !OUTAGES.includes(name)),
  'cutOff',
  'move',
  OUTAGES[round % OUTAGES.length],
];
