/** Writes the claims that are generated from Services, pods and Gateways. Such an object is the claim's origin. */
import { type ClaimSpec, isRestored, type LoadBalancerClaim, type OriginKind, sourceOf } from '../../api/claim.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf, type Labels, type OwnerReference, type Resource } from '../../api/kubernetes.ts';
import { Annotation, gatewayClaimName, Label, podOfClaim } from '../../api/names.ts';
import type { PreviousAllocation } from '../../api/requests/former.ts';
import { readPod } from '../../api/requests/pod-request.ts';
import { Problems } from '../../api/requests/problems.ts';
import { isServed, readService } from '../../api/requests/service-request.ts';
import { specErrors } from '../../core/ipam/spec-errors.ts';
import type { EventSubject } from '../../kube/events.ts';
import { same } from '../../lib/same.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import type { Context } from '../context.ts';

/** What a Service, a pod or a Gateway asks for. */
interface ClaimRequest {
  spec: ClaimSpec;
  problems: Problems;
  disabled?: boolean;
}

export interface Generated extends ClaimRequest {
  name: string;
  source: OriginKind;
  origin: Resource;
  owner: OwnerReference;
  labels?: Labels;
  /** Returns what the origin had before. Called only while the claim has no status. */
  former: () => PreviousAllocation | undefined;
}

export const ownerUid = ({ metadata }: Resource): string | undefined => metadata.ownerReferences?.[0]?.uid;

/**
 * Whether a claim was generated for `origin`. That still holds if a hand edit has removed either its source label or
 * its ownerReference.
 */
export const isGeneratedFor = (claim: LoadBalancerClaim, source: OriginKind, origin: Resource | undefined): boolean =>
  sourceOf(claim) === source ||
  (!!origin && ownerUid(claim) === origin.metadata.uid && !!claim.metadata.ownerReferences?.[0]?.controller) ||
  (claim.metadata.labels?.[Label.source] === source &&
    !!origin &&
    !claim.metadata.ownerReferences &&
    (!!claim.status || isRestored(claim)));

/** The key of the Gateway that a claim is named after. */
export function gatewayKeyOfClaim({
  metadata: { namespace, name, ownerReferences },
  spec,
}: LoadBalancerClaim): string | undefined {
  const names = [spec.backend?.gateway, ownerReferences?.[0]?.name, /^(.+)\.gateway$/.exec(name)?.[1]];
  const gateway = names.find((each) => each && gatewayClaimName(each) === name);
  return gateway && keyOf({ namespace, name: gateway });
}

/**
 * The desired spec and problems annotation of a claim. If the request has errors and the claim has an address, the spec
 * stays as it is, except for `backend` and `disabled`.
 */
function contentOf(
  request: ClaimRequest,
  existing: LoadBalancerClaim | undefined,
  { ledger }: Cluster,
): { spec: ClaimSpec; note?: string } {
  const { spec, disabled } = request;
  const { errors, warnings } = request.problems;
  // Validate the spec only if parsing found no errors: a list dropped for its length would cause follow-up errors.
  const problems = new Problems(errors.length > 0 ? errors : specErrors(spec, !!spec.backend?.service), warnings);
  const note = problems.toAnnotation();
  if (problems.errors.length === 0 || !existing || !ledger.get(keyOf(existing.metadata))?.state.grants[0])
    return { spec, note };
  const cut = disabled ?? existing.spec.disabled;
  return { spec: { ...existing.spec, backend: spec.backend, disabled: cut || undefined }, note };
}

function hasContent(claim: LoadBalancerClaim, { spec, note }: ReturnType<typeof contentOf>): boolean {
  return same(spec, claim.spec) && claim.metadata.annotations?.[Annotation.problems] === note;
}

