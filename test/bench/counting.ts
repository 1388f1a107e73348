// What counting adds to a packet, on the node that translates it. The agent is paused while its chain is taken out and put back.
import { setTimeout as sleep } from 'node:timers/promises';
import { lab, serve, signalAgent } from '../e2e/fixture.ts';
import { macOf } from '../lab/cluster/network.ts';
import { nftIn } from '../traffic/faults.ts';
import { catchAtSwitch, DISCARDED, LOADS, startSender } from './packet-loads.ts';
import { median, table } from './report.ts';

/** An agent's addresses lapse if it pauses for 20 s. */
const [PAUSES, ROUNDS, ROUND_MS] = [4, 16, 40];

/** The mode, and the node of the one pod. */
const CASES = [
  ['Direct', 'n1'],
  ['NAT', 'n2'],
  ['KubeProxy', 'n2'],
];

async function roundsOf(load, send) {
  const [pid, rounds] = [await signalAgent('n1', 'SIGSTOP'), []];
  try {
    const chain = await lab.on('n1', ['nft', 'list chain ip berth count_in']);
    const nft = (input) => lab.on('n1', ['nft', '-f', '-'], { input });
    const timeOf = async (target) => {
      if (load.kind === 'syn') await lab.on('n1', ['conntrack', '-F']);
      // The kernel frees a chain some milliseconds after its deletion.
      await sleep(30);
      return (await send({ ...load, ...target, ms: ROUND_MS })).microseconds;
    };
    for (let round = 0; round < ROUNDS; round++) {
      const first = await timeOf();
      await nft(round % 2 ? chain : 'flush chain ip berth count_in; delete chain ip berth count_in');
      const [second, own] = [await timeOf(), await timeOf(DISCARDED)];
      rounds.push(round % 2 ? [first - own, second - own] : [second - own, first - own]);
    }
  } finally {
    process.kill(pid, 'SIGCONT');
  }
  await sleep(3000);
  return rounds;
}

export async function counting() {
  const [toMac, send] = [await macOf(lab, 'n1'), await startSender()];
  await catchAtSwitch();
  // The pod on n1 drops the packets too, so that only the node's work is timed.
  const chain = 'type filter hook ingress device eth0 priority 0; meta length <= 46 th dport 7777 drop;';
  const inPod = await nftIn('echo-n1');
  await inPod(`table netdev sink { chain port { ${chain} }; }`);
  const row = table('mode', 'packets', 'without counting', 'with it', "counting's share, median");
  for (const [forwarding, node] of CASES) {
    const [vip] = await serve(forwarding.toLowerCase(), { forwarding }, { selector: { app: 'echo', node } }, 'n1');
    for (const [kind, title] of Object.entries(LOADS)) {
      const rounds = [];
      for (let pause = 0; pause < PAUSES; pause++) rounds.push(...(await roundsOf({ kind, vip, toMac }, send)));
      const times = [0, 1].map((side) => `${median(rounds.map((round) => round[side])).toFixed(2)} µs`);
      row(forwarding, title, ...times, `${(100 * median(rounds.map(([off, on]) => 1 - off / on))).toFixed(1)}%`);
      await lab.on('n1', ['conntrack', '-F']);
    }
  }
  await inPod('delete table netdev sink');
}
