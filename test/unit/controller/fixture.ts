// The controller's caches, filled by hand. Decisions read nothing else.
import { encodeAcknowledgement } from '../../../operator/api/acknowledgement.ts';
import { encodeReport } from '../../../operator/api/agent-report.ts';
import { parsePrefixed } from '../../../operator/api/values/address.ts';
import { Acknowledgements } from '../../../operator/controller/cache/acknowledgements.ts';
import { Cluster } from '../../../operator/controller/cache/cluster.ts';
import { planClaim } from '../../../operator/controller/plan/claim-plan.ts';
import { recordFromStatus } from '../../../operator/migrations/claim-status.ts';

export const VIP = '192.0.2.100';
export const LISTENERS = [{ name: 'http', protocol: 'TCP', port: 80 }];
export const GRANT = { address: VIP, pool: 'lan', scheme: 'Internal' };

let version = 0;

/** Puts an object into a cache, and returns it. */
export function put(store, key, { metadata, ...rest } = {}) {
  const [name, namespace] = key.split('/').reverse();
  const stamps = {
    uid: key,
    resourceVersion: `${++version}`,
    generation: 1,
    creationTimestamp: '2026-01-01T00:00:00Z',
  };
  store.apply({ ...rest, metadata: { name, namespace, ...stamps, ...metadata } });
  return store.get(key);
}

export function report({ berthNodes, leases }, node, { applied = 0n, ...facts } = {}) {
  const addresses = [parsePrefixed(`192.0.2.1${node.slice(1)}/24`)];
  const links = [{ name: 'eth0', mac: `02:00:00:00:00:0${node.slice(1)}`, carrier: true, addresses, gateways: [] }];
  put(berthNodes, node, { status: encodeReport({ links, proxy: true, refusals: [], hazards: {}, ...facts }) });
  const annotations = encodeAcknowledgement({
    addresses: applied,
    bindings: applied,
    pages: applied,
    pods: applied,
    report: 0n,
  });
  const renewTime = new Date(Date.now() + (version % 1000)).toISOString();
  put(leases, `berth-system/berth-agent-${node}`, { metadata: { annotations }, spec: { renewTime } });
}

/** Plans a claim as the planner does, and returns the plan. */
export function plan(context, key, claim) {
  const { cluster } = context;
  cluster.ledger.set(
    key,
    planClaim(put(cluster.claims, key, claim), cluster.ledger.get(key), () => cluster.inventory, context),
  );
  return cluster.ledger.get(key);
}

/** Enters a claim in the ledger with what its status says, as the migration does. */
export function adopt({ claims, ledger }, key, claim) {
  ledger.set(key, recordFromStatus(put(claims, key, claim), { service: () => {}, pod: () => {} }));
  return ledger.get(key);
}

/** Three live nodes and a pool. */
export function startContext(pool = { addresses: [`${VIP}-192.0.2.103`] }) {
  const cluster = new Cluster();
  const context = { cluster, acknowledgements: new Acknowledgements(cluster), settings: { namespace: 'berth-system' } };
  for (const node of ['n1', 'n2', 'n3']) {
    put(cluster.nodes, node);
    report(cluster, node);
  }
  put(cluster.pools, 'lan', { spec: pool });
  return context;
}

export const putBinding = ({ bindings }, spec, status, metadata) =>
  put(bindings, VIP, {
    metadata,
    spec: {
      address: VIP,
      prefixLength: 32,
      pool: 'lan',
      owner: { namespace: 'default', name: 'web', uid: 'default/web' },
      nodes: ['n1', 'n2', 'n3'],
      epoch: 0,
      ...spec,
    },
    status,
  });
