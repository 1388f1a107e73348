// Runs one soak on the client host of a lab, and prints its outcome. docs/performance.md describes it.
import { median, spread } from '../bench/report.ts';
import { setUp } from '../e2e/fixture.ts';
import { soak } from './soak.ts';

const SETTLED_MINUTE = 5;
const MOST_GROWTH = 1.1;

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

const during = (from, to, role) =>
  median(memory.filter(({ minute }) => minute > from && minute <= to).map((sample) => sample[role]));
const lasted = memory.at(-1)?.minute ?? 0;
const isLongEnough = lasted > SETTLED_MINUTE + 1;
if (!isLongEnough) console.log(`Memory was not checked, as that takes more than ${SETTLED_MINUTE + 1} minutes.`);
for (const role of isLongEnough ? ['controller', 'agent'] : []) {
  const [early, late] = [during(SETTLED_MINUTE - 0.5, SETTLED_MINUTE + 0.5, role), during(lasted - 1, Infinity, role)];
  console.log(`${role}: ${early.toFixed(1)} MiB after ${SETTLED_MINUTE} minutes, ${late.toFixed(1)} MiB at the end`);
  if (late > early * MOST_GROWTH) broken.push(`the ${role}'s memory grew by more than a tenth`);
}
console.log(broken.length === 0 ? 'No promise was broken.' : `Broken:\n${broken.join('\n')}`);
process.exit(broken.length === 0 ? 0 : 1);
