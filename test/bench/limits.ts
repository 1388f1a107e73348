// How long one object at Berth's stated limits keeps the controller from all others. It needs no cluster.
import { addressOf } from '../../operator/api/values/address.ts';
import { LIMITS } from '../../operator/api/limits.ts';
import { readPod } from '../../operator/api/requests/pod-request.ts';
import { readService } from '../../operator/api/requests/service-request.ts';
import { Cluster } from '../../operator/controller/cache/cluster.ts';
import { planClaim } from '../../operator/controller/plan/claim-plan.ts';
import { isOutdated } from '../../operator/controller/origin/generated-claims.ts';
import { PoolSession } from '../../operator/controller/ipam/pool-session.ts';
import { allocate } from '../../operator/core/ipam/allocation.ts';
import { referenceTo, serviceBackends } from '../../operator/core/forwarding/endpoints.ts';
import { allocatePod } from '../../operator/core/podports/pod-allocation.ts';
import { usageOf } from '../../operator/core/pools/capacity.ts';
import { readSourceRanges } from '../../operator/core/forwarding/source-ranges.ts';
import { createLogger } from '../../operator/lib/log.ts';
import { gameServer } from '../lab/clients/objects.ts';
import { Model } from '../unit/core/ipam/cluster-model.ts';
import { ms, table } from './report.ts';

const RUNS = 3;
const list = (length, item) => Array.from({ length }, (_, index) => item(index));
const hex = (number) => number.toString(16);
const claimFor = (key, spec, more = {}) => ({
  key,
  uid: key,
  namespace: 'default',
  labels: {},
  createdAt: key,
  spec,
  grants: [],
  listeners: [],
  ...more,
});
const grantOn = (value) => ({ address: addressOf('IPv4', 0x0a000000n + BigInt(value)), pool: 'p', scheme: 'Internal' });
const ports = (first) =>
  list(LIMITS.listeners, (index) => ({ name: `p${index}`, protocol: 'TCP', port: first + index }));

/** A pod in a pool where `addresses` addresses have every other port taken. */
function pod(conf, addresses = 0) {
  const model = new Model({ p: ['10.0.0.0/24'] });
  const listeners = list(1000, (index) => ({ name: `${index}`, protocol: 'UDP', port: 20000 + 2 * index }));
  for (let index = 0; index < addresses; index++) {
    const key = `default/other${index}`;
    model.allocations.setClaim(key, claimFor(key, { backend: { pod: key } }, { grants: [grantOn(index)], listeners }));
  }
  const { inventory } = model;
  const facts = { families: ['IPv4'], errors: [], published: { addresses: [], ports: new Map() } };
  return () => {
    const { spec } = readPod({ metadata: { name: 'game', ...gameServer('game', conf, 'Berth') } }, false);
    allocatePod(claimFor('default/game', spec), facts, inventory);
    usageOf(inventory.pools.all[0], 'IPv4', inventory.allocations);
  };
}

function sharer(others) {
  const { inventory, allocations } = new Model({ p: ['10.0.0.0/24'] });
  for (let index = 1; index <= others; index++) {
    const key = `default/other${index}`;
    const has = { grants: [{ ...grantOn(0), sharingKey: 'k' }], listeners: ports(index * LIMITS.listeners + 1) };
    allocations.setClaim(key, claimFor(key, { backend: { service: key } }, has));
  }
  const metadata = { name: 'web', annotations: { 'berth.dev/sharing-key': 'k' } };
  const service = { metadata, spec: { ports: ports(1) } };
  return () => allocate(claimFor('default/web', readService(service).spec), [], inventory);
}

function backends(count) {
  const service = { metadata: { uid: 'web' }, spec: { ports: ports(1) } };
  const endpoints = list(count, (index) => ({ addresses: [grantOn(index).address.text] }));
  return () => serviceBackends(referenceTo(service, ports(1)), [{ ports: ports(1), endpoints }]);
}

