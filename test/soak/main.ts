// Runs one soak on the client host of a lab, and prints its outcome. docs/performance.md describes it.
import { median, spread } from '../bench/report.ts';
import { setUp } from '../e2e/fixture.ts';
import { SAMPLE_MS, soak } from './soak.ts';

const SETTLED_MINUTE = 5;
const MOST_GROWTH = 1.1;
const SAMPLES_A_MINUTE = 60_000 / SAMPLE_MS;

const [seed, minutes] = [process.argv[2], Number(process.argv[3])];
if (!(minutes > 0 && minutes <= 24 * 60)) throw new Error('MINUTES must be a number, of at most a day');

await setUp();
const { faults, lives, requests, survived, egress, gaps, memory, broken } = await soak({
  seed,
  minutes,
  log: console.log,
});
console.log(`\nSeed ${seed}: ${faults} faults, ${lives} Services and pods, ${requests} requests`);
console.log(`A direct Service's connections outlived a fault ${survived} times`);
console.log(
  `${egress.pods} pods called a partner ${egress.calls} times; ${egress.excused} did from a node's address while that had no agent or no rules`,
);
if (gaps.length > 0) console.log(`${gaps.length} failovers; median and worst gap: ${spread(gaps).join(', ')}`);

for (const [role, samples] of Object.entries(memory)) {
  const settled = samples.filter(({ minute }) => minute > SETTLED_MINUTE - 0.5);
  if (settled.length < 2 * SAMPLES_A_MINUTE) {
    console.log(`The ${role}'s memory was not checked, as it has too few samples from minute ${SETTLED_MINUTE} on.`);
    continue;
  }
  const [early, late] = [settled.slice(0, SAMPLES_A_MINUTE), settled.slice(-SAMPLES_A_MINUTE)].map((some) => ({
    minute: median(some.map(({ minute }) => minute)),
    mebibytes: median(some.map(({ mebibytes }) => mebibytes)),
  }));
  const textOf = ({ minute, mebibytes }) => `${mebibytes.toFixed(1)} MiB after ${minute.toFixed(0)} minutes`;
  console.log(`${role}: ${textOf(early)}, ${textOf(late)}`);
  if (late.mebibytes > early.mebibytes * MOST_GROWTH) broken.push(`the ${role}'s memory grew by more than a tenth`);
}
console.log(broken.length === 0 ? 'No promise was broken.' : `Broken:\n${broken.join('\n')}`);
process.exit(broken.length === 0 ? 0 : 1);
