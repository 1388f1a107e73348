// The CPU time that the entry node spends on a small packet for another node's pod, under kube-proxy and under Direct.
// The kernel does the node's work within the sender's system call, so that call's time shows it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { BEHIND_WEB, servedBy, startBackend } from '../e2e/backends.ts';
import { lab, serve } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { macOf } from '../lab/cluster/network.ts';
import { NOT_FOR_KUBE_PROXY } from './contest/service-batch.ts';
import { addWidePool, serveMany } from './many-services.ts';
import { median, table } from './report.ts';

const [ROUNDS, ROUND_MS] = [41, 60];
const SERVICES = 10_000;
const LOADS = { udp: '1,024 UDP flows', syn: 'SYNs from forged sources' };

/** The switch counts and drops what n1 sends on, so that the sender does none of the other nodes' work. */
async function catchAtSwitch() {
  const chain =
    'type filter hook ingress device n1-eth0 priority 0; meta length <= 46 th dport { 80, 7777 } counter drop;';
  await lab.on('switch', ['nft', `table netdev sink { chain port { ${chain} }; }`]);
  return async () => Number(/packets (\d+)/.exec(await lab.on('switch', ['nft', 'list table netdev sink']))[1]);
}

async function startSender() {
  const program = ['node', '--import=tsx', 'test/bench/packet-sender.ts', 'n1-eth0', await macOf(lab, 'client')];
  const [command, ...args] = lab.via('switch', program);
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
  const [toMac, caught, send] = [await macOf(lab, 'n1'), await catchAtSwitch(), await startSender()];
  // n1 discards the third kind of frame at once, so its time is the sender's own.
  const sides = [...vips.map((vip) => ({ vip, toMac })), { vip: '198.19.255.1', toMac: '02:00:00:00:00:99' }];

  const row = table('Services', 'packets', 'the sender', 'kube-proxy', 'Direct', 'median ratio', 'sent on');
  async function measure(services) {
    for (const [kind, title] of Object.entries(LOADS)) {
      await lab.on('n1', ['conntrack', '-F']);
      const [rounds, totals] = [[], vips.map(() => ({ sent: 0, sentOn: 0 }))];
      for (let number = 0; number < ROUNDS; number++) {
        const times = [];
        for (const side of number % 2 ? [0, 2, 1] : [1, 2, 0]) {
          const before = await caught();
          const { packets, microseconds } = await send({ kind, ...sides[side], ms: ROUND_MS });
          times[side] = microseconds;
          if (!totals[side]) continue;
          totals[side].sent += packets;
          totals[side].sentOn += (await caught()) - before;
        }
        rounds.push([times[2], times[0] - times[2], times[1] - times[2]]);
      }
      const times = [0, 1, 2].map((column) => `${median(rounds.map((round) => round[column])).toFixed(2)} µs`);
      const shares = totals.map(({ sent, sentOn }) => `${Math.round((100 * sentOn) / sent)}%`).join(', ');
      row(services, title, ...times, median(rounds.map(([, theirs, ours]) => ours / theirs)).toFixed(2), shares);
    }
    await lab.on('n1', ['conntrack', '-F']);
  }

  await measure(2);
  await addWidePool();
  // Three kube-proxies would take all of two cores for so many. Without them, kube-proxy's figure can only be better.
  await serveMany(0, SERVICES, NOT_FOR_KUBE_PROXY);
  await measure(SERVICES.toLocaleString('en'));
}
