/** Every public name of Berth, and the names of other projects that it reads. */

import { shortHash } from '../lib/hash.ts';

export const GROUP = 'berth.dev';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;
export const LOAD_BALANCER_CLASS = 'berth.dev/berth';
/** The `controllerName` of a GatewayClass that is Berth's. */
export const GATEWAY_CONTROLLER = 'berth.dev/gateway-controller';
export const DEFAULT_NAMESPACE = 'berth-system';
export const SYSTEM_NAMESPACE = 'kube-system';
export const KUBELET_LEASE_NAMESPACE = 'kube-node-lease';
export const ELECTION_LEASE = 'berth-controller';
/** In Berth's namespace: each BgpPeer's password, under its UID. It is the only Secret that agents may read. */
export const PASSWORDS_SECRET = 'berth-bgp-passwords';
export const AGENT_DAEMON_SET = 'berth-agent';
export const AGENT_LEASE_PREFIX = 'berth-agent-';
/** Carries the first text of a static agent's file. */
export const STATIC_SEED_VARIABLE = 'BERTH_STATIC_SEED';
export const SERVED_CONDITION = 'berth.dev/Served';
/** On a pod: its addresses, where its owner cannot write. */
export const ALLOCATED_CONDITION = 'berth.dev/Allocated';
/** On a pod that lists it among its `readinessGates`. */
export const READINESS_GATE = 'berth.dev/Ready';
/** Another load balancer's finalizer. Nothing removes it once that one is gone. */
export const CLEANUP_FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';

export const Label = {
  source: 'berth.dev/source',
  /** On an agent's Lease. */
  agent: 'berth.dev/agent',
  static: 'berth.dev/static',
  expose: 'berth.dev/expose',
  ready: 'berth.dev/ready',
  /** On each pod that has the annotation `egressFrom`, as no list can select by an annotation. */
  hasEgress: 'berth.dev/has-egress',
  /** On the pods of `berth doctor --live`: the name of its Service, and what the pod is for. */
  trial: 'berth.dev/trial',
  trialRole: 'berth.dev/trial-role',
  /** On a Node: `berth drain` has taken it out of service. */
  drained: 'berth.dev/drained',
  /** On a Service that another load balancer has given its address: `both`, `true` or `false`. On a VipPool: `berth adopt` has made it. */
  adopt: 'berth.dev/adopt',
  excludeNode: 'node.kubernetes.io/exclude-from-external-load-balancers',
  serviceName: 'kubernetes.io/service-name',
} as const;

/** On a Service or a pod, by the field of the claim that each sets. */
export const ClientAnnotation = {
  deniedRanges: 'berth.dev/denied-ranges',
  connectionLimit: 'berth.dev/connection-limit',
  connectionRate: 'berth.dev/connection-rate',
} as const;

/** What a user writes on a Service. */
export const ServiceAnnotation = {
  pools: 'berth.dev/pools',
  addresses: 'berth.dev/addresses',
  scheme: 'berth.dev/scheme',
  sharingKey: 'berth.dev/sharing-key',
  shareWith: 'berth.dev/share-with',
  sourceRanges: 'berth.dev/source-ranges',
  ...ClientAnnotation,
  pinNode: 'berth.dev/pin-node',
  forwarding: 'berth.dev/forwarding',
  hostname: 'berth.dev/hostname',
  stickinessMethod: 'berth.dev/stickiness-method',
  stickinessParams: 'berth.dev/stickiness-params',
  proxyProtocol: 'berth.dev/proxy-protocol',
  egress: 'berth.dev/egress',
  egressTo: 'berth.dev/egress-to',
} as const;

/** Only in a Gateway's `spec.infrastructure`, as a Service has fields for it. */
export const IP_FAMILIES_ANNOTATION = 'berth.dev/ip-families';

/** What Berth writes back to a Service. */
export const ServiceResult = {
  claim: 'berth.dev/claim',
  vip: 'berth.dev/vip',
  node: 'berth.dev/node',
  id: 'berth.dev/id',
} as const;

