// What a soak does to the nodes' links and to the LAN.
import { setTimeout as sleep } from 'node:timers/promises';
import { findCondition } from '../../operator/api/conditions.ts';
import { api, lab } from '../e2e/fixture.ts';
import {
  addHost,
  cut,
  flushNeighbours,
  ipv4Of,
  ipv6Of,
  macOf,
  mend,
  NODES,
  setSwitchRules,
} from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { GAME_NODE } from './traffic-monitor.ts';

const FAILOVER_MS = 300;
export const REPAIR_MS = 1000;
/** An agent may find the API server again this much later than its kubelet. */
export const RECONNECT_MS = 10_000;

/** Only the addresses that the node holds may move, and only the game server on it may be out of reach. */
const outage =
  (what, begin, end) =>
  async ({ random, holders, say }) => {
    const [node, ms] = [random.pick(NODES), random.between(1000, 8000)];
    say(`${node} ${what} for ${Math.round(ms)} ms`);
    await begin(node);
    await sleep(ms);
    await end(node);
    const own = (vip) => holders.get(vip) === node;
    return {
      leaves: node,
      away: [node],
      awayUntil: performance.now() + RECONNECT_MS,
      gapMs: (vip, isGame) => (isGame && node === GAME_NODE ? Infinity : own(vip) ? FAILOVER_MS : 0),
    };
  };

export const LINK_FAULTS = {
  cutOff: outage(
    'is cut off',
    (node) => cut(lab, node),
    (node) => mend(lab, node),
  ),

  deafen: outage(
    'receives nothing',
    (node) => setSwitchRules(lab, `oifname "${node}-eth0" drop`),
    () => setSwitchRules(lab),
  ),

  dropCarrier: outage(
    'has no carrier',
    (node) => lab.ip('switch', `link set ${node}-eth0 down`),
    (node) => lab.ip('switch', `link set ${node}-eth0 up`),
  ),

  async renameLink({ random, say }) {
    const [node, ms] = [random.pick(NODES), random.between(1000, 12_000)];
    say(`the link of ${node} is renamed for ${Math.round(ms)} ms`);
    await lab.ip(node, 'link set eth0 name lan0');
    await sleep(ms);
    await lab.ip(node, 'link set lan0 name eth0');
  },

  async changeMac({ random, holders, say }) {
    const node = random.pick(NODES);
    const mac = `02:00:00:00:0${node.slice(1)}:${(await macOf(lab, node)).endsWith('aa') ? 'bb' : 'aa'}`;
    say(`the link of ${node} gets a new MAC`);
    await lab.ip(node, `link set eth0 address ${mac}`);
    // The node's own addresses are not Berth's to announce.
    await Promise.all([ipv4Of(node), ipv6Of(node)].map((own) => flushNeighbours(lab, 'to', own)));
    return { gapMs: (vip, isGame) => (holders.get(vip) === node || (isGame && node === GAME_NODE) ? REPAIR_MS : 0) };
  },

  /** The client keeps the MAC that it has, so it is served throughout. */
  async stranger({ random, holders, say }) {
    const vip = random.pick([...holders.keys()]);
    const contested = async () => findCondition((await api.get('binding', vip)).status.conditions, 'Uncontested');
    say(`a stranger answers for ${vip}`);
    const remove = await addHost(lab, 'stranger', [`${vip}/${vip.includes(':') ? 64 : 24}`]);
    await until(`the stranger on ${vip} to be reported`, contested).finally(remove);
    await until(`the report on ${vip} to end`, async () => !(await contested()));
  },
};
