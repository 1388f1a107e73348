/** What a Node's taints and conditions mean for placing addresses. */
import { type Labels, type Lease, type Node, isShutdownMessage } from '../../api/kubernetes.ts';
import { Label } from '../../api/names.ts';
import { type Address, parseAddresses } from '../../api/values/address.ts';

export const OUT_OF_SERVICE = 'node.kubernetes.io/out-of-service';

/** The taints that the cluster autoscaler and Karpenter put on a node that they are about to remove. */
const REMOVAL_TAINTS = ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted'];

export const isDrained = (labels: Labels): boolean => Label.drained in labels;

export interface NodeConditions {
  /** The node is cordoned, about to be removed, not ready or under pressure. */
  lastChoice?: boolean;
  /** An administrator has declared the node shut down, with the out-of-service taint. */
  outOfService?: boolean;
  /** The network plugin has not connected the node to the pods. */
  networkUnavailable?: boolean;
  shuttingDown?: boolean;
}

/**
 * A `lastChoice` node keeps its addresses: NotReady and pressure are about the kubelet, and a cordon is about new pods.
 * Whether the node forwards packets shows in its agent's Lease and in heartbeats.
 */
export const conditionsOf = ({ metadata, spec, status }: Node): NodeConditions => ({
  lastChoice:
    !!(spec?.unschedulable ?? metadata.deletionTimestamp) ||
    !!spec?.taints?.some(({ key }) => REMOVAL_TAINTS.includes(key)) ||
    !!status?.conditions?.some((each) =>
      each.type === 'Ready' ? each.status !== 'True' : each.type.endsWith('Pressure') && each.status === 'True',
    ),
  outOfService: !!spec?.taints?.some(({ key }) => key === OUT_OF_SERVICE),
  networkUnavailable: !!status?.conditions?.some(
    (each) => each.type === 'NetworkUnavailable' && each.status === 'True',
  ),
  shuttingDown: !!status?.conditions?.some(({ type, message }) => type === 'Ready' && isShutdownMessage(message)),
});

/**
 * Whether a node's kubelet stopped renewing its Lease when the agent did, so that the whole node is out of touch. Both
 * times are by the node's own clock, and an agent renews three times in its Lease's duration.
 */
export function fellSilentTogether(agent: Lease | undefined, kubelet: Lease | undefined): boolean {
  const laterMs = Date.parse(kubelet?.spec?.renewTime ?? '') - Date.parse(agent?.spec?.renewTime ?? '');
  return laterMs < (agent?.spec?.leaseDurationSeconds ?? 0) * 500;
}

/** The node's first InternalIP of each family. */
export function internalAddressesOf({ status }: Node): Address[] {
  const all = parseAddresses(
    (status?.addresses ?? []).flatMap(({ type, address }) => (type === 'InternalIP' ? address : [])),
  );
  return all.filter(({ family }, index) => all.findIndex((each) => each.family === family) === index);
}