export const PodAnnotation = {
  listeners: 'berth.dev/listeners',
  pools: 'berth.dev/pools',
  sourceRanges: 'berth.dev/source-ranges',
  ...ClientAnnotation,
  fixed: 'berth.dev/fixed',
  disabled: 'berth.dev/disabled',
  egress: ServiceAnnotation.egress,
  egressTo: ServiceAnnotation.egressTo,
  endpoints: 'berth.dev/endpoints',
  /** Written once the pod's connections to the outside leave from these addresses. */
  egressFrom: 'berth.dev/egress-from',
} as const;

export const Annotation = {
  /** On a VipBinding: asks for a planned move to the named node. */
  moveTo: 'berth.dev/move-to',
  /** Beside it: the move is to even out the load. */
  rebalancing: 'berth.dev/rebalancing',
  /** On a generated claim: what could not be read from its Service or pod. */
  problems: 'berth.dev/problems',
  /** On a generated claim: what its Service or pod said that it had when the claim was made. */
  former: 'berth.dev/former',
  /** On a claim: a pool, then the addresses to give up for one of that pool, as a comma list. */
  renumber: 'berth.dev/renumber',
  /** On a VipPool: the mode that it has with no `serviceForwarding`. */
  defaultForwarding: 'berth.dev/default-forwarding',
  /** On a static agent's pod: its addresses, which no pool then hands out. */
  staticAddresses: 'berth.dev/static-addresses',
  /** On the same: its TCP ports. Services may have the others. */
  staticPorts: 'berth.dev/static-ports',
} as const;

const metallb = (name: string): string[] => [`metallb.io/${name}`, `metallb.universe.tf/${name}`];

/** Annotations of other load balancers, in order of precedence. */
export const ForeignAnnotation = {
  addresses: [...metallb('loadBalancerIPs'), 'kube-vip.io/loadbalancerIPs'],
  pools: metallb('address-pool'),
  sharingKey: metallb('allow-shared-ip'),
  ignore: 'kube-vip.io/ignore',
  egress: 'kube-vip.io/egress',
  egressTo: 'kube-vip.io/egress-allowed-networks',
  sourceRanges: 'service.beta.kubernetes.io/load-balancer-source-ranges',
  /** On a pod, by Multus. */
  networks: 'k8s.v1.cni.cncf.io/network-status',
} as const;

/** The settings of kube-vip on a Service that Berth does not follow, each with what holds in its place. */
export const UNFOLLOWED_ANNOTATIONS: Record<string, string> = {
  'kube-vip.io/egress-denied-networks': `list the wanted destinations in ${ServiceAnnotation.egressTo}`,
  'kube-vip.io/egress-destination-ports': 'connections to every port leave from the address',
  'kube-vip.io/egress-source-ports': 'connections from every port leave from the address',
  'kube-vip.io/serviceInterface': `the interface is the pool's; name a pool in ${ServiceAnnotation.pools}`,
  'kube-vip.io/loadbalancerHostname': 'a DHCP server is told the name NAME-NAMESPACE',
  'kube-vip.io/hwaddr': 'a DHCP server sees the MAC that kubectl get dhcpleases shows',
};

/** As a wanted address, it asks for one from a DHCP pool, as it does of kube-vip. */
export const DHCP_ADDRESS = '0.0.0.0';

/** OpenKruise Game's labels and annotations on a pod. */
export const Game = {
  ownerSet: 'game.kruise.io/owner-gss',
  networkType: 'game.kruise.io/network-type',
  networkConf: 'game.kruise.io/network-conf',
  networkDisabled: 'game.kruise.io/network-disabled',
  networkStatus: 'game.kruise.io/network-status',
  updateBlocker: 'game.kruise.io/inplace-update-not-ready-blocker',
  lifecycleState: 'lifecycle.apps.kruise.io/state',
} as const;

/** A Service's name has no dot, so it can never equal this. */
export const podClaimName = (pod: string): string => `${pod}.pod`;
export const podOfClaim = (claim: string): string | undefined => /^(.+)\.pod$/.exec(claim)?.[1];

/** A name that leaves no room for the ending is cut, and gets a hash. */
export const gatewayClaimName = (gateway: string): string =>
  `${gateway.length > 245 ? `${gateway.slice(0, 236).replace(/\.$/, '')}-${shortHash(gateway, 8)}` : gateway}.gateway`;
