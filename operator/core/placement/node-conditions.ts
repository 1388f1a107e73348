/** What Kubernetes' own marks on a Node mean for addresses. */
import type { Labels, Node } from '../../api/kubernetes.ts';
import { Label } from '../../api/names.ts';
import { type Address, parseAddresses } from '../../api/values/address.ts';

export const OUT_OF_SERVICE = 'node.kubernetes.io/out-of-service';

/** The cluster autoscaler's and Karpenter's. */
const ABOUT_TO_GO = ['ToBeDeletedByClusterAutoscaler', 'karpenter.sh/disrupted'];

export const isDrained = (labels: Labels): boolean => Label.drained in labels;

/** The kubelet says so in the condition Ready before it stops the pods, if it is set up for a graceful shutdown. */
export const tellsOfShutdown = (message = ''): boolean => message.includes('node is shutting down');

export interface NodeConditions {
  /** It is cordoned, on its way out, not ready or under pressure. */
  lastChoice?: boolean;
  /** An administrator vouches that the node is shut down. */
  outOfService?: boolean;
  /** The network plugin has not connected the node to the pods. */
  networkUnavailable?: boolean;
  shuttingDown?: boolean;
}

/**
 * A last choice keeps its addresses. NotReady and pressure speak of the kubelet, and a cordon of new pods; whether the
 * node forwards packets shows in its agent's Lease and on the wire.
 */
export const conditionsOf = ({ metadata, spec, status }: Node): NodeConditions => ({
  lastChoice:
    !!(spec?.unschedulable ?? metadata.deletionTimestamp) ||
    !!spec?.taints?.some(({ key }) => ABOUT_TO_GO.includes(key)) ||
    !!status?.conditions?.some((each) =>
      each.type === 'Ready' ? each.status !== 'True' : each.type.endsWith('Pressure') && each.status === 'True',
    ),
  outOfService: !!spec?.taints?.some(({ key }) => key === OUT_OF_SERVICE),
  networkUnavailable: !!status?.conditions?.some(
    (each) => each.type === 'NetworkUnavailable' && each.status === 'True',
  ),
  shuttingDown: !!status?.conditions?.some(({ type, message }) => type === 'Ready' && tellsOfShutdown(message)),
});

/** The first of each family. */
export function internalAddressesOf({ status }: Node): Address[] {
  const all = parseAddresses(
    (status?.addresses ?? []).flatMap(({ type, address }) => (type === 'InternalIP' ? address : [])),
  );
  return all.filter(({ family }, index) => all.findIndex((each) => each.family === family) === index);
}
