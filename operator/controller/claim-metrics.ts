/** Metrics for each claim, which give a history of its state. The claims of a set's pods count as one. */
import { usesL2 } from '../api/bgp.ts';
import { findCondition } from '../api/conditions.ts';
import { namedBy } from '../api/kubernetes.ts';
import { setKeyOf } from '../api/traffic.ts';
import { bindingName } from '../api/values/address.ts';
import { faultyAmong } from '../core/forwarding/faulty-pods.ts';
import { type Reading, Scraped } from '../lib/metrics.ts';
import type { Cluster } from './cache/cluster.ts';
import type { ClaimPlan } from './cache/ledger.ts';
import { readyPodsIn } from './report/pods.ts';

const ofClaims = (name: string, help: string, more: string[], combine?: typeof Math.max): Scraped =>
  new Scraped(name, help, ['namespace', 'claim', ...more], combine);

const ready = ofClaims('berth_claim_ready', 'Whether the claim is Ready, and why.', ['reason'], Math.max);
const backends = ofClaims('berth_claim_backends', 'Its pods that Kubernetes calls ready.', []);
const faults = ofClaims(
  'berth_claim_backend_fault',
  'One of those takes no connection.',
  ['pod', 'node', 'reason'],
  Math.max,
);
const holder = ofClaims(
  'berth_address_holder',
  "The node that holds the claim's address.",
  ['address', 'node'],
  Math.max,
);

function labelsOf({ state, rules }: ClaimPlan): Reading[0] {
  const { namespace = '', name } = namedBy(rules.set ? setKeyOf(state.namespace, rules.set) : state.key);
  return { namespace, claim: name };
}

function readiness(plan: ClaimPlan, { claims }: Cluster): Reading[] {
  const status = claims.get(plan.state.key)?.status;
  const isReady = findCondition(status?.conditions, 'Ready')?.status === 'True';
  return [[{ ...labelsOf(plan), reason: status?.summary?.reason ?? 'Programming' }, Number(isReady)]];
}

function backendCount(plan: ClaimPlan, cluster: Cluster): Reading[] {
  return [[labelsOf(plan), new Set(readyPodsIn(plan, cluster).map(({ name }) => name)).size]];
}

function backendFaults(plan: ClaimPlan, cluster: Cluster): Reading[] {
  const { faults: byNode } = cluster.registry;
  const faulty = byNode.size > 0 ? faultyAmong(readyPodsIn(plan, cluster), (node) => byNode.get(node)) : [];
  return faulty.map(({ name, node, reason }) => [
    { ...labelsOf(plan), pod: plan.rules.set ? '' : name, node, reason },
    1,
  ]);
}

function holders(plan: ClaimPlan, { bindings }: Cluster): Reading[] {
  return plan.state.grants.flatMap(({ address }): Reading[] => {
    const binding = bindings.get(bindingName(address));
    const node = binding && usesL2(binding.spec) ? binding.status?.node : undefined;
    return node ? [[{ ...labelsOf(plan), address: address.text, node }, 1]] : [];
  });
}

/** Exports the claims' metrics until the leader's term ends. */
export function reportClaims(cluster: Cluster, term: AbortSignal): void {
  const report = (metric: Scraped, read: (plan: ClaimPlan, cluster: Cluster) => Reading[]): void =>
    metric.from(() => cluster.ledger.values().flatMap((plan) => read(plan, cluster)), term);
  report(ready, readiness);
  report(backends, backendCount);
  report(faults, backendFaults);
  report(holder, holders);
}
