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
/** The Secret in Berth's namespace with each BgpPeer's password, keyed by UID. Agents may read no other Secret. */
export const PASSWORDS_SECRET = 'berth-bgp-passwords';
export const AGENT_DAEMON_SET = 'berth-agent';
export const AGENT_LEASE_PREFIX = 'berth-agent-';
/** The environment variable with the initial content of a static agent's file. */
export const STATIC_SEED_VARIABLE = 'BERTH_STATIC_SEED';
export const SERVED_CONDITION = 'berth.dev/Served';
/** The pod condition that records the pod's VIPs. Unlike an annotation, the pod's owner cannot write it. */
export const ALLOCATED_CONDITION = 'berth.dev/Allocated';
/** The condition that Berth sets on a pod that lists it in `readinessGates`. */
export const READINESS_GATE = 'berth.dev/Ready';
/** A finalizer that other load balancers put on Services. Nothing removes it once they are uninstalled. */
export const CLEANUP_FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';

export const Label = {
  source: 'berth.dev/source',
  /** On an agent's Lease. */
  agent: 'berth.dev/agent',
  static: 'berth.dev/static',
  expose: 'berth.dev/expose',
  ready: 'berth.dev/ready',
  /** On each pod that has the annotation `egressFrom`, because a list can select by label but not by annotation. */
  hasEgress: 'berth.dev/has-egress',
  /** On the pods of `berth doctor --live`: `trial` names the test's Service, and `trialRole` the pod's role in it. */
  trial: 'berth.dev/trial',
  trialRole: 'berth.dev/trial-role',
  /** On a Node: `berth drain` has taken it out of service. */
  drained: 'berth.dev/drained',
  /**
   * On a Service whose address came from another load balancer: `true` if Berth serves it, `false` if Berth must not,
   * and `both` while both announce it. On a VipPool: `berth adopt` created the pool.
   */
  adopt: 'berth.dev/adopt',
  excludeNode: 'node.kubernetes.io/exclude-from-external-load-balancers',
  serviceName: 'kubernetes.io/service-name',
} as const;

/** The annotations of a Service or pod that restrict its clients, keyed by the claim field that each sets. */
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

/** Valid only in a Gateway's `spec.infrastructure`. A Service has `spec.ipFamilies` instead. */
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
  /** The VIPs that the pod's outbound connections use as their source. Berth writes it once that is in effect. */
  egressFrom: 'berth.dev/egress-from',
} as const;

export const Annotation = {
  /** On a VipBinding: asks for a planned move to the named node. */
  moveTo: 'berth.dev/move-to',
  /** On a VipBinding, with `moveTo`: the move is to even out the load. */
  rebalancing: 'berth.dev/rebalancing',
  /** On a generated claim: the errors and warnings from parsing its Service, pod or Gateway. */
  problems: 'berth.dev/problems',
  /** On a generated claim: the addresses and ports that its origin showed when the claim was created. */
  former: 'berth.dev/former',
  /** On a claim: a comma-separated list of a pool, then the addresses to replace with addresses from that pool. */
  renumber: 'berth.dev/renumber',
  /** On a VipPool: the forwarding mode that applies if `serviceForwarding` is not set. */
  defaultForwarding: 'berth.dev/default-forwarding',
  /** On a static agent's pod: its addresses, which no pool then hands out. */
  staticAddresses: 'berth.dev/static-addresses',
  /** On a static agent's pod: its TCP ports. Services may use the address's other ports. */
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
  /** Multus writes this on a pod. */
  networks: 'k8s.v1.cni.cncf.io/network-status',
} as const;

/** kube-vip's Service annotations that Berth ignores, each with what applies instead. */
export const UNFOLLOWED_ANNOTATIONS: Record<string, string> = {
  'kube-vip.io/egress-denied-networks': `list the wanted destinations in ${ServiceAnnotation.egressTo}`,
  'kube-vip.io/egress-destination-ports': 'connections to every port leave from the address',
  'kube-vip.io/egress-source-ports': 'connections from every port leave from the address',
  'kube-vip.io/serviceInterface': `the interface is the pool's; name a pool in ${ServiceAnnotation.pools}`,
  'kube-vip.io/loadbalancerHostname': 'a DHCP server is told the name NAME-NAMESPACE',
  'kube-vip.io/hwaddr': 'a DHCP server sees the MAC that kubectl get dhcpleases shows',
};

/** Requesting this address asks for one from a DHCP pool, as in kube-vip. */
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

/** The name of a pod's claim. It cannot clash with a Service's claim, as a Service's name has no dot. */
export const podClaimName = (pod: string): string => `${pod}.pod`;
export const podOfClaim = (claim: string): string | undefined => /^(.+)\.pod$/.exec(claim)?.[1];

/** The name of a Gateway's claim. A name too long for the suffix is truncated, and gets a hash. */
export const gatewayClaimName = (gateway: string): string =>
  `${gateway.length > 245 ? `${gateway.slice(0, 236).replace(/\.$/, '')}-${shortHash(gateway, 8)}` : gateway}.gateway`;