/** Whether a claim no longer says what its origin asks for, and so is about to be rewritten or deleted. */
export function isOutdated(claim: LoadBalancerClaim, { cluster, settings }: Context): boolean {
  if (isRestored(claim)) return true;
  const key = keyOf(claim.metadata);
  const service = cluster.services.get(key);
  if (isGeneratedFor(claim, 'service', service)) {
    if (!service || service.metadata.uid !== ownerUid(claim) || !sourceOf(claim)) return true;
    return !hasContent(claim, contentOf(readService(service), claim, cluster));
  }
  const gatewayKey = gatewayKeyOfClaim(claim);
  const gateway = cluster.gatewayApi.own(gatewayKey ?? '');
  if (gatewayKey && isGeneratedFor(claim, 'gateway', gateway)) {
    if (!cluster.gatewayApi.isListed || !gateway || gateway.metadata.uid !== ownerUid(claim) || !sourceOf(claim))
      return true;
    return !hasContent(claim, contentOf(cluster.gatewayApi.requestOf(gateway), claim, cluster));
  }
  const pod = cluster.pod(podOfClaim(key) ?? '');
  const request = pod && isGeneratedFor(claim, 'pod', pod) ? readPod(pod, settings.serveTencentClb) : undefined;
  if (!request) return false;
  const ofEarlierPod = claim.metadata.ownerReferences?.[0]?.kind === 'Pod' && ownerUid(claim) !== pod?.metadata.uid;
  return ofEarlierPod || !hasContent(claim, contentOf(request, claim, cluster));
}

/**
 * Whether a deleted claim's plan is kept. A generated claim that is deleted by hand is recreated, so its addresses stay
 * in service. `successor` is the claim that has the name now.
 */
export function outlivesClaim(plan: ClaimPlan, successor: LoadBalancerClaim | undefined, context: Context): boolean {
  const { cluster, settings } = context;
  const { gateway } = plan.state.spec.backend ?? {};
  if (gateway && !cluster.gatewayApi.isListed) return true;
  if (gateway) {
    const uid = cluster.gatewayApi.own(`${plan.state.namespace}/${gateway}`)?.metadata.uid;
    return !!uid && uid === plan.rules.gateway?.uid && (!successor || ownerUid(successor) === uid);
  }
  const [service, pod] = [cluster.services.get(plan.state.key), cluster.pod(podOfClaim(plan.state.key) ?? '')];
  if (service && service.metadata.uid === plan.origin)
    return isServed(service, settings) && (!successor || ownerUid(successor) === plan.origin);
  const asks = !!pod && pod.metadata.uid === plan.rules.podUid && !!readPod(pod, settings.serveTencentClb);
  return asks && (!successor || sourceOf(successor) === 'pod');
}

/** Where Events about a claim belong: on its origin, else on itself. */
export function subjectOf(claim: LoadBalancerClaim, cluster: Cluster): EventSubject {
  const source = sourceOf(claim);
  const key = keyOf({ namespace: claim.metadata.namespace, name: claim.spec.backend?.[source ?? 'pod'] ?? '' });
  const origin =
    source &&
    { service: cluster.services.get(key), pod: cluster.pod(key), gateway: cluster.gatewayApi.own(key) }[source];
  return source && origin
    ? { kind: Kinds[source], metadata: origin.metadata }
    : { kind: Kinds.claim, metadata: claim.metadata };
}

/** Creates the claim, or updates it if it differs from `wanted`. Returns the claim as stored. */
export async function writeClaim(
  context: Context,
  wanted: Generated,
  existing: LoadBalancerClaim | undefined,
): Promise<LoadBalancerClaim> {
  const { client, cluster, events } = context;
  const { name, source, origin, owner } = wanted;
  const metadata = {
    ...existing?.metadata,
    name,
    namespace: origin.metadata.namespace,
    labels: { ...wanted.labels, [Label.source]: source },
    ownerReferences: [{ ...owner, controller: true }],
  };
  const { spec, note } = contentOf(wanted, existing, cluster);
  if (existing && same(metadata, existing.metadata) && hasContent(existing, { spec, note })) return existing;

  const { [Annotation.problems]: _, ...others } = metadata.annotations ?? {};
  const former = existing?.status ? undefined : wanted.former();
  if (former) others[Annotation.former] = JSON.stringify(former);
  const draft = {
    metadata: { ...metadata, annotations: note ? { ...others, [Annotation.problems]: note } : others },
    spec,
  };
  const claim = await (existing ? client.replace(Kinds.claim, draft) : client.create(Kinds.claim, draft));
  cluster.claims.learn(claim);
  const told = existing ? Problems.of(existing).warnings : [];
  for (const message of Problems.of(claim).warnings.filter((warning) => !told.includes(warning))) {
    events.record('Warning', { kind: Kinds[source], metadata: origin.metadata }, { reason: 'IgnoredSetting', message });
  }
  return claim;
}
