import type { BerthNode } from './berth-node.ts';
import type { BgpPeer } from './bgp.ts';
import type { VipBinding } from './binding.ts';
import type { LoadBalancerClaim } from './claim.ts';
import type { DenyPage } from './deny-page.ts';
import type { DhcpLease } from './dhcp-lease.ts';
import type { ListenerPage } from './entry.ts';
import { type Gateway, GATEWAY_GROUP, type GatewayClass, type GatewayRoute, type ReferenceGrant } from './gateway.ts';
import type {
  ConfigMap,
  EndpointSlice,
  Event,
  Lease,
  NetworkPolicy,
  Node,
  Pod,
  Resource,
  Secret,
  Service,
  ServiceCidr,
  Workload,
} from './kubernetes.ts';
import { GROUP, VERSION } from './names.ts';
import type { VipPool } from './pool.ts';

/** Where the API server keeps objects of type `T`. */
export interface Kind<T extends Resource = Resource> {
  group: string;
  version: string;
  plural: string;
  kind: string;
  /** The kind's CRD need not be installed. Without it, a watch sees an empty list and waits for the CRD. */
  isOptional?: boolean;
  /** Never set: it only carries the type. */
  type?: T;
}

export const kind = <T extends Resource>(group: string, version: string, name: string): Kind<T> => ({
  group,
  version,
  kind: name,
  plural: `${name
    .toLowerCase()
    .replace(/(?<!a)y$/, 'ie')
    .replace(/s$/, 'se')}s`,
});

const ofGatewayApi = <T extends Resource>(name: string): Kind<T> => ({
  ...kind<T>(GATEWAY_GROUP, 'v1', name),
  isOptional: true,
});

export const Kinds = {
  pool: kind<VipPool>(GROUP, VERSION, 'VipPool'),
  claim: kind<LoadBalancerClaim>(GROUP, VERSION, 'LoadBalancerClaim'),
  binding: kind<VipBinding>(GROUP, VERSION, 'VipBinding'),
  page: kind<ListenerPage>(GROUP, VERSION, 'ListenerPage'),
  denyPage: kind<DenyPage>(GROUP, VERSION, 'DenyPage'),
  berthNode: kind<BerthNode>(GROUP, VERSION, 'BerthNode'),
  bgpPeer: kind<BgpPeer>(GROUP, VERSION, 'BgpPeer'),
  dhcpLease: kind<DhcpLease>(GROUP, VERSION, 'DhcpLease'),
  service: kind<Service>('', 'v1', 'Service'),
  node: kind<Node>('', 'v1', 'Node'),
  pod: kind<Pod>('', 'v1', 'Pod'),
  secret: kind<Secret>('', 'v1', 'Secret'),
  namespace: kind('', 'v1', 'Namespace'),
  event: kind<Event>('', 'v1', 'Event'),
  configMap: kind<ConfigMap>('', 'v1', 'ConfigMap'),
  deployment: kind<Workload>('apps', 'v1', 'Deployment'),
  daemonSet: kind<Workload>('apps', 'v1', 'DaemonSet'),
  job: kind('batch', 'v1', 'Job'),
  endpointSlice: kind<EndpointSlice>('discovery.k8s.io', 'v1', 'EndpointSlice'),
  serviceCidr: kind<ServiceCidr>('networking.k8s.io', 'v1', 'ServiceCIDR'),
  networkPolicy: kind<NetworkPolicy>('networking.k8s.io', 'v1', 'NetworkPolicy'),
  lease: kind<Lease>('coordination.k8s.io', 'v1', 'Lease'),
  gatewayClass: ofGatewayApi<GatewayClass>('GatewayClass'),
  gateway: ofGatewayApi<Gateway>('Gateway'),
  tcpRoute: ofGatewayApi<GatewayRoute>('TCPRoute'),
  udpRoute: ofGatewayApi<GatewayRoute>('UDPRoute'),
  referenceGrant: ofGatewayApi<ReferenceGrant>('ReferenceGrant'),
  agonesServer: kind('agones.dev', 'v1', 'GameServer'),
  gameServerSet: kind('game.kruise.io', 'v1alpha1', 'GameServerSet'),
};

export const apiVersionOf = ({ group, version }: Kind): string => (group ? `${group}/${version}` : version);
