// What some rules add to a packet on n1. The agent is paused while they are taken out and put back.
import { setTimeout as sleep } from 'node:timers/promises';
import { lab, signalAgent } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { nftIn } from '../traffic/faults.ts';
import { DISCARDED } from './packet-loads.ts';
import { median } from './report.ts';

/** An agent's addresses lapse if it pauses for 20 s. */
const [PAUSES, ROUNDS, ROUND_MS] = [4, 16, 40];

/** The modes, each with the node of its one pod, such that n1 translates. */
export const MODES_ON_N1 = [
  ['Direct', 'n1'],
  ['NAT', 'n2'],
  ['KubeProxy', 'n2'],
];

/** The pod on n1 drops the packets, so that only the node's work is timed. */
export async function sinkInPod() {
  const chain = 'type filter hook ingress device eth0 priority 0; meta length <= 46 th dport 7777 drop;';
  const inPod = await nftIn('echo-n1');
  await inPod(`table netdev sink { chain port { ${chain} }; }`);
  afterwards(() => inPod('delete table netdev sink'));
}

async function roundsOf(load, send, switching) {
  const [pid, rounds] = [await signalAgent('n1', 'SIGSTOP'), []];
  try {
    const { on, off } = await switching();
    const timeOf = async (target) => {
      if (load.kind === 'syn') await lab.on('n1', ['conntrack', '-F']);
      // The kernel frees a chain some milliseconds after its deletion.
      await sleep(30);
      return (await send({ ...load, ...target, ms: ROUND_MS })).microseconds;
    };
    for (let round = 0; round < ROUNDS; round++) {
      const first = await timeOf();
      await lab.on('n1', ['nft', '-f', '-'], { input: round % 2 ? on : off });
      const [second, own] = [await timeOf(), await timeOf(DISCARDED)];
      rounds.push(round % 2 ? [first - own, second - own] : [second - own, first - own]);
    }
  } finally {
    process.kill(pid, 'SIGCONT');
  }
  await sleep(3000);
  return rounds;
}

/** `switching` gives the input for `nft` that turns the rules `on` and `off`. The times are without them and with them. */
export async function costOfRules(load, send, switching) {
  const rounds = [];
  for (let pause = 0; pause < PAUSES; pause++) rounds.push(...(await roundsOf(load, send, switching)));
  await lab.on('n1', ['conntrack', '-F']);
  return {
    times: [0, 1].map((side) => `${median(rounds.map((round) => round[side])).toFixed(2)} µs`),
    ratio: median(rounds.map(([off, on]) => on / off)),
  };
}
