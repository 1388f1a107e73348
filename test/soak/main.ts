// Runs one soak on the client host of a lab, and prints its outcome. docs/performance.md describes it.
import { spread } from '../bench/report.ts';
import { setUp } from '../e2e/fixture.ts';
import { judgeMemory, SHORTEST_MINUTES } from './memory.ts';
import { soak } from './soak.ts';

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

if (minutes < SHORTEST_MINUTES) console.log(`Memory is checked only in a soak of ${SHORTEST_MINUTES} minutes or more.`);
else
  for (const [role, samples] of Object.entries(memory)) {
    const { summary, problem } = judgeMemory(samples);
    console.log(`${role}: ${summary}`);
    if (problem) broken.push(`the ${role}'s memory ${problem}`);
  }
console.log(broken.length === 0 ? 'No promise was broken.' : `Broken:\n${broken.join('\n')}`);
process.exit(broken.length === 0 ? 0 : 1);
