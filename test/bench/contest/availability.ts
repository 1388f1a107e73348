// What a client of one Service sees of faults. The backend is on the host `cp`, so that any node can be cut off.
import { setTimeout as sleep } from 'node:timers/promises';
import { api, lab } from '../../e2e/fixture.ts';
import { awaitWorkloads, workloadArgs } from '../../lab/cluster/addon.ts';
import { killApi, startApi } from '../../lab/cluster/control-plane.ts';
import { cut, ipv4Of, macOf, mend, NODES } from '../../lab/cluster/network.ts';
import { ports, service } from '../../lab/clients/objects.ts';
import { succeeds, until } from '../../lab/shell.ts';
import { accepts, cachedMac, echoCommand, keepForgetting } from '../../lab/clients/traffic.ts';
import { processesOf } from '../../lab/clients/usage.ts';
import { connecting, gapsAround, LONGEST_GAP_MS } from '../gaps.ts';
import { median, ms } from '../report.ts';

const CUTS = { least: 3, most: 10, enoughMs: 90_000 };
const NO_RECOVERY = `none within ${LONGEST_GAP_MS / 1000} s`;

let served;

async function serveFromOutside() {
  lab.start('echo', 'cp', echoCommand('serve'));
  await api.create('service', 'web', service({}, { selector: undefined, ports: ports(80).slice(0, 1) }));
  await api.create('endpointSlice', 'web', {
    metadata: { labels: { 'kubernetes.io/service-name': 'web' } },
    addressType: 'IPv4',
    ports: [{ name: 'tcp-80', port: 7777 }],
    endpoints: [{ addresses: [ipv4Of('cp')], conditions: { ready: true } }],
  });
  const vip = await until('an address', async () => (await api.vipsOf('web'))[0], 300_000);
  await until('an answer', () => accepts(vip, 80), 300_000);
  await sleep(5000);
  return vip;
}

/** After a cut, a gossip protocol can stay split for a minute. Both sides answer then, and neither would take over. */
async function oneAnswers(vip) {
  const replies = await lab.on('client', ['busybox', 'arping', '-b', '-c', '1', '-I', 'eth0', vip]);
  return new Set(replies.match(/\[[\da-f:]+\]/gi)).size === 1;
}

/** The node that answers a client with no memory, once it has done so for a while. */
export async function settledHolder(vip) {
  await until('one node alone to answer', () => oneAnswers(vip));
  const macs = await Promise.all(NODES.map((node) => macOf(lab, node)));
  const seen = [];
  const steady = async () => {
    await lab.ip('client', 'neighbour flush all');
    seen.push((await accepts(vip, 80)) && NODES[macs.indexOf(await cachedMac(lab, vip))]);
    await sleep(250);
    return seen.length >= 6 && new Set(seen.slice(-6)).size === 1 && seen.at(-1);
  };
  return until('a steady holder', steady, 180_000);
}

async function settled() {
  const vip = await (served ??= serveFromOutside());
  return { vip, holder: await settledHolder(vip) };
}

async function gapOfCut(vip, holder, before = async () => {}) {
  await before();
  const [gap] = await gapsAround(connecting([vip]), () => cut(lab, holder));
  await mend(lab, holder);
  return gap;
}

/** Cuts off whoever holds the address, as often as fits the time. It stops at a cut that nobody recovers from. */
async function gapsOfCuts(first) {
  const started = performance.now();
  const gaps = [await first()];
  const more = () =>
    gaps.length < CUTS.least || (gaps.length < CUTS.most && performance.now() - started < CUTS.enoughMs);
  while (Number.isFinite(gaps.at(-1)) && more()) {
    const { vip, holder } = await settled();
    gaps.push(await gapOfCut(vip, holder));
  }
  console.log(`    gaps: ${gaps.map(ms).join(', ')}`);
  return gaps;
}

const orNone = (gap) => (Number.isFinite(gap) ? gap : NO_RECOVERY);

export async function cutHolder(_, record) {
  const { vip, holder } = await settled();
  const gaps = await gapsOfCuts(() => gapOfCut(vip, holder));
  record('cut', orNone(median(gaps)));
  record('cutWorst', orNone(Math.max(...gaps)));
}

export async function cutHolderWithoutApi(_, record) {
  const { vip, holder } = await settled();
  try {
    record('cutNoApi', orNone(median(await gapsOfCuts(() => gapOfCut(vip, holder, () => killApi(lab))))));
  } finally {
    await startApi(lab);
  }
}

/**
 * The longest run of failed attempts, from a client that forgets the MAC twice a second. Attempts are placed by when
 * they began, so a pause of the client itself is no gap.
 */
async function gapDuring(vip, disturb) {
  const stopForgetting = keepForgetting(lab, [vip]);
  const attempts = [];
  const attempt = async (at) => ({ at, answered: await accepts(vip, 80, 300) });
  const timer = setInterval(() => attempts.length < 60_000 && attempts.push(attempt(performance.now())), 10);
  await sleep(500);
  await disturb();
  await sleep(3000);
  await succeeds(until('an answer', () => accepts(vip, 80, 300), LONGEST_GAP_MS));
  await sleep(500);
  clearInterval(timer);
  stopForgetting();
  const results = await Promise.all(attempts);
  if (!results.slice(-20).some(({ answered }) => answered)) return NO_RECOVERY;
  let [longest, since] = [0, undefined];
  for (const { at, answered } of results) {
    if (since !== undefined) longest = Math.max(longest, at - since);
    since = answered ? undefined : (since ?? at);
  }
  return longest;
}

export async function outage(_, record) {
  const { vip } = await settled();
  const disturb = async () => {
    await killApi(lab);
    await sleep(60_000);
    await startApi(lab);
  };
  record('outage', await gapDuring(vip, disturb));
}

export async function restart(contender, record) {
  const { vip } = await settled();
  const disturb = async () => {
    await lab.kubectl('rollout', 'restart', ...workloadArgs('daemonset', contender.agent));
    await awaitWorkloads(lab, contender);
  };
  record('restart', await gapDuring(vip, disturb));
}

export async function stall({ agent }, record) {
  const { vip, holder } = await settled();
  const { pid } = (await processesOf(lab, 'daemonset', agent)).find(({ node }) => node === holder);
  const disturb = async () => {
    process.kill(pid, 'SIGSTOP');
    await sleep(10_000);
    process.kill(pid, 'SIGCONT');
  };
  record('stall', await gapDuring(vip, disturb));
}
