/** The parts of Kubernetes' own objects that Berth reads, as they are on the wire. */
import type { Family } from './values/address.ts';
import type { Condition } from './conditions.ts';
import { Label } from './names.ts';

export type Labels = Record<string, string>;

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
}

export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp: string;
  deletionTimestamp?: string;
  labels?: Labels;
  annotations?: Labels;
  ownerReferences?: OwnerReference[];
  finalizers?: string[];
}

export interface Resource {
  metadata: Metadata;
}

export interface Named {
  name: string;
  namespace?: string;
}

export interface Ingress {
  ip?: string;
  hostname?: string;
  ipMode?: 'VIP' | 'Proxy';
  ports?: { port: number; protocol: string }[];
}

export interface ServicePort {
  name?: string;
  protocol: 'TCP' | 'UDP' | 'SCTP';
  appProtocol?: string;
  port: number;
  targetPort?: number | string;
  nodePort?: number;
}

export interface Service extends Resource {
  spec: {
    type?: string;
    ports?: ServicePort[];
    selector?: Labels;
    ipFamilies?: Family[];
    ipFamilyPolicy?: 'SingleStack' | 'PreferDualStack' | 'RequireDualStack';
    loadBalancerClass?: string;
    loadBalancerIP?: string;
    externalIPs?: string[];
    loadBalancerSourceRanges?: string[];
    sessionAffinity?: 'None' | 'ClientIP';
    sessionAffinityConfig?: { clientIP?: { timeoutSeconds?: number } };
    externalTrafficPolicy?: 'Cluster' | 'Local';
  };
  status?: { loadBalancer?: { ingress?: Ingress[] }; conditions?: Condition[] };
}

export const ZONE_LABEL = 'topology.kubernetes.io/zone';

export interface EndpointSlice extends Resource {
  addressType: string;
  ports?: { name?: string; port?: number; protocol?: string }[] | null;
  endpoints?:
    | {
        addresses: string[];
        nodeName?: string;
        targetRef?: { uid?: string; name?: string };
        conditions?: { ready?: boolean; serving?: boolean; terminating?: boolean };
        hints?: Partial<Record<'forNodes' | 'forZones', { name: string }[]>>;
      }[]
    | null;
}

export interface Node extends Resource {
  spec?: { unschedulable?: boolean; taints?: { key: string }[]; podCIDRs?: string[] };
  status?: {
    addresses?: { type: string; address: string }[];
    conditions?: { type: string; status: string; message?: string }[];
    nodeInfo?: { kernelVersion?: string; kubeletVersion?: string };
  };
}

export interface ServiceCidr extends Resource {
  spec: { cidrs: string[] };
}

export interface NetworkPolicy extends Resource {
  spec: {
    podSelector?: {
      matchLabels?: Labels;
      matchExpressions?: { key: string; operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist'; values?: string[] }[];
    };
    policyTypes?: string[];
    ingress?: { from?: { ipBlock?: { cidr: string; except?: string[] } }[] }[];
  };
}

export interface PodCondition {
  type: string;
  status: string;
  message?: string;
}

export interface Pod extends Resource {
  spec: {
    nodeName?: string;
    hostNetwork?: boolean;
    readinessGates?: { conditionType: string }[];
    containers?: { image?: string; args?: string[]; ports?: { name?: string; containerPort: number }[] }[];
  };
  status?: { conditions?: PodCondition[]; phase?: string; podIPs?: { ip: string }[] };
}

export const isFinished = ({ status }: Pod): boolean => ['Succeeded', 'Failed'].includes(status?.phase ?? '');

/** On a static pod's mirror: the UID that the kubelet and the container runtime know the pod by. */
export const MIRROR_ANNOTATION = 'kubernetes.io/config.mirror';

export interface ConfigMap extends Resource {
  data?: Record<string, string>;
  /** Base64 values. kubectl stores a file here if it is not UTF-8. */
  binaryData?: Record<string, string>;
}

export interface Secret extends Resource {
  data?: Record<string, string>;
}

/**
 * Whether the message of a Node's Ready condition announces a graceful node shutdown. A kubelet that is configured for
 * one sets the message before it stops the pods.
 */
export const isShutdownMessage = (message = ''): boolean => message.includes('node is shutting down');

export interface Lease extends Resource {
  spec?: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
}

export interface Event extends Resource {
  involvedObject: Named & { uid?: string };
  message: string;
  lastTimestamp?: string;
}

/** A Deployment or a DaemonSet. */
export interface Workload extends Resource {
  status?: { numberUnavailable?: number };
  spec: {
    replicas?: number;
    template: {
      spec: {
        containers: {
          image: string;
          imagePullPolicy?: string;
          args?: string[];
          env?: { name: string; value?: string }[];
        }[];
        imagePullSecrets?: object[];
        tolerations?: object[];
      };
    };
  };
}

export const keyOf = ({ namespace, name }: Named): string => (namespace ? `${namespace}/${name}` : name);

export const serviceKeyOf = ({ metadata }: EndpointSlice): string =>
  `${metadata.namespace}/${metadata.labels?.[Label.serviceName]}`;

export function namedBy(key: string): Named {
  const slash = key.indexOf('/');
  return slash < 0 ? { name: key } : { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}

/** An object's resourceVersion as a number. Within one kind it rises with every write, so higher means newer. */
export const versionOf = (object: Resource): bigint => BigInt(object.metadata.resourceVersion);
