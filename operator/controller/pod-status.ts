/** What a pod shows of its claim. */
import type { LoadBalancerClaim } from '../api/claim.ts';
import { findCondition } from '../api/conditions.ts';
import type { Pod } from '../api/kubernetes.ts';
import { Game, Label, PodAnnotation } from '../api/names.ts';
import type { PodRequest } from '../api/pod-request.ts';
import { endpointsOf, type NetworkState, networkStatusOf, publishedNetworkStatus } from '../api/pod-result.ts';
import { liveAddresses } from '../core/pod-forwarding.ts';
import { same } from '../kube/same.ts';

/** Labels and annotations, where `undefined` removes one. */
export type Marks = Record<'labels' | 'annotations', Record<string, string | undefined>>;

export const NO_MARKS: Marks = {
  labels: { [Label.ready]: undefined },
  annotations: { [PodAnnotation.endpoints]: undefined },
};

/** Whether the claim's backends are this very pod's, and not those of an earlier pod or address. */
function leadsTo(pod: Pod, { status }: LoadBalancerClaim): boolean {
  const own = liveAddresses(pod).map(({ text }) => text);
  return !!status?.backends?.every(({ address, node }) => own.includes(address) && node === pod.spec.nodeName);
}

export function stateOf(pod: Pod, claim: LoadBalancerClaim | undefined): NetworkState {
  if (!claim) return 'NotReady';
  const ready = findCondition(claim.status?.conditions, 'Ready');
  if (claim.spec.disabled || ['Succeeded', 'Failed'].includes(pod.status?.phase ?? '')) return 'NotReady';
  if (ready?.status === 'True') return leadsTo(pod, claim) ? 'Ready' : 'Waiting';
  if (findCondition(claim.status?.conditions, 'Allocated')?.reason === 'Reserving') return 'Waiting';
  return !ready || ['Programming', 'NoEndpoints', 'Disabled'].includes(ready.reason) ? 'Waiting' : 'NotReady';
}

export function marksOf(pod: Pod, request: PodRequest, claim: LoadBalancerClaim | undefined): Marks {
  const state = stateOf(pod, claim);
  const status = claim?.status ?? {};
  const endpoints = endpointsOf(status);
  const marks: Marks = {
    labels: { [Label.ready]: String(state === 'Ready') },
    annotations: { [PodAnnotation.endpoints]: endpoints.length > 0 ? JSON.stringify(endpoints) : undefined },
  };
  if (request.isGameServer) {
    const network = networkStatusOf(claim && leadsTo(pod, claim) ? status : {}, state);
    if (!same(network, publishedNetworkStatus(pod))) marks.annotations[Game.networkStatus] = JSON.stringify(network);
  }
  if (request.drivesUpdateHook) {
    marks.labels[Game.updateBlocker] = String(pod.metadata.labels?.[Game.lifecycleState] !== 'PreparingUpdate');
  }
  return marks;
}

/** A merge patch for the marks that differ, if any do. */
export function patchFor({ metadata }: Pod, marks: Marks): object | undefined {
  const [labels, annotations] = (['labels', 'annotations'] as const).map((field) =>
    Object.entries(marks[field]).flatMap(([key, value]) =>
      metadata[field]?.[key] === value ? [] : [[key, value ?? null]],
    ),
  ) as [[string, unknown][], [string, unknown][]];
  if (labels.length + annotations.length === 0) return undefined;
  return {
    metadata: { uid: metadata.uid, labels: Object.fromEntries(labels), annotations: Object.fromEntries(annotations) },
  };
}
