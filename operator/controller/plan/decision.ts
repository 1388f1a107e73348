/** Accepts or refuses what a claim asks for. A refused edit leaves in force what was last accepted. */
import { parseAddresses } from '../../api/values/address.ts';
import {
  type ClaimSpec,
  clientRulesOf,
  type LoadBalancerClaim,
  portCount,
  proxiedListeners,
  sourceOf,
} from '../../api/claim.ts';
import { LIMITS } from '../../api/limits.ts';
import { Game } from '../../api/names.ts';
import { formerOfClaim } from '../../api/requests/former.ts';
import { annotationBytes, recordedAddresses } from '../../api/requests/pod-result.ts';
import { Problems } from '../../api/requests/problems.ts';
import type { Finding } from '../../api/reasons.ts';
import { allocate, type Allocation, invalidRequest } from '../../core/ipam/allocation.ts';
import { allocatePod, type PodFacts } from '../../core/podports/pod-allocation.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import type { Inventory } from '../../core/ipam/inventory.ts';
import { specErrors } from '../../core/ipam/spec-errors.ts';
import { isPod, type ClaimState } from '../../core/ipam/claim-state.ts';
import { readPolicy } from '../../core/forwarding/policy.ts';
import type { RecordedClaim } from '../../core/records/entries.ts';
import { backendErrors } from './path.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { Context } from '../context.ts';

export interface Decision {
  /** The spec that is in force. */
  spec: ClaimSpec;
  allocation: Allocation;
}

/** Up to this many ports always fit in a pod's annotations, even with the longest `publishAs` names. */
const FEW_PORTS = 64;

function podFacts(claim: LoadBalancerClaim, claimState: ClaimState, cluster: Cluster): Omit<PodFacts, 'errors'> {
  const pod = cluster.pod(`${claimState.namespace}/${claimState.spec.backend?.pod}`);
  const lostItsClaim = pod && claimState.grants.length === 0 && sourceOf(claim);
  const former = formerOfClaim(claim);
  const told = new Set(former?.addresses);
  const hidden = (told.size > 0 ? cluster.inventory.pools.all : []).flatMap(({ publishAs }) =>
    [...publishAs].flatMap(([vip, name]) => (told.has(name) ? vip : [])),
  );
  const ports = new Map(Object.entries(former?.ports ?? {}));
  return {
    families: liveAddresses(pod).map(({ family }) => family),
    published: { addresses: parseAddresses([...told, ...hidden]), ports },
    recorded: lostItsClaim ? recordedAddresses(pod) : [],
  };
}

/** Refuses an allocation whose endpoints do not fit in the pod's annotations, as the pod could never learn of them. */
function whyNotPublishable(
  claim: LoadBalancerClaim,
  { grants, listeners }: Allocation,
  cluster: Cluster,
): Finding | undefined {
  const ports = portCount(listeners);
  const pod = sourceOf(claim) === 'pod' && cluster.pod(`${claim.metadata.namespace}/${claim.spec.backend?.pod}`);
  if (!pod || ports <= FEW_PORTS) return undefined;
  const addresses = grants.map((grant) => ({ ...grant, address: grant.address.text }));
  const bytes = annotationBytes({ addresses, listeners }, !!pod.metadata.annotations?.[Game.networkType]);
  if (bytes <= LIMITS.podAnnotationBytes) return undefined;
  const most = Math.floor((ports * LIMITS.podAnnotationBytes) / bytes);
  const limit = `the limit is ${LIMITS.podAnnotationBytes / 1024} KiB, which is about ${most} such ports`;
  return invalidRequest([
    `the pod's ${ports} ports would take ${Math.ceil(bytes / 1024)} KiB of annotations; ${limit}`,
  ]);
}

/**
 * Refuses an allocation that takes an address over the limit of proxied listeners, each of which needs a host port. A
 * claim that asks for no more than it has is never refused.
 */
function whyNotProxied(
  spec: ClaimSpec,
  { grants, listeners }: Allocation,
  had: ClaimState,
  cluster: Cluster,
): Finding | undefined {
  const countOf = ({ mode, listeners: all }: ClaimState): number => proxiedListeners(mode, all).length;
  const wanted = readPolicy(spec).policy ? countOf({ ...had, mode: 'Proxy', listeners }) : 0;
  for (const { address } of grants) {
    const isOn = had.grants.some((grant) => grant.address.text === address.text);
    if (wanted <= (isOn ? countOf(had) : 0)) continue;
    const others = cluster.allocations.claimsOn(address).filter(({ key }) => key !== had.key);
    const total = others.reduce((sum, other) => sum + countOf(other), wanted);
    const limit = `the limit is ${LIMITS.proxiedListeners}, so give this claim an address of its own`;
    if (total > LIMITS.proxiedListeners)
      return invalidRequest([`${address.text} would have ${total} proxied TCP ports; ${limit}`]);
  }
  return undefined;
}

/** The spec that was last accepted, for use when an edit is refused. Only the edit's `disabled` is still obeyed. */
function specInForce({ spec }: LoadBalancerClaim, { state: stored, rules }: RecordedClaim): ClaimSpec {
  const { sourceRanges } = rules;
  const disabled = spec.disabled || sourceRanges?.length === 0 || undefined;
  return { ...stored.spec, listeners: stored.listeners, sourceRanges, ...clientRulesOf(rules), disabled };
}

export function decide(
  claim: LoadBalancerClaim,
  before: RecordedClaim,
  inventory: Inventory,
  context: Context,
): Decision {
  const [{ cluster }, stored] = [context, before.state];
  const run = (claimState: ClaimState, errors: string[]): Allocation =>
    isPod(claimState)
      ? allocatePod(claimState, { ...podFacts(claim, claimState, cluster), errors }, inventory)
      : allocate(claimState, errors, inventory);
  const refuse = (refusal: Finding): Decision => {
    const verdict = { ok: false, ...refusal };
    if (stored.grants.length === 0) return { spec: claim.spec, allocation: { grants: [], listeners: [], verdict } };
    const spec = specInForce(claim, before);
    return { spec, allocation: { ...run({ ...stored, spec }, [refusal.message]), verdict } };
  };

  // These errors are from a later edit of the claim's origin. The generated spec itself was accepted before.
  const unreadable = Problems.of(claim).errors;
  const invalid = [
    ...specErrors(claim.spec, stored.ownsService),
    ...backendErrors({ ...stored, spec: claim.spec }, context),
  ];
  const errors = [...unreadable, ...invalid];
  if (invalid.length > 0 && stored.grants.length > 0) return refuse(invalidRequest(errors)!);

  // Pods and Services never share an address, so a claim whose backend changes to or from a pod needs a new one.
  const switchesToOrFromPod = stored.grants.length > 0 && isPod(claim) !== isPod(stored);
  const allocation = run(
    { ...stored, spec: claim.spec, ...(switchesToOrFromPod && { grants: [], listeners: [] }) },
    errors,
  );
  if (switchesToOrFromPod && allocation.grants.length === 0) return refuse(allocation.verdict);
  const tooLarge =
    (allocation.verdict.ok ? whyNotPublishable(claim, allocation, cluster) : undefined) ??
    whyNotProxied(claim.spec, allocation, stored, cluster);
  return tooLarge ? refuse(tooLarge) : { spec: claim.spec, allocation };
}
