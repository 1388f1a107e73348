/** The status that follows from a decision. */
import { type ClaimStatus, type LoadBalancerClaim, settingsOf, sourceOf } from '../../api/claim.ts';
import { type Condition, findCondition, type Verdict, withConditions } from '../../api/conditions.ts';
import { listenersOf } from '../../api/requests/service-request.ts';
import { openListeners } from '../../core/ipam/sharing.ts';
import { type ClaimState, claimStateOf, type Grant } from '../../core/ipam/claim-state.ts';
import type { Decision } from './decision.ts';
import { statusOf } from './status.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { Context } from '../context.ts';

/**
 * kube-proxy takes every port of a Service, those of a refused edit too. If one of them is another sharer's, the path
 * is worked out as for any port conflict, so that Berth forwards the accepted ports itself.
 */
function withRefusedPorts(decision: Decision, claimState: ClaimState, { services, allocations }: Cluster): Decision {
  const { spec, allocation } = decision;
  const service = claimState.ownsService && !allocation.verdict.ok ? services.get(claimState.key) : undefined;
  if (!service) return decision;
  const addresses = allocation.grants.map(({ address }) => address);
  const { conflict } = openListeners(
    { ...claimState, spec: { ...spec, listeners: listenersOf(service) } },
    addresses,
    allocations,
  );
  if (!conflict || allocation.verdict.reason === 'PortConflict') return decision;
  return {
    spec: { ...spec, listeners: [...allocation.listeners, ...listenersOf(service)] },
    allocation: { ...allocation, verdict: { ok: false, ...conflict } },
  };
}

/** The condition tells of the last address that was lost with its lease, until the claim has that one again. */
function addressKept(
  claim: LoadBalancerClaim,
  now: Grant[],
  { inventory }: Cluster,
): Record<string, Verdict | undefined> {
  const [lapsed] = claimStateOf(claim).grants.flatMap(({ address }) => inventory.whyLapsed?.(address) ?? []);
  if (lapsed) return { AddressKept: { ok: false, ...lapsed } };
  const words = findCondition(claim.status?.conditions, 'AddressKept')?.message.split(' ');
  return now.some(({ address }) => words?.includes(address.text)) ? { AddressKept: undefined } : {};
}

/** An unmet request comes first, as the claim may be Ready on what it had before. */
function chiefReason(conditions: Condition[], isSpare: boolean): string {
  const [allocated, ready] = [findCondition(conditions, 'Allocated')!, findCondition(conditions, 'Ready')!];
  if (allocated.status === 'False' || allocated.reason === 'OutsidePools') return allocated.reason;
  return isSpare ? 'Reserved' : ready.reason;
}

/** It keeps the ports of a set's pod that does not exist at the moment. */
const isSpare = (claim: LoadBalancerClaim, cluster: Cluster): boolean =>
  sourceOf(claim) === 'pod' &&
  claim.metadata.ownerReferences?.[0]?.kind !== 'Pod' &&
  !cluster.pod(`${claim.metadata.namespace}/${claim.spec.backend?.pod}`);

export function decidedStatus(
  claim: LoadBalancerClaim,
  claimState: ClaimState,
  decision: Decision,
  context: Context,
): ClaimStatus {
  const { allocations } = context.cluster;
  const { grants, verdict } = decision.allocation;
  const forPath = withRefusedPorts(decision, claimState, context.cluster);
  const status = statusOf({ ...claim, spec: forPath.spec }, forPath.allocation, context);
  const verdicts: Record<string, Verdict | undefined> = {};
  if (forPath !== decision)
    verdicts.Allocated = { ...verdict, message: `${verdict.message}; ${forPath.allocation.verdict.message}` };

  Object.assign(verdicts, addressKept(claim, grants, context.cluster));

  // Dropping the mark is not worth a write of its own while the one for Ready is still to come.
  const programming = findCondition(status.conditions, 'Ready')?.reason === 'Programming';
  const proven = (index: number): boolean => !programming && !!allocations.bindingStateOf(grants[index]!.address)?.held;
  const conditions = withConditions(status.conditions, verdicts, new Date());
  return {
    ...status,
    summary: { ...status.summary!, reason: chiefReason(conditions, isSpare(claim, context.cluster)) },
    addresses: status.addresses?.map((grant, index) => (proven(index) ? { ...grant, picked: undefined } : grant)),
    accepted: grants.length > 0 ? settingsOf(decision.spec) : undefined,
    conditions,
  };
}
