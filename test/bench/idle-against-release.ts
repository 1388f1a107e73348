// The last release and this checkout idle in two clusters at the same time, as the machine's speed drifts by the minute.
import { bootCluster } from '../lab/cluster/cluster.ts';
import { bootRelease, LAST_RELEASE } from '../lab/install/releases.ts';
import { Lab } from '../lab/lab.ts';
import { inLab } from '../lab/session.ts';
import { table } from './report.ts';

const FIGURES = {
  cpu: 'busiest agent, % of a core',
  memory: 'largest agent, MiB',
  anonymous: 'without mapped files, MiB',
  arp: 'ARP and ND frames a second, all nodes',
};

async function samplesOf(lab) {
  const command = ['node_modules/.bin/tsx', 'test/bench/idle-samples.ts'];
  return JSON.parse(await lab.on('client', command, { env: { BERTH_LAB: lab.name } }));
}

async function compare(labs) {
  const [old, now] = await Promise.all(labs.map(samplesOf));
  console.log('\n## idle-against-release\n');
  const row = table('idle', LAST_RELEASE.version, 'this checkout', 'ratio');
  for (const services of Object.keys(old))
    for (const [figure, title] of Object.entries(FIGURES)) {
      const [before, after] = [old[services][figure], now[services][figure]];
      row(`${services}: ${title}`, before.toFixed(2), after.toFixed(2), (after / before).toFixed(2));
    }
}

export function idleAgainstRelease(lab) {
  const released = new Lab(`${lab.name}-release`);
  return inLab(released, async () => {
    await bootRelease(released, LAST_RELEASE);
    await inLab(lab, () => bootCluster(lab).then(() => compare([released, lab])));
  });
}
