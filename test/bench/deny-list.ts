// A deny list of 100,000 prefixes: how it loads, and what it adds to a packet on the node that checks it.
import { setTimeout as sleep } from 'node:timers/promises';
import { addressOf } from '../../operator/api/values/address.ts';
import { api, lab, serve } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { addClients, clientAt, openFrom } from '../lab/clients/sources.ts';
import { residentMiB } from '../lab/clients/usage.ts';
import { macOf } from '../lab/cluster/network.ts';
import { agentPid } from '../lab/cluster/node.ts';
import { until } from '../lab/shell.ts';
import { GAPS_MS, watchHeartbeats } from './heartbeat-gaps.ts';
import { costOfRules, MODES_ON_N1, sinkInPod } from './rule-cost.ts';
import { catchAtSwitch, LOADS, startSender } from './packet-loads.ts';
import { table, timed } from './report.ts';

const [PREFIXES, LISTS] = [100_000, ['berth-system/feed-0', 'berth-system/feed-1']];

/** Every length from 12 to 32 occurs. Half are hosts, a quarter /24, and shorter ones are ever rarer. All are below 192.0.0.0. */
function makeFeed() {
  let state = 1;
  const random = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
  const lengthOf = (index) => {
    if (index % 4 < 3) return index % 4 < 2 ? 32 : 24;
    return index % 8 === 3 ? 25 + (index % 7) : Math.max(12, 23 + Math.ceil(Math.log2(random())));
  };
  const prefixes = new Set();
  for (let index = 0; prefixes.size < PREFIXES; index++) {
    const [length, value] = [lengthOf(index), Math.floor((11 + random() * 181) * 2 ** 24)];
    prefixes.add(`${addressOf('IPv4', BigInt(value - (value % 2 ** (32 - length)))).text}/${length}`);
  }
  return [...prefixes];
}

async function loading(vip) {
  const [feed, counting] = [makeFeed(), await watchHeartbeats()];
  const dataOf = (index, ...more) => ({
    data: { list: [...feed.filter((_, at) => at % 2 === index), ...more].join('\n') },
  });
  const isDenied = async (number) =>
    (await openFrom([clientAt(number, vip)], { vip, port: 80, protocol: 'udp' }, 100)).length === 0;
  const untilDenied = (number) => until('the denial', async () => (await isDenied(number)) && isDenied(number));
  const row = table('change', 'in force after', 'heartbeats', ...GAPS_MS.map((ms) => `over ${ms} ms apart`), 'agent');
  const measure = async (title, work) => {
    const sums = [];
    const [ms] = await counting(() => Promise.all([timed(work), sleep(10_000)]), sums);
    row(
      title,
      title === 'none' ? '' : `${Math.round(ms)} ms`,
      ...sums,
      `${Math.round(residentMiB(await agentPid(lab, 'n3')))} MiB`,
    );
  };
  for (const [index, name] of LISTS.entries()) {
    await api.create('configMap', name, dataOf(index, ...(index ? [clientAt(1, vip)] : [])));
    afterwards(() => api.delete('configMap', name));
  }
  await sleep(5000);
  await measure('none', () => undefined);
  const name = (deniedRangesFrom) => api.patch('pool', 'lan', { spec: { deniedRangesFrom } });
  const load = () => name(LISTS.map((key) => key.split('/')[1])).then(() => untilDenied(1));
  await measure('100,000 prefixes', load);
  await measure('removed', () => name(null).then(() => until('an answer', async () => !(await isDenied(1)))));
  await measure('loaded again', load);
  await measure('one more', () =>
    api.patch('configMap', LISTS[0], dataOf(0, clientAt(2, vip))).then(() => untilDenied(2)),
  );
}

export async function denyList() {
  await addClients(lab);
  // With pods on several nodes, each node sends the others heartbeats.
  await loading((await serve('spread', { forwarding: 'Auto' }, {}))[0]);

  const [toMac, send] = [await macOf(lab, 'n1'), await startSender()];
  await Promise.all([catchAtSwitch(), sinkInPod()]);
  const row = table('mode', 'packets', 'without the list', 'with it', 'added, median');
  for (const [forwarding, node] of MODES_ON_N1) {
    const [vip] = await serve(forwarding.toLowerCase(), { forwarding }, { selector: { app: 'echo', node } }, 'n1');
    const switching = async () => ({
      off: 'flush map ip berth deny_lists',
      on: await lab.on('n1', ['nft', 'list map ip berth deny_lists']),
    });
    for (const [kind, title] of Object.entries(LOADS)) {
      const { times, ratio } = await costOfRules({ kind, vip, toMac }, send, switching);
      row(forwarding, title, ...times, `${(100 * (ratio - 1)).toFixed(1)}%`);
    }
  }
}
