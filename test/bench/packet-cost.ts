// The CPU time that the entry node spends on a small packet for another node's pod, under kube-proxy and under Direct.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BEHIND_WEB, servedBy, startBackend } from '../e2e/backends.ts';
import { lab, serve } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { exactCpuMs } from '../lab/clients/usage.ts';
import { macOf } from '../lab/cluster/network.ts';
import { installPackages } from '../lab/install/tools.ts';
import { run } from '../lab/shell.ts';
import { addWidePool, serveMany } from './many-services.ts';
import { median, table } from './report.ts';

const [ROUNDS, ROUND_MS] = [41, 60];
const SERVICES = Number(process.env.SERVICES ?? 10_000);
const LOADS = { udp: '1,024 UDP flows', syn: 'SYNs from forged sources' };

/** Gives the receiving side of n1's link a kernel thread of its own, as a network card's queue can have. Returns its id. */
async function isolateEntry() {
  const threads = async () => (await run(['pgrep', '^napi/eth0-']).catch(() => '')).match(/\d+/g) ?? [];
  const before = await threads();
  await installPackages({ ethtool: 'ethtool' });
  await lab.on('switch', ['ethtool', '--offload', 'n1-eth0', 'tso', 'off']);
  await lab.on('n1', ['ethtool', '--offload', 'eth0', 'gro', 'on']);
  await run(['ip', 'netns', 'exec', lab.netns('n1'), 'sh', '-c', 'echo 1 >/sys/class/net/eth0/threaded']);
  return Number((await threads()).find((pid) => !before.includes(pid)));
}

/** The switch counts and drops what n1 sends on, so that the thread does none of the other nodes' work. */
async function catchAtSwitch() {
  const chain =
    'type filter hook ingress device n1-eth0 priority 0; meta length <= 46 th dport { 80, 7777 } counter drop;';
  await lab.on('switch', ['nft', `table netdev sink { chain port { ${chain} }; }`]);
  return async () => Number(/packets (\d+)/.exec(await lab.on('switch', ['nft', 'list table netdev sink']))[1]);
}

async function startSender() {
  const macs = await Promise.all(['n1', 'client'].map((host) => macOf(lab, host)));
  const [command, ...args] = lab.via('switch', [
    'node',
    '--import=tsx',
    'test/bench/packet-sender.ts',
    'n1-eth0',
    macs.join('').replaceAll(':', ''),
  ]);
  const sender = spawn(command, args, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
  afterwards(() => sender.disconnect());
  return async (load) => (sender.send(load), (await once(sender, 'message'))[0]);
}

export async function packetCost() {
  await Promise.all(['n2', 'n3'].map((node) => startBackend(`web-${node}`, node)));
  const spec = { selector: BEHIND_WEB.selector };
  const vips = [
    ...(await serve('proxy', {}, spec, 'n1')),
    ...(await serve('direct', { forwarding: 'Auto' }, spec, 'n1')),
  ];
  await servedBy(vips, ['web-n2', 'web-n3']);
  const [thread, caught, send] = [await isolateEntry(), await catchAtSwitch(), await startSender()];

  async function round(kind, vip) {
    const [packets, cpuMs] = [await caught(), exactCpuMs(thread)];
    const { refusedShare } = await send({ kind, vip, ms: ROUND_MS });
    await sleep(5);
    const spent = exactCpuMs(thread) - cpuMs;
    return { microseconds: (1000 * spent) / ((await caught()) - packets), refusedShare };
  }

  const row = table('Services', 'packets', 'kube-proxy', 'Direct', 'median ratio', 'sends that met a full queue');
  async function measure(services) {
    for (const [kind, title] of Object.entries(LOADS)) {
      await lab.on('n1', ['conntrack', '-F']);
      const rounds = Array.from({ length: ROUNDS }, () => []);
      for (const [number, pair] of rounds.entries())
        for (const side of number % 2 ? [0, 1] : [1, 0]) pair[side] = await round(kind, vips[side]);
      const medians = (field) => [0, 1].map((side) => median(rounds.map((pair) => pair[side][field])));
      const ratio = median(rounds.map(([theirs, ours]) => ours.microseconds / theirs.microseconds));
      const refused = medians('refusedShare').map((share) => `${Math.round(100 * share)}%`);
      row(
        services,
        title,
        ...medians('microseconds').map((each) => `${each.toFixed(2)} µs`),
        ratio.toFixed(2),
        refused.join(', '),
      );
    }
    await lab.on('n1', ['conntrack', '-F']);
  }

  await measure(2);
  await addWidePool();
  await serveMany(0, SERVICES);
  await measure(SERVICES.toLocaleString('en'));
}
