/** The Gateway API fields that Berth reads and writes. The CRDs give most optional fields their defaults. */
import type { Condition } from './conditions.ts';
import type { Labels, Resource } from './kubernetes.ts';
import type { Selector } from './pool.ts';

export const GATEWAY_GROUP = 'gateway.networking.k8s.io';

/** The kind of route for each protocol that Berth serves. */
export const ROUTE_KINDS = { TCP: 'TCPRoute', UDP: 'UDPRoute' } as const;
export type RouteProtocol = keyof typeof ROUTE_KINDS;
export const ROUTE_PROTOCOLS: readonly RouteProtocol[] = ['TCP', 'UDP'];

export type GatewayCondition = Condition & { observedGeneration?: number };

interface GroupKind {
  group?: string;
  kind?: string;
}

export interface ObjectReference extends GroupKind {
  name: string;
  namespace?: string;
  port?: number;
}

export interface GatewayClass extends Resource {
  spec: { controllerName: string; parametersRef?: ObjectReference };
  status?: { conditions?: GatewayCondition[]; supportedFeatures?: { name: string }[] };
}

export interface GatewayListener {
  name: string;
  port: number;
  protocol: string;
  allowedRoutes?: { kinds?: GroupKind[]; namespaces?: { from?: string; selector?: Selector } };
}

export interface GatewayListenerStatus {
  name: string;
  supportedKinds?: GroupKind[];
  attachedRoutes: number;
  conditions: GatewayCondition[];
}

export interface Gateway extends Resource {
  spec: {
    gatewayClassName: string;
    listeners: GatewayListener[];
    addresses?: { type?: string; value?: string }[];
    infrastructure?: { labels?: Labels; annotations?: Labels; parametersRef?: ObjectReference };
  };
  status?: {
    addresses?: { type?: string; value: string }[];
    conditions?: GatewayCondition[];
    listeners?: GatewayListenerStatus[];
  };
}

export type ParentReference = ObjectReference & { sectionName?: string };
export type BackendReference = ObjectReference & { weight?: number };

export interface RouteParentStatus {
  parentRef: ParentReference;
  controllerName: string;
  conditions: GatewayCondition[];
}

/** A TCPRoute or a UDPRoute. */
export interface GatewayRoute extends Resource {
  spec: { parentRefs?: ParentReference[]; rules?: { backendRefs?: BackendReference[] }[] };
  status?: { parents?: RouteParentStatus[] };
}

export interface ReferenceGrant extends Resource {
  spec: { from: (GroupKind & { namespace: string })[]; to: (GroupKind & { name?: string })[] };
}

/** The key of the Gateway that a route names, unless it names another kind of parent. */
export function gatewayKeyOf({ metadata }: GatewayRoute, parent: ParentReference): string | undefined {
  const { group = GATEWAY_GROUP, kind = 'Gateway', namespace = metadata.namespace, name } = parent;
  return group === GATEWAY_GROUP && kind === 'Gateway' ? `${namespace}/${name}` : undefined;
}

export const gatewayKeysOf = (route: GatewayRoute): string[] =>
  (route.spec.parentRefs ?? []).flatMap((parent) => gatewayKeyOf(route, parent) ?? []);

/** A route's backendRefs, with the namespace filled in. The Gateway API allows a route only one rule. */
export const backendRefsOf = ({ metadata, spec }: GatewayRoute): (BackendReference & { namespace: string })[] =>
  (spec.rules?.[0]?.backendRefs ?? []).map((each) => ({ ...each, namespace: each.namespace ?? metadata.namespace! }));