/** One audit of a source, and the pass over its VipBindings that follows while none of them names its record. */
async function outsidePool(count) {
  const records = list(count, (index) => ({ id: `${index}`, key: `${index}`, address: grantOn(index).address }));
  const settings = { pool: 'p', cluster: 'c', source: {}, auditMs: 60_000 };
  let session;
  await new Promise((onRecord) => {
    const hooks = { needs: () => true, onAnswer: () => {}, onRecord };
    session = new PoolSession(settings, { list: async () => records }, hooks, createLogger('bench', 'error'));
  });
  session.close();
  return () => records.forEach(({ address }) => session.verdictOn(address, undefined));
}

const BLOCKED = list(4090, (index) => 20000 + Math.floor((index * 10_000) / 4090)).join();
const SINGLES = list(LIMITS.portsPerPod, (index) => `${2 * index + 1}/UDP`).join();
const cidrs = (length) => list(length, (index) => `2001:db8:${hex(index + 1)}::/64`);

/** All that the planner does in one go, for a Service that is at every limit at once. */
function wholeClaim() {
  const cluster = new Cluster();
  const context = { cluster, settings: {} };
  const metadata = { name: 'web', uid: 'web', resourceVersion: '1', creationTimestamp: '1' };
  const annotations = { 'berth.dev/share-with': list(LIMITS.namespaces, hex).join(), 'berth.dev/proxy-protocol': 'v2' };
  const spec = { ports: ports(1), loadBalancerSourceRanges: cidrs(LIMITS.sourceRanges) };
  const service = { metadata: { ...metadata, namespace: 'default', annotations }, spec };
  const generated = { namespace: 'default', labels: { 'berth.dev/source': 'service' }, ownerReferences: [metadata] };
  const claim = { metadata: { ...metadata, ...generated }, spec: readService(service).spec };
  const endpoints = list(100, (index) => ({ addresses: [grantOn(index).address.text] }));
  const labels = { 'kubernetes.io/service-name': 'web' };
  cluster.pools.apply({ metadata, spec: { addresses: ['10.0.0.0/24'] } });
  cluster.services.apply(service);
  cluster.slices.apply({ metadata: { ...service.metadata, labels }, addressType: 'IPv4', ports: ports(1), endpoints });
  cluster.claims.apply(claim);
  return () => {
    isOutdated(claim, context);
    const plan = planClaim(claim, undefined, () => cluster.inventory, context);
    JSON.stringify(cluster.ledger.entryFor(plan, plan.state.grants[0].address));
  };
}

const CASES = {
  'a pod with a range of 1,024 ports and 4,090 blocked': () => pod({ PortProtocols: '1-1024', BlockPorts: BLOCKED }),
  'a pod with 1,024 single ports and 4,090 blocked': () => pod({ PortProtocols: SINGLES, BlockPorts: BLOCKED }),
  'that pod, when it fits on none of 100 addresses': () =>
    pod({ PortProtocols: SINGLES, BlockPorts: BLOCKED, MaxPort: '22000' }, 100),
  'a Service with 2,048 ports': () => sharer(0),
  'that Service, joining 30 like it on one address': () => sharer(30),
  'that Service, forwarded by Berth to 100 pods': () => backends(100),
  '4,096 IPv6 source ranges': () => () => readSourceRanges(cidrs(LIMITS.sourceRanges)),
  'a proxied Service with those ports, pods and ranges': wholeClaim,
  'a pool of 4,096 IPv6 entries, with as many excluded': () => () =>
    new Model({ p: { addresses: cidrs(LIMITS.poolEntries), exclude: cidrs(LIMITS.poolEntries) } }),
  'an outside pool with 10,000 records': () => outsidePool(10_000),
};

/** Prints processor time, which other work on the machine disturbs less than the clock. */
export async function limits() {
  const row = table('one object', 'first time', `worst of ${RUNS} more`);
  for (const [name, prepare] of Object.entries(CASES)) {
    const work = await prepare();
    const [first, ...later] = list(RUNS + 1, () => {
      const [clock, processor] = [performance.now(), process.cpuUsage()];
      work();
      const { user, system } = process.cpuUsage(processor);
      // The compiler's and the collector's threads count as processor time, and hold nobody up.
      return Math.min(performance.now() - clock, (user + system) / 1000);
    });
    row(name, ms(first), ms(Math.max(...later)));
  }
}
