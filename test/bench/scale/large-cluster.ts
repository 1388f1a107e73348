// What one change costs the controller and one real agent, in a small and in a large cluster. The other nodes are only API objects.
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { encodeAcknowledgement } from '../../../operator/api/acknowledgement.ts';
import { Kinds } from '../../../operator/api/kinds.ts';
import { microTime } from '../../../operator/kube/election.ts';
import { Api, inParallel } from '../../lab/clients/api.ts';
import { ports } from '../../lab/clients/objects.ts';
import { exactCpuMs, residentMiB } from '../../lab/clients/usage.ts';
import { Lab } from '../../lab/lab.ts';
import { until } from '../../lab/shell.ts';
import { table } from '../report.ts';
import { WIDE_POOL } from '../wide.ts';
import { costsOf } from './costs.ts';

const SIZES = [
  [20, 50],
  [2000, 5000],
];
const EVERYTHING = 2n ** 62n;
const APPLIED = encodeAcknowledgement({ addresses: EVERYTHING, bindings: EVERYTHING, pages: EVERYTHING, report: 0n });
/** Renewals cost the same whatever else happens, and would drown what is measured. */
const LONG_LEASE_SECONDS = 7200;
/** The flags of the image. */
const BERTH = ['node', '--optimize-for-size', '--v8-pool-size=1', resolve('dist/berth.cjs')];

const lab = Lab.current();
const api = new Api(lab.kubeconfig);
const nameOf = (index) => `n${String(index).padStart(4, '0')}`;
const leaseOf = (index) => `berth-system/berth-agent-${nameOf(index)}`;
const renewal = (leaseDurationSeconds) => ({ leaseDurationSeconds, renewTime: microTime(new Date()) });
const setReady = (index, status) =>
  api.patch('node', nameOf(index), { status: { conditions: [{ type: 'Ready', status }] } }, 'status');

async function addNode(index) {
  const [high, low] = [10 + (index >> 7), 1 + (index & 127)];
  const mac = `02:00:00:00:${[high, low].map((byte) => byte.toString(16).padStart(2, '0')).join(':')}`;
  const links = [{ name: 'eth0', mac, carrier: true, addresses: [`198.18.${high}.${low}/16`], gateways: [] }];
  const status = { links, proxy: true, refusals: [], hazards: {} };
  await api.create('node', nameOf(index), { status: { conditions: [{ type: 'Ready', status: 'True' }] } });
  const { metadata } = await api.create('berthNode', nameOf(index));
  await api.client.replace(Kinds.berthNode, { metadata, status }, 'status');
  const labels = { 'berth.dev/agent': 'heartbeat' };
  await api.create('lease', leaseOf(index), {
    metadata: { labels, annotations: APPLIED },
    spec: renewal(LONG_LEASE_SECONDS),
  });
}

async function addService(index) {
  const spec = { type: 'LoadBalancer', allocateLoadBalancerNodePorts: false, ports: ports(80).slice(0, 1) };
  await api.create('service', `s${index}`, { spec });
}

/** Reports for each holder that is only an API object. */
async function reportHolders() {
  const bindings = (await api.list('binding')).filter(
    ({ spec, status }) => spec.nodes[0] !== 'real' && status?.node !== spec.nodes[0],
  );
  await inParallel(bindings.length, (index) => {
    const { address, nodes, epoch } = bindings[index].spec;
    return api.patch('binding', address, { status: { node: nodes[0], epoch } }, 'status');
  });
}

/** Waits until both processes use less than a tenth of a core. */
async function rest(pids) {
  for (let round = 0, before = -Infinity; round < 600; round++, await sleep(1000)) {
    const total = pids.reduce((sum, pid) => sum + exactCpuMs(pid), 0);
    if (total - before < 100) return;
    before = total;
  }
  throw new Error('Berth does not come to rest');
}

await lab.ip('cp', 'address add 198.18.0.2/16 dev eth0');
await api.create('namespace', 'berth-system');
await api.create('pool', 'wide', { spec: { addresses: [WIDE_POOL] } });
await api.create('node', 'real');
const pids = [
  lab.start('controller', 'client', [...BERTH, 'controller', '--kubeconfig=kubeconfig']),
  lab.start('agent', 'cp', [
    ...BERTH,
    'agent',
    '--kubeconfig=kubeconfig',
    '--node-name=real',
    '--state-dir=agent-state',
  ]),
];

const row = table(
  'nodes, Services',
  ...["a Service's port", "a node's death"].flatMap((what) => [`${what}: controller`, 'agent']),
  'memory',
);
const costs = [];
let [nodes, services, port] = [0, 0, 80];
const changePort = (index) =>
  api.patch('service', `s${index % services}`, { spec: { ports: ports(++port).slice(0, 1) } });

for (const [nodeCount, serviceCount] of SIZES) {
  await inParallel(nodeCount - 1 - nodes, (index) => addNode(nodes + index));
  await rest(pids);
  await inParallel(serviceCount - services, (index) => addService(services + index));
  // The first of the new nodes. They are far enough apart that no address moves twice, and none has the real agent as a standby.
  const victims = [1, 4, 7, 10, 13].map((offset) => nodes + offset);
  [nodes, services] = [nodeCount - 1, serviceCount];
  await until('every VipBinding', async () => (await api.get('claim', `s${services - 1}`)).status, 900_000);
  await rest(pids).then(reportHolders);
  // Code that has hardly run yet is slow, which would flatter the ratio.
  for (let index = 0; index < 300; index++) await changePort(index);
  await rest(pids);

  const kill = (index) =>
    Promise.all([
      api.patch('lease', leaseOf(victims[index]), { spec: renewal(1) }),
      setReady(victims[index], 'Unknown'),
    ]);
  costs.push([
    ...(await costsOf(pids, changePort, { steps: 30, windowMs: 400 })),
    ...(await costsOf(pids, kill, { steps: victims.length, windowMs: 2500 })),
  ]);
  const memory = pids.map((pid) => `${residentMiB(pid).toFixed(0)} MiB`).join(', ');
  row(`${nodeCount}, ${serviceCount}`, ...costs.at(-1).map((ms) => `${ms.toFixed(1)} ms`), memory);
}
row('ratio', ...costs[1].map((ms, index) => (ms / costs[0][index]).toFixed(2)));
process.exit();
