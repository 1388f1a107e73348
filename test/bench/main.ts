// Boots labs for each contender and runs the named scenarios, or all of them. docs/performance.md describes each.
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { cpus, release, totalmem } from 'node:os';
import { DEFAULT_NAMESPACE } from '../../operator/api/names.ts';
import { installAddon, readAddon } from '../lab/cluster/addon.ts';
import { BERTH_WORKLOADS, bootCluster, bootControlPlane, bootNodes, installBerth } from '../lab/cluster/cluster.ts';
import { Lab } from '../lab/lab.ts';
import { inLab } from '../lab/session.ts';
import { step } from '../lab/shell.ts';
import { bootBesideLastRelease } from '../lab/install/releases.ts';
import { installRouters } from '../lab/install/routers.ts';
import { installPackages } from '../lab/install/tools.ts';
import { chartOf } from './contest/chart.ts';
import { tableOf } from './contest/figures.ts';
import { idleAgainstRelease } from './idle-against-release.ts';
import { limits } from './limits.ts';
import { addWideSubnet, WIDE_POOL } from './wide.ts';

const TSX = 'node_modules/.bin/tsx';
const FOLDER = 'dist/bench';
// Each group gets a new cluster: a restart of the API server or a thousand Services leaves a slower one behind.
const CONTEST_GROUPS = [
  ['one', 'thousand'],
  ['services-kube-proxy'],
  ['services-bgp'],
  ['cut', 'restart', 'stall', 'cut-no-api', 'outage'],
  ['node-death'],
  ['bgp-death'],
  ['ten-thousand'],
];
const CONTESTS = CONTEST_GROUPS.flat();
// A peer needs another set-up for these, and so takes part in them only if its file says so.
const BY_BGP = ['bgp-death', 'services-bgp'];
const AT_LAYER_2 = CONTESTS.filter((name) => !BY_BGP.includes(name) && name !== 'services-kube-proxy');
// Here too each list gets a new cluster.
const ALONE = [
  ['failover', 'failover-many', 'upgrade', 'calm', 'busy-udp', 'control-plane', 'idle', 'burst', 'listeners', 'direct'],
  ['failover-fast', 'calm-fast', 'bgp-routers'],
  ['against-release', 'half-dead'],
  ['changes'],
  ['packet-cost'],
  ['silent-pod', 'counting', 'scrape'],
  ['limited-flood', 'deny-list'],
];
const SCENARIOS = [...CONTESTS, ...ALONE.flat(), 'idle-against-release', 'limits', 'nodes', 'large-cluster'];

const COMPANIONS = ['berth-proxy', 'berth-bgp'].map((name) => `${DEFAULT_NAMESPACE}/${name}`);

const peers = (process.env.PEERS ?? '').split(/\s+/).filter(Boolean).map(readAddon);
const asked = process.argv.slice(2).flatMap((name) => (name === 'contests' ? CONTESTS : name));
const unknown = [...asked, ...peers.flatMap(({ scenarios = [] }) => scenarios)].filter(
  (name) => !SCENARIOS.includes(name),
);
if (unknown.length > 0) {
  console.error(`there is no scenario ${unknown.join()}; they are ${SCENARIOS.join(', ')}`);
  process.exit(2);
}
const chosen = (names) => names.filter((name) => asked.length === 0 || asked.includes(name));

const newLab = () => new Lab(process.env.LAB ?? 'bench');

async function installWithPool(lab) {
  await installBerth(lab);
  const pool = {
    apiVersion: 'berth.dev/v1alpha1',
    kind: 'VipPool',
    metadata: { name: 'wide' },
    spec: { addresses: [WIDE_POOL] },
  };
  await lab.apply(JSON.stringify(pool));
}

const contenders = [
  { name: 'no load balancer', scenarios: ['one', 'thousand'], install: async () => {} },
  { name: 'Berth', ...BERTH_WORKLOADS, companions: COMPANIONS, scenarios: CONTESTS, install: installWithPool },
  ...peers.map((peer) => ({ ...peer, install: (lab) => installAddon(lab, peer) })),
];

function noteFailure(error) {
  console.error(error.message);
  process.exitCode = 1;
}

async function contest({ name, agent, controller, companions, scenarios = AT_LAYER_2, install }, index) {
  const ownOf = (group) => chosen(scenarios).filter((each) => group.includes(each));
  const groups = CONTEST_GROUPS.map(ownOf).filter((own) => own.length > 0);
  if (groups.length === 0) return [];
  const file = `${FOLDER}/${index}.json`;
  writeFileSync(file, JSON.stringify({ name, agent, controller, companions, figures: {} }));
  const boot = async (lab) => {
    await bootNodes(lab);
    await addWideSubnet(lab);
    await step(`Installing ${name}`, () => install(lab));
  };
  for (const own of groups)
    await inLab(newLab(), boot, [TSX, 'test/bench/contest/run.ts', file, ...own]).catch(noteFailure);
  return [JSON.parse(readFileSync(file, 'utf8'))];
}

const memory = (totalmem() / 2 ** 30).toFixed(0);
const machine = `${cpus().length} x ${cpus()[0].model}, ${memory} GiB, Linux ${release()}, Node.js ${process.versions.node}`;
console.log(machine);

if (chosen(['limits']).length > 0) await limits();
if (chosen(CONTESTS).length > 0) {
  if (chosen(BY_BGP).length > 0) await installRouters();
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER, { recursive: true });
  const results = [];
  for (const [index, contender] of contenders.entries()) results.push(...(await contest(contender, index)));
  writeFileSync(`${FOLDER}/table.md`, `${tableOf(results)}\n\n${machine}\n`);
  writeFileSync(`${FOLDER}/chart.svg`, chartOf(results));
  console.log(`\n${tableOf(results)}\n\nThe table and its chart are in ${FOLDER}.`);
}
for (const names of ALONE.map(chosen).filter(({ length }) => length > 0)) {
  if (names.includes('failover')) await installPackages({ keepalived: 'keepalived' });
  const boot = names.includes('against-release') ? bootBesideLastRelease : bootCluster;
  await inLab(newLab(), boot, [TSX, 'test/bench/alone.ts', ...names]).catch(noteFailure);
}
if (chosen(['idle-against-release']).length > 0) await idleAgainstRelease(newLab()).catch(noteFailure);
for (const name of chosen(['nodes', 'large-cluster']))
  await inLab(newLab(), bootControlPlane, [TSX, `test/bench/scale/${name}.ts`]).catch(noteFailure);
