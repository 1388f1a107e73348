/** What a GatewayClass, a Gateway and a route show in their status. */
import type { ClaimStatus } from '../../api/claim.ts';
import { findCondition, withConditions } from '../../api/conditions.ts';
import {
  type Gateway,
  GATEWAY_GROUP,
  type GatewayClass,
  type GatewayCondition,
  gatewayKeyOf,
  type GatewayListener,
  type GatewayListenerStatus,
  type GatewayRoute,
  ROUTE_KINDS,
  type RouteParentStatus,
  type RouteProtocol,
} from '../../api/gateway.ts';
import type { Resource } from '../../api/kubernetes.ts';
import { GATEWAY_CONTROLLER } from '../../api/names.ts';
import type { Reason } from '../../api/reasons.ts';
import { type GatewayRequest, isConflicted, protocolOf } from '../../api/requests/gateway-request.ts';
import { quote, someOf, tidy } from '../../api/values/text.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { same } from '../../lib/same.ts';
import {
  attach,
  type RouteAttachment,
  attachedRoutes,
  type GatewayObjects,
  type GatewayVerdict,
  kindsOf,
  no,
  resolveBackends,
  routeNameOf,
  yes,
} from './attachment.ts';

/** The supported features, sorted by name, as the Gateway API requires. */
const FEATURES = [
  'Gateway',
  'GatewayAddressEmpty',
  'GatewayPort8080',
  'GatewayStaticAddresses',
  'ReferenceGrant',
  'TCPRoute',
  'UDPRoute',
];

/** The reasons of a claim's Ready condition that mean its address is announced and guarded, with or without pods. */
const PROGRAMMED: string[] = ['Serving', 'NoEndpoints'] satisfies Reason[];

function stamped(
  before: GatewayCondition[] | undefined,
  verdicts: Record<string, GatewayVerdict>,
  { metadata }: Resource,
): GatewayCondition[] {
  return withConditions(before, verdicts, new Date()).map((each) =>
    each.type in verdicts ? { ...each, observedGeneration: metadata.generation } : each,
  );
}

export const classErrorOf = ({ metadata, spec }: GatewayClass): string | undefined =>
  spec.parametersRef && `Berth takes no parametersRef; remove it from GatewayClass ${metadata.name}`;

/** `missing` are the kinds that the cluster does not have in version v1. */
export function classStatusOf(gatewayClass: GatewayClass, missing: string[]): GatewayClass['status'] {
  const error = classErrorOf(gatewayClass);
  const verdicts = {
    Accepted: error ? no('InvalidParameters', error) : yes('Accepted', 'Berth serves its Gateways'),
    SupportedVersion: missing[0]
      ? no(
          'UnsupportedVersion',
          `the cluster has no ${someOf(missing)} in version v1; install the CRDs of release 1.6 or later`,
        )
      : yes('SupportedVersion', 'the cluster has every kind that Berth reads'),
  };
  return {
    conditions: stamped(gatewayClass.status?.conditions, verdicts, gatewayClass),
    supportedFeatures: FEATURES.map((name) => ({ name })),
  };
}

function acceptanceOf({ spec }: Gateway, { refusal, spec: { listeners = [] } }: GatewayRequest): GatewayVerdict {
  if (refusal) return no(refusal.reason, refusal.message);
  const invalid = spec.listeners.filter(({ name }) => !listeners.some((each) => each.name === name));
  if (invalid.length === 0) return yes('Accepted', 'the Gateway is valid');
  const message = `Berth cannot serve the listener ${someOf(invalid.map(({ name }) => name))}; its status says why`;
  return { ok: listeners.length > 0, reason: 'ListenersNotValid', message };
}

function programmingOf(gateway: Gateway, accepted: GatewayVerdict, claim: ClaimStatus | undefined): GatewayVerdict {
  if (!accepted.ok) return no('Invalid', accepted.message);
  const [allocated, ready] = ['Allocated', 'Ready'].map((type) => findCondition(claim?.conditions, type));
  if (allocated?.status === 'False' && (allocated.reason !== 'PortConflict' || !claim?.addresses))
    return no(
      gateway.spec.addresses?.some(({ value }) => value) ? 'AddressNotUsable' : 'AddressNotAssigned',
      allocated.message,
    );
  const before: GatewayCondition | undefined = findCondition(gateway.status?.conditions, 'Programmed');
  // Programmed stays true while the address moves to another node, so that the condition does not flap.
  const staysProgrammed =
    ready?.reason === 'Programming' &&
    before?.status === 'True' &&
    before.observedGeneration === gateway.metadata.generation;
  if (staysProgrammed || PROGRAMMED.includes(ready?.reason ?? ''))
    return yes('Programmed', 'the address is guarded, announced and forwarded');
  return no('Pending', ready?.message ?? 'waiting for an address');
}

