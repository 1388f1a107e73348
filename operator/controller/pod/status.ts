/** Computes the labels, annotations and conditions that Berth writes to a pod. */
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { findCondition, firstFailure, isTrue } from '../../api/conditions.ts';
import type { Pod } from '../../api/kubernetes.ts';
import { ALLOCATED_CONDITION, Game, Label, PodAnnotation, READINESS_GATE } from '../../api/names.ts';
import type { PodRequest } from '../../api/requests/pod-request.ts';
import {
  allocatedCondition,
  endpointsOf,
  type NetworkState,
  networkStatusOf,
  publishedNetworkStatus,
} from '../../api/requests/pod-result.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import { same } from '../../lib/same.ts';

/** What Berth writes to a pod. An `undefined` label or annotation is removed. */
export interface Marks extends Record<'labels' | 'annotations', Record<string, string | undefined>> {
  /** The message of the pod's Allocated condition. */
  addresses?: string;
  /** The readiness gate's condition, for a pod that has the gate. */
  gate?: { status: 'True' | 'False'; reason: string; message: string };
}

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

const gateConditionOf = ({ status }: Pod) => status?.conditions?.find(({ type }) => type === READINESS_GATE);

/**
 * The readiness gate's condition. Once true, it stays true while the pod has its ports, so that a failover does not
 * make a whole fleet unready.
 */
function gateOf(pod: Pod, claim: LoadBalancerClaim | undefined, state: NetworkState): Marks['gate'] {
  if (!pod.spec.readinessGates?.some(({ conditionType }) => conditionType === READINESS_GATE)) return undefined;
  const conditions = claim?.status?.conditions;
  const staysOpen = gateConditionOf(pod)?.status === 'True' && !!claim?.status?.listeners;
  if (staysOpen || (state === 'Ready' && isTrue(conditions, 'Allocated')))
    return { status: 'True', reason: 'Serving', message: 'the pod has its ports' };
  const cause = firstFailure(['Allocated', 'Ready'].map((type) => findCondition(conditions, type)));
  return {
    status: 'False',
    reason: cause?.reason ?? 'NotAllocated',
    message: cause?.message ?? "see the pod's Events",
  };
}

export function marksOf(pod: Pod, request: PodRequest, claim: LoadBalancerClaim | undefined): Marks {
  const state = stateOf(pod, claim);
  const status = claim?.status ?? {};
  const endpoints = endpointsOf(status);
  const marks: Marks = {
    labels: { [Label.ready]: String(state === 'Ready') },
    annotations: { [PodAnnotation.endpoints]: endpoints.length > 0 ? JSON.stringify(endpoints) : undefined },
    addresses: endpoints.length > 0 ? status.addresses?.map(({ address }) => address).join() : undefined,
    gate: gateOf(pod, claim, state),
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

/** A strategic merge patch for the marks that differ, if any do. */
export function patchFor(pod: Pod, marks: Marks): object | undefined {
  const { metadata } = pod;
  const [labels, annotations] = (['labels', 'annotations'] as const).map((field) =>
    Object.entries(marks[field]).flatMap(([key, value]) =>
      metadata[field]?.[key] === value ? [] : [[key, value ?? null]],
    ),
  ) as [[string, unknown][], [string, unknown][]];
  const { addresses, gate } = marks;
  const record = addresses ? { status: 'True', reason: 'Allocated', message: addresses } : { $patch: 'delete' };
  const conditions = [
    ...(allocatedCondition(pod)?.message === addresses ? [] : [{ type: ALLOCATED_CONDITION, ...record }]),
    ...(gate && gateConditionOf(pod)?.message !== gate.message ? [{ type: READINESS_GATE, ...gate }] : []),
  ];
  if (labels.length + annotations.length + conditions.length === 0) return undefined;
  return {
    metadata: { uid: metadata.uid, labels: Object.fromEntries(labels), annotations: Object.fromEntries(annotations) },
    status: conditions.length > 0 ? { conditions } : undefined,
  };
}
