/** Decides which routes attach to a Gateway's listeners, and which Services they may reach. */
import type { ResolvedRoute } from '../../api/claim.ts';
import {
  backendRefsOf,
  type Gateway,
  GATEWAY_GROUP,
  gatewayKeyOf,
  type GatewayListener,
  type GatewayRoute,
  type ParentReference,
  type ReferenceGrant,
  ROUTE_KINDS,
  type RouteProtocol,
} from '../../api/gateway.ts';
import { keyOf, type Labels, type Service } from '../../api/kubernetes.ts';
import { protocolOf } from '../../api/requests/gateway-request.ts';
import { ascending } from '../../lib/ascending.ts';
import { matches } from '../placement/selector.ts';

/** The value of a condition, with one of the Gateway API's reasons. */
export interface GatewayVerdict {
  ok: boolean;
  reason: string;
  message: string;
}

export const no = (reason: string, message: string): GatewayVerdict => ({ ok: false, reason, message });
export const yes = (reason: string, message: string): GatewayVerdict => ({ ok: true, reason, message });

export interface GatewayObjects {
  /** The routes of one protocol that name a Gateway, by the Gateway's key. */
  routesTo: (protocol: RouteProtocol, gateway: string) => GatewayRoute[];
  grantsIn: (namespace: string) => ReferenceGrant[];
  service: (key: string) => Service | undefined;
  namespaceLabels: (name: string) => Labels | undefined;
}

export const routeNameOf = (protocol: RouteProtocol, { metadata }: GatewayRoute): string =>
  `${ROUTE_KINDS[protocol]}/${keyOf(metadata)}`;

/** Whether a listener takes the route kind of its own protocol, and which other kinds it names, which are invalid. */
export function kindsOf(listener: GatewayListener): { takesOwn: boolean; invalid: string[] } {
  const [protocol, kinds = []] = [protocolOf(listener), listener.allowedRoutes?.kinds];
  const others = kinds.filter(
    ({ group = GATEWAY_GROUP, kind }) => !protocol || group !== GATEWAY_GROUP || kind !== ROUTE_KINDS[protocol],
  );
  return {
    takesOwn: !!protocol && (kinds.length === 0 || others.length < kinds.length),
    invalid: others.map(({ kind = '' }) => kind),
  };
}

function allowsNamespace(
  { allowedRoutes }: GatewayListener,
  gateway: Gateway,
  namespace: string,
  objects: GatewayObjects,
): boolean {
  const { from = 'Same', selector } = allowedRoutes?.namespaces ?? {};
  const labels = objects.namespaceLabels(namespace);
  if (from === 'Selector') return !!selector && !!labels && matches(selector, labels);
  return from === 'All' || (from === 'Same' && namespace === gateway.metadata.namespace);
}

export interface RouteAttachment {
  gateway: Gateway;
  protocol: RouteProtocol;
  route: GatewayRoute;
}

/** The listeners that one of a route's parentRefs attaches it to, or why there are none. */
export function attach(
  { gateway, protocol, route }: RouteAttachment,
  { sectionName, port }: ParentReference,
  objects: GatewayObjects,
): GatewayListener[] | GatewayVerdict {
  const named = gateway.spec.listeners.filter(
    (each) => each.name === (sectionName ?? each.name) && each.port === (port ?? each.port),
  );
  if (named.length === 0) return no('NoMatchingParent', 'the Gateway has no listener with that name and port');
  const ofKind = named.filter((each) => protocolOf(each) === protocol && kindsOf(each).takesOwn);
  const { namespace = '' } = route.metadata;
  const allowed = ofKind.filter((each) => allowsNamespace(each, gateway, namespace, objects));
  if (allowed.length > 0) return allowed;
  return no(
    'NotAllowedByListeners',
    `no such listener takes a ${ROUTE_KINDS[protocol]}${ofKind[0] ? ` from namespace ${namespace}; see its allowedRoutes` : ''}`,
  );
}

const byAge = ({ metadata: a }: GatewayRoute, { metadata: b }: GatewayRoute): number =>
  ascending(a.creationTimestamp, b.creationTimestamp) || ascending(keyOf(a), keyOf(b));