function listenerAcceptanceOf(
  listener: GatewayListener,
  gateway: Gateway,
  claim: ClaimStatus | undefined,
): GatewayVerdict {
  if (!protocolOf(listener))
    return no('UnsupportedProtocol', `Berth serves TCP and UDP, and not ${quote(listener.protocol)}`);
  if (isConflicted(listener, gateway)) return no('PortUnavailable', 'another listener has this port and protocol');
  const allocated = findCondition(claim?.conditions, 'Allocated');
  const isTaken = allocated?.reason === 'PortConflict' && !claim?.listeners?.some(({ name }) => name === listener.name);
  return isTaken ? no('PortUnavailable', allocated.message) : yes('Accepted', 'the listener is valid');
}

/** `claim` is the status of the Gateway's claim, if that describes what the Gateway asks for now. */
export function gatewayStatusOf(
  gateway: Gateway,
  request: GatewayRequest,
  claim: ClaimStatus | undefined,
  objects: GatewayObjects,
): Gateway['status'] {
  const [Accepted, attached] = [acceptanceOf(gateway, request), attachedRoutes(gateway, objects)];
  const Programmed = programmingOf(gateway, Accepted, claim);
  const statusOf = (listener: GatewayListener): GatewayListenerStatus => {
    const [accepted, { takesOwn, invalid }] = [listenerAcceptanceOf(listener, gateway, claim), kindsOf(listener)];
    const reason = Programmed.ok || Programmed.reason === 'Invalid' ? Programmed.reason : 'Pending';
    const verdicts = {
      Accepted: accepted,
      Programmed: accepted.ok ? { ...Programmed, reason } : no('Invalid', accepted.message),
      Conflicted: isConflicted(listener, gateway)
        ? yes('ProtocolConflict', accepted.message)
        : no('NoConflicts', 'no other listener has its port'),
      ResolvedRefs:
        invalid[0] === undefined
          ? yes('ResolvedRefs', 'it names no kind that Berth lacks')
          : no('InvalidRouteKinds', `this listener cannot take a ${someOf(invalid)}`),
    };
    const before = gateway.status?.listeners?.find(({ name }) => name === listener.name);
    return {
      name: listener.name,
      supportedKinds: takesOwn ? [{ group: GATEWAY_GROUP, kind: ROUTE_KINDS[protocolOf(listener)!] }] : [],
      attachedRoutes: attached.get(listener.name)!.length,
      conditions: stamped(before?.conditions, verdicts, gateway),
    };
  };
  return {
    addresses: claim
      ? orAbsent(claim.addresses?.map(({ address: value }) => ({ type: 'IPAddress', value })) ?? [])
      : gateway.status?.addresses,
    conditions: stamped(gateway.status?.conditions, { Accepted, Programmed }, gateway),
    listeners: gateway.spec.listeners.map(statusOf),
  };
}

function routeAcceptanceOf(
  attachment: RouteAttachment,
  listeners: GatewayListener[],
  objects: GatewayObjects,
): GatewayVerdict {
  const attached = attachedRoutes(attachment.gateway, objects);
  const older = listeners.map(({ name }) => attached.get(name)![0]!).filter(({ route }) => route !== attachment.route);
  const names = tidy(older.map(({ protocol, route }) => routeNameOf(protocol, route)));
  return yes(
    'Accepted',
    names[0] ? `it is attached, but the older ${someOf(names)} gets the traffic` : 'it is attached',
  );
}

/** A route's `status.parents`. Other controllers' entries are kept. `ownGateway` finds only Berth's Gateways. */
export function routeParentsOf(
  { protocol, route }: { protocol: RouteProtocol; route: GatewayRoute },
  ownGateway: (key: string) => Gateway | undefined,
  objects: GatewayObjects,
): RouteParentStatus[] {
  const before = route.status?.parents ?? [];
  const failure = resolveBackends({ protocol, route }, objects).find((each) => each.failure)?.failure;
  const own = (route.spec.parentRefs ?? []).flatMap((parentRef): RouteParentStatus | [] => {
    const gateway = ownGateway(gatewayKeyOf(route, parentRef) ?? '');
    if (!gateway) return [];
    const outcome = attach({ gateway, protocol, route }, parentRef, objects);
    const verdicts = {
      Accepted: Array.isArray(outcome) ? routeAcceptanceOf({ gateway, protocol, route }, outcome, objects) : outcome,
      ResolvedRefs: failure ?? yes('ResolvedRefs', 'every backend can be reached'),
    };
    const last = before.find((each) => each.controllerName === GATEWAY_CONTROLLER && same(each.parentRef, parentRef));
    return { parentRef, controllerName: GATEWAY_CONTROLLER, conditions: stamped(last?.conditions, verdicts, route) };
  });
  // An entry keeps its place, or two controllers would reorder them for ever.
  const isFor = (a: RouteParentStatus) => (b: RouteParentStatus) =>
    a.controllerName === b.controllerName && same(a.parentRef, b.parentRef);
  const kept = before.flatMap((each) =>
    each.controllerName === GATEWAY_CONTROLLER ? (own.find(isFor(each)) ?? []) : each,
  );
  return [...kept, ...own.filter((each) => !before.some(isFor(each)))];
}
