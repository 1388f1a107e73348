/** Cuts Kubernetes' own objects down to the fields in use, as the controller caches all of them. */
import type { EndpointSlice, Labels, Metadata, Node, Pod, Resource, Service } from '../../api/kubernetes.ts';
import { Label } from '../../api/names.ts';

const OF_INTEREST = /berth\.dev\/|metallb\.|kube-vip\.io\/|kruise\.io\/|load-balancer-source-ranges/i;

const ofInterest = (labels: Labels = {}): Labels =>
  Object.fromEntries(Object.entries(labels).filter(([key]) => OF_INTEREST.test(key)));

function identity({ name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp }: Metadata): Metadata {
  return { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp };
}

export const trimNamespace = ({ metadata }: Resource): Resource => ({
  metadata: { ...identity(metadata), labels: metadata.labels },
});

export const trimNode = (node: Node): Node => ({
  ...trimNamespace(node),
  spec: { taints: node.spec?.taints?.map(({ key }) => ({ key })) },
  status: {
    addresses: node.status?.addresses,
    conditions: node.status?.conditions?.map(({ type, status }) => ({ type, status })),
  },
});

export function trimService({ metadata, spec, status }: Service): Service {
  const { type, ipFamilies, ipFamilyPolicy, externalTrafficPolicy, sessionAffinity } = spec;
  const { loadBalancerClass, loadBalancerIP, loadBalancerSourceRanges, externalIPs } = spec;
  const ports = spec.ports?.map(({ name, protocol, port, appProtocol }) => ({ name, protocol, port, appProtocol }));
  const labels = type === 'LoadBalancer' ? metadata.labels : undefined;
  return {
    metadata: { ...identity(metadata), labels, annotations: ofInterest(metadata.annotations) },
    spec: {
      type,
      ports,
      ipFamilies,
      ipFamilyPolicy,
      externalTrafficPolicy,
      sessionAffinity,
      loadBalancerClass,
      loadBalancerIP,
      loadBalancerSourceRanges,
      externalIPs,
    },
    status,
  };
}

export const trimSlice = ({ metadata, addressType, ports, endpoints }: EndpointSlice): EndpointSlice => ({
  metadata: { ...identity(metadata), labels: { [Label.serviceName]: metadata.labels?.[Label.serviceName] ?? '' } },
  addressType,
  ports,
  endpoints: endpoints?.map(({ addresses, nodeName, conditions, targetRef }) => ({
    addresses,
    nodeName,
    conditions,
    targetRef: { uid: targetRef?.uid },
  })),
});

export const trimPod = ({ metadata, spec, status }: Pod): Pod => ({
  metadata: {
    ...identity(metadata),
    labels: ofInterest(metadata.labels),
    annotations: ofInterest(metadata.annotations),
    ownerReferences: metadata.ownerReferences,
  },
  spec: { nodeName: spec.nodeName },
  status: { phase: status?.phase, podIPs: status?.podIPs },
});
