/** Works out a claim's status from its allocation and the caches. */
import { bindingName } from '../api/address.ts';
import { type ClaimStatus, formatListener, type LoadBalancerClaim, sourceOf } from '../api/claim.ts';
import { findCondition, withConditions } from '../api/conditions.ts';
import { keyOf, versionOf } from '../api/kubernetes.ts';
import { Problems } from '../api/problems.ts';
import { someOf, tidy } from '../api/text.ts';
import type { Allocation } from '../core/allocation.ts';
import { endpointNodes, serviceBackends } from '../core/endpoints.ts';
import { type Route, routeToPod } from '../core/pod-forwarding.ts';
import { APPLIED_REASONS, readiness } from '../core/readiness.ts';
import { readSourceRanges } from '../core/source-ranges.ts';
import { same } from '../kube/same.ts';
import type { Cluster } from './cluster.ts';

type Path = Route & { endpointNodes: string[]; localPolicy: boolean };

const orAbsent = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);

function pathToPod(key: string, claim: LoadBalancerClaim, { grants }: Allocation, cluster: Cluster): Path {
  const pod = cluster.pod(key);
  const fronts = grants.map(({ address }) => ({
    address,
    pool: cluster.world.pools.listing(address),
    offSubnet: cluster.bindings.get(bindingName(address))?.spec.offSubnet,
  }));
  const route = routeToPod(pod, fronts, cluster.roster.member(pod?.spec.nodeName), claim.status?.forwarding);
  return { ...route, endpointNodes: route.backends.map(({ node = '' }) => node), localPolicy: false };
}

function pathToService(
  key: string,
  claim: LoadBalancerClaim,
  { grants, listeners, verdict }: Allocation,
  cluster: Cluster,
): Path {
  const service = cluster.services.get(key);
  const slices = cluster
    .slicesOf(key)
    .filter(({ addressType }) => grants.some(({ address }) => address.family === addressType));
  const localPolicy = service?.spec.externalTrafficPolicy === 'Local';
  const generated = sourceOf(claim) === 'service';
  if (generated && (verdict.reason !== 'PortConflict' || listeners.length === claim.spec.listeners?.length)) {
    const { ready, terminating } = endpointNodes(slices);
    return { backends: [], forwarding: { mode: 'KubeProxy' }, endpointNodes: [...ready, ...terminating], localPolicy };
  }
  const backends = service ? serviceBackends(service, slices, listeners) : [];
  const reason = generated
    ? "kube-proxy would also take the port that belongs to the address's other user"
    : "kube-proxy knows only the addresses in a Service's status";
  const forwarding = { mode: 'NAT' as const, reason, local: localPolicy || undefined };
  return { backends, forwarding, endpointNodes: backends.map(({ node = '' }) => node), localPolicy };
}

function pathOf(claim: LoadBalancerClaim, allocation: Allocation, cluster: Cluster): Path {
  const { pod, service } = claim.spec.backend ?? {};
  const key = keyOf({ namespace: claim.metadata.namespace, name: pod ?? service ?? '' });
  if (allocation.grants.length === 0 || !(pod ?? service))
    return { backends: [], endpointNodes: [], localPolicy: false };
  return (pod ? pathToPod : pathToService)(key, claim, allocation, cluster);
}

/** The part of a status that the nodes must apply before the claim is Ready. */
const programOf = (status: ClaimStatus = {}, ofPod: boolean): unknown[] => [
  status.addresses?.map(({ address }) => address),
  status.listeners?.map((listener) => ({ ...listener, unconfirmed: undefined })),
  status.sourceRanges,
  status.forwarding?.mode,
  ofPod ? status.backends : !status.backends,
];

export function statusOf(claim: LoadBalancerClaim, allocation: Allocation, cluster: Cluster): ClaimStatus {
  const { spec, status: before } = claim;
  const { grants } = allocation;
  const ofPod = !!spec.backend?.pod;
  const path = pathOf(claim, allocation, cluster);
  const ranges = readSourceRanges(spec.sourceRanges);
  // Ranges that vanish along with an unreadable request were not removed on purpose.
  const unreadable = ofPod && Problems.of(claim).errors.length > 0;
  const status: ClaimStatus = {
    observedGeneration: claim.metadata.generation,
    addresses: orAbsent(grants.map((grant) => ({ ...grant, address: grant.address.text }))),
    listeners: orAbsent(allocation.listeners),
    sourceRanges: spec.disabled ? [] : (ranges.admitted ?? (unreadable ? before?.sourceRanges : undefined)),
    backends: orAbsent(path.backends),
    forwarding: path.forwarding,
    summary: {
      addresses: grants.map(({ address }) => address.text).join(),
      ports: someOf(allocation.listeners.map(formatListener)).replaceAll(', ', ','),
      pools: tidy(grants.map(({ pool }) => pool)).join(),
    },
  };

  const unchanged = same(programOf(status, ofPod), programOf(before, ofPod));
  const lastReason = findCondition(before?.conditions, 'Ready')?.reason ?? '';
  const unconfirmed = allocation.listeners.some((listener) => listener.unconfirmed);
  // Once the watch has passed this version, every earlier write of a deposed leader has been checked for a clash.
  const watched = unchanged && cluster.claims.version >= versionOf(claim);
  const bindings = grants.map(({ address }) => cluster.bindings.get(bindingName(address)));
  const Ready = readiness({
    spec,
    bindings,
    hasApplied: (node) =>
      unchanged &&
      (watched || !unconfirmed) &&
      (APPLIED_REASONS.includes(lastReason) || cluster.roster.applied(node) >= versionOf(claim)),
    relays: path.backends.flatMap(({ via, node }) => (via && node) || []),
    endpointNodes: path.endpointNodes,
    localPolicy: path.localPolicy,
    invalidRanges: ranges.invalid,
  });

  // Neither of these is worth a write of its own while the one for Ready is still to come.
  const programming = Ready.reason === 'Programming';
  if (unconfirmed && watched && !programming && path.backends.length > 0) {
    status.listeners = allocation.listeners.map((listener) => ({ ...listener, unconfirmed: undefined }));
  }
  if (!ofPod) status.node = programming ? before?.node : bindings[0]?.status?.node;
  status.conditions = withConditions(before?.conditions, { Allocated: allocation.verdict, Ready }, new Date());
  return status;
}