/** Maps a listener's name to its attached routes, oldest first. The oldest gets all of the listener's traffic. */
export function attachedRoutes(gateway: Gateway, objects: GatewayObjects): Map<string, RouteAttachment[]> {
  const key = keyOf(gateway.metadata);
  const attached = new Map(gateway.spec.listeners.map(({ name }) => [name, [] as RouteAttachment[]]));
  for (const protocol of new Set(gateway.spec.listeners.flatMap((each) => protocolOf(each) ?? []))) {
    for (const route of objects.routesTo(protocol, key).toSorted(byAge)) {
      const attachment = { gateway, protocol, route };
      const parents = route.spec.parentRefs!.filter((parent) => gatewayKeyOf(route, parent) === key);
      const listeners = parents
        .map((parent) => attach(attachment, parent, objects))
        .filter((outcome) => Array.isArray(outcome));
      for (const { name } of new Set(listeners.flat())) attached.get(name)!.push(attachment);
    }
  }
  return attached;
}

type Reference = ReturnType<typeof backendRefsOf>[number];

function isGranted(
  { protocol, route }: Omit<RouteAttachment, 'gateway'>,
  to: Reference,
  objects: GatewayObjects,
): boolean {
  const { namespace } = route.metadata;
  const allows = ({ spec }: ReferenceGrant): boolean =>
    spec.from.some(
      (each) => each.group === GATEWAY_GROUP && each.kind === ROUTE_KINDS[protocol] && each.namespace === namespace,
    ) && spec.to.some(({ group, kind, name = to.name }) => !group && kind === 'Service' && name === to.name);
  return to.namespace === namespace || objects.grantsIn(to.namespace).some(allows);
}

type Resolved = ResolvedRoute['services'][number] & { failure?: GatewayVerdict };

/** Each of a route's backends. One that cannot be reached has a `failure`, and keeps its weight. */
export function resolveBackends(from: Omit<RouteAttachment, 'gateway'>, objects: GatewayObjects): Resolved[] {
  return backendRefsOf(from.route).map((reference) => {
    const [{ group, kind = 'Service', port, weight = 1 }, key] = [reference, keyOf(reference)];
    const failing = (reason: string, message: string): Resolved => ({ weight, failure: no(reason, message) });
    if (group || kind !== 'Service')
      return failing('InvalidKind', `${key} is no Service; Berth forwards only to those`);
    if (!isGranted(from, reference, objects))
      return failing(
        'RefNotPermitted',
        `no ReferenceGrant in namespace ${reference.namespace} lets this route reach ${key}`,
      );
    const service = objects.service(key);
    if (!service) return failing('BackendNotFound', `there is no Service ${key}`);
    if (service.spec.type === 'ExternalName')
      return failing('BackendNotFound', `Service ${key} is an ExternalName, which has no endpoints`);
    const declared = service.spec.ports?.find((each) => each.port === port && each.protocol === from.protocol);
    if (!declared) return failing('BackendNotFound', `Service ${key} has no port ${port}/${from.protocol}`);
    return { weight, key, uid: service.metadata.uid, portName: declared.name ?? '' };
  });
}

/** The routes that get traffic on these listeners of the Gateway's claim, which may be those of an earlier edit. */
export function routesOf(
  gateway: Gateway,
  listeners: { name: string; protocol: string }[],
  objects: GatewayObjects,
): ResolvedRoute[] {
  const [attached, routes] = [attachedRoutes(gateway, objects), new Map<RouteAttachment, ResolvedRoute>()];
  for (const { name, protocol } of listeners) {
    const [oldest] = attached.get(name) ?? [];
    if (oldest?.protocol !== protocol) continue;
    if (!routes.has(oldest)) {
      const services = resolveBackends(oldest, objects).map(({ weight, key, uid, portName }) => ({
        weight,
        key,
        uid,
        portName,
      }));
      routes.set(oldest, { name: routeNameOf(oldest.protocol, oldest.route), listeners: [], services });
    }
    routes.get(oldest)!.listeners.push(name);
  }
  return [...routes.values()];
}
