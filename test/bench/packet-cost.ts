// The CPU time that the entry node spends on a small packet for another node's pod, under kube-proxy and under Direct.
import { BEHIND_WEB, servedBy, startBackend } from '../e2e/backends.ts';
import { lab, serve } from '../e2e/fixture.ts';
import { macOf } from '../lab/cluster/network.ts';
import { NOT_FOR_KUBE_PROXY } from './contest/service-batch.ts';
import { addWidePool, serveMany } from './many-services.ts';
import { catchAtSwitch, DISCARDED, LOADS, startSender } from './packet-loads.ts';
import { median, table } from './report.ts';

const [ROUNDS, ROUND_MS] = [41, 60];
const SERVICES = 10_000;

export async function packetCost() {
  await Promise.all(['n2', 'n3'].map((node) => startBackend(`web-${node}`, node)));
  const spec = { selector: BEHIND_WEB.selector };
  const vips = [
    ...(await serve('proxy', {}, spec, 'n1')),
    ...(await serve('direct', { forwarding: 'Auto' }, spec, 'n1')),
  ];
  await servedBy(vips, ['web-n2', 'web-n3']);
  const [toMac, caught, send] = [await macOf(lab, 'n1'), await catchAtSwitch(), await startSender()];
  const sides = [...vips.map((vip) => ({ vip, toMac })), DISCARDED];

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
