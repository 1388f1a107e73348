/** Cuts Kubernetes' own objects down to the fields in use, as the controller and the agents cache many of them. */
import {
  type EndpointSlice,
  type Labels,
  type Metadata,
  type NetworkPolicy,
  type Node,
  type Pod,
  type Resource,
  type Service,
  isShutdownMessage,
} from '../api/kubernetes.ts';
import { CLEANUP_FINALIZER, Label } from '../api/names.ts';

const OF_INTEREST = /^berth[^/]*\/|berth\.dev\/|metallb[./]|kube-?vip[./]|kruise\.io\/|load-balancer-source-ranges/i;

export const ofInterest = (labels: Labels = {}): Labels =>
  Object.fromEntries(Object.entries(labels).filter(([key]) => OF_INTEREST.test(key)));

export function identityOf({
  name,
  namespace,
  uid,
  resourceVersion,
  creationTimestamp,
  deletionTimestamp,
}: Metadata): Metadata {
  return { name, namespace, uid, resourceVersion, creationTimestamp, deletionTimestamp };
}

export const trimNamespace = ({ metadata }: Resource): Resource => ({
  metadata: { ...identityOf(metadata), labels: metadata.labels },
});

export function trimService({ metadata, spec, status }: Service): Service {
  const { type, ipFamilies, ipFamilyPolicy, externalTrafficPolicy, sessionAffinity, sessionAffinityConfig } = spec;
  const { loadBalancerClass, loadBalancerIP, loadBalancerSourceRanges, externalIPs, selector } = spec;
  const ports = spec.ports?.map(({ name, protocol, port, appProtocol, targetPort }) => ({
    name,
    protocol,
    port,
    appProtocol,
    targetPort,
  }));
  const labels = type === 'LoadBalancer' ? metadata.labels : undefined;
  const finalizers = metadata.finalizers?.filter((name) => name === CLEANUP_FINALIZER);
  return {
    metadata: { ...identityOf(metadata), labels, annotations: ofInterest(metadata.annotations), finalizers },
    spec: {
      type,
      ports,
      selector,
      ipFamilies,
      ipFamilyPolicy,
      externalTrafficPolicy,
      sessionAffinity,
      sessionAffinityConfig,
      loadBalancerClass,
      loadBalancerIP,
      loadBalancerSourceRanges,
      externalIPs,
    },
    status,
  };
}

export const trimSlice = ({ metadata, addressType, ports, endpoints }: EndpointSlice): EndpointSlice => ({
  metadata: { ...identityOf(metadata), labels: { [Label.serviceName]: metadata.labels?.[Label.serviceName] ?? '' } },
  addressType,
  ports,
  endpoints: endpoints?.map(({ addresses, nodeName, conditions, hints, targetRef }) => ({
    addresses,
    nodeName,
    conditions,
    hints,
    targetRef: { uid: targetRef?.uid, name: targetRef?.name },
  })),
});

export const trimNetworkPolicy = ({
  metadata,
  spec: { podSelector, policyTypes, ingress },
}: NetworkPolicy): NetworkPolicy => ({
  metadata: identityOf(metadata),
  spec: {
    podSelector,
    policyTypes,
    ingress: ingress?.map(({ from }) => ({ from: from?.map(({ ipBlock }) => ({ ipBlock })) })),
  },
});

/** Trims a pod but keeps all its labels, so that a Service's selector can be matched against it. */
export const trimSelectable = ({ metadata, spec, status }: Pod): Pod => ({
  metadata: { ...identityOf(metadata), labels: metadata.labels, annotations: ofInterest(metadata.annotations) },
  spec: { nodeName: spec.nodeName, hostNetwork: spec.hostNetwork },
  status: { phase: status?.phase, podIPs: status?.podIPs },
});

export const trimPod = ({ metadata, spec, status }: Pod): Pod => ({
  metadata: {
    ...identityOf(metadata),
    labels: ofInterest(metadata.labels),
    annotations: ofInterest(metadata.annotations),
    ownerReferences: metadata.ownerReferences,
  },
  spec: { nodeName: spec.nodeName, readinessGates: spec.readinessGates },
  status: { phase: status?.phase, podIPs: status?.podIPs },
});

export const trimNode = (node: Node): Node => ({
  ...trimNamespace(node),
  spec: {
    unschedulable: node.spec?.unschedulable,
    taints: node.spec?.taints?.map(({ key }) => ({ key })),
    podCIDRs: node.spec?.podCIDRs,
  },
  status: {
    addresses: node.status?.addresses,
    conditions: node.status?.conditions?.map(({ type, status, message }) => ({
      type,
      status,
      message: isShutdownMessage(message) ? message : undefined,
    })),
  },
});
