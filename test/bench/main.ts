// Runs the named scenarios, or all of them, on the client host of a lab. docs/performance.md describes each.
import { cpus, release, totalmem } from 'node:os';
import { setUp, tearDown } from '../e2e/fixture.ts';
import { controlPlane } from './control-plane.ts';
import { calm, upgrade } from './disturbances.ts';
import { failover, failoverMany } from './failover.ts';
import { idle } from './idle.ts';
import { listeners } from './listeners.ts';

// The last one leaves 20,000 pods, which go with the lab.
const SCENARIOS = {
  failover,
  'failover-many': failoverMany,
  upgrade,
  calm,
  'control-plane': controlPlane,
  idle,
  listeners,
};

const asked = process.argv.slice(2);
const unknown = asked.filter((name) => !(name in SCENARIOS));
if (unknown.length > 0) {
  console.error(`there is no scenario ${unknown.join()}; they are ${Object.keys(SCENARIOS).join(', ')}`);
  process.exit(2);
}

const memory = (totalmem() / 2 ** 30).toFixed(0);
console.log(
  `${cpus().length} x ${cpus()[0].model}, ${memory} GiB, Linux ${release()}, Node.js ${process.versions.node}`,
);
for (const [name, scenario] of Object.entries(SCENARIOS)) {
  if (asked.length > 0 && !asked.includes(name)) continue;
  console.log(`\n## ${name}\n`);
  await setUp();
  await scenario().catch((error) => {
    console.error(error);
    process.exitCode = 1;
  });
  if (scenario !== listeners) await tearDown();
}
process.exit();
