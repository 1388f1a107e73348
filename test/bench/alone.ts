// Runs scenarios that only Berth takes part in, on the client host of a lab.
import { setUp, tearDown } from '../e2e/fixture.ts';
import { bgpRouters } from './bgp-routers.ts';
import { busyUdp } from './busy-udp.ts';
import { controlPlane } from './control-plane.ts';
import { counting } from './counting.ts';
import { denyList } from './deny-list.ts';
import { direct } from './direct.ts';
import { calm, upgrade } from './disturbances.ts';
import { failover, failoverFast, failoverMany } from './failover.ts';
import { againstRelease, halfDead } from './heartbeats.ts';
import { idle } from './idle.ts';
import { limitedFlood } from './limited-flood.ts';
import { listeners } from './listeners.ts';
import { packetCost } from './packet-cost.ts';
import { burst } from './scale/burst.ts';
import { changes } from './scale/changes.ts';
import { scrape } from './scrape.ts';
import { silentPod } from './silent-pod.ts';

const SCENARIOS = {
  failover,
  'failover-fast': failoverFast,
  'failover-many': failoverMany,
  'against-release': againstRelease,
  'half-dead': halfDead,
  upgrade,
  calm,
  'calm-fast': () => calm('30ms'),
  'busy-udp': busyUdp,
  'control-plane': controlPlane,
  idle,
  burst,
  listeners,
  direct,
  changes,
  'bgp-routers': bgpRouters,
  'packet-cost': packetCost,
  counting,
  'silent-pod': silentPod,
  scrape,
  'limited-flood': limitedFlood,
  'deny-list': denyList,
};

const names = process.argv.slice(2);
for (const name of names) {
  console.log(`\n## ${name}\n`);
  await setUp();
  await SCENARIOS[name]().catch((error) => {
    console.error(error);
    process.exitCode = 1;
  });
  // What the last one leaves goes with the lab.
  if (name !== names.at(-1)) await tearDown();
}
process.exit();
