// What counting adds to a packet, on the node that translates it.
import { lab, serve } from '../e2e/fixture.ts';
import { macOf } from '../lab/cluster/network.ts';
import { catchAtSwitch, LOADS, startSender } from './packet-loads.ts';
import { table } from './report.ts';
import { costOfRules, MODES_ON_N1, sinkInPod } from './rule-cost.ts';

const switching = async () => ({
  on: await lab.on('n1', ['nft', 'list chain ip berth count_in']),
  off: 'flush chain ip berth count_in; delete chain ip berth count_in',
});

export async function counting() {
  const [toMac, send] = [await macOf(lab, 'n1'), await startSender()];
  await Promise.all([catchAtSwitch(), sinkInPod()]);
  const row = table('mode', 'packets', 'without counting', 'with it', "counting's share, median");
  for (const [forwarding, node] of MODES_ON_N1) {
    const [vip] = await serve(forwarding.toLowerCase(), { forwarding }, { selector: { app: 'echo', node } }, 'n1');
    for (const [kind, title] of Object.entries(LOADS)) {
      const { times, ratio } = await costOfRules({ kind, vip, toMac }, send, switching);
      row(forwarding, title, ...times, `${(100 * (1 - 1 / ratio)).toFixed(1)}%`);
    }
  }
}
