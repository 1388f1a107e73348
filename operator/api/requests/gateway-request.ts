/** Translates a Gateway into the spec of its claim. Its `spec.infrastructure` takes the annotations of a Service. */
import type { ClaimSpec, Listener } from '../claim.ts';
import { type Gateway, type GatewayListener, ROUTE_PROTOCOLS, type RouteProtocol } from '../gateway.ts';
import { LIMITS } from '../limits.ts';
import { IP_FAMILIES_ANNOTATION, ServiceAnnotation } from '../names.ts';
import { FAMILIES } from '../values/address.ts';
import { parseChoice, parseList, quote } from '../values/text.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import type { Problems } from './problems.ts';
import { readService } from './service-request.ts';

/** The annotations that a Gateway may not have, because they need HAProxy or a single Service's selector. */
const SERVICE_ONLY_ANNOTATIONS = [
  'hostname',
  'stickinessMethod',
  'stickinessParams',
  'proxyProtocol',
  'egress',
  'egressTo',
] as const;

export const protocolOf = ({ protocol }: GatewayListener): RouteProtocol | undefined =>
  ROUTE_PROTOCOLS.find((each) => each === protocol);

export const isConflicted = (listener: GatewayListener, { spec }: Gateway): boolean =>
  !!protocolOf(listener) &&
  spec.listeners.some(
    (other) => other !== listener && other.port === listener.port && other.protocol === listener.protocol,
  );

/** The listeners that Berth can serve. */
export const servedListenersOf = (gateway: Gateway): Listener[] =>
  gateway.spec.listeners.flatMap((listener) => {
    const protocol = protocolOf(listener);
    return protocol && !isConflicted(listener, gateway) ? { name: listener.name, protocol, port: listener.port } : [];
  });

/** Why a Gateway is not accepted, regardless of its listeners. The reasons are the Gateway API's. */
export interface GatewayRefusal {
  reason: 'UnsupportedAddress' | 'InvalidParameters';
  message: string;
}

export interface GatewayRequest {
  spec: ClaimSpec;
  problems: Problems;
  refusal?: GatewayRefusal;
}

/** `classError` is why the Gateway's class is not accepted. */
export function readGateway(gateway: Gateway, classError?: string): GatewayRequest {
  const {
    metadata,
    spec: { addresses = [], infrastructure = {} },
  } = gateway;
  const { [IP_FAMILIES_ANNOTATION]: familyList, ...annotations } = infrastructure.annotations ?? {};
  const { spec, problems } = readService({ metadata: { ...metadata, annotations }, spec: {} });
  const { errors } = problems;
  const ipFamilies = parseList(familyList).flatMap((text) => {
    const family = parseChoice(text, FAMILIES);
    if (!family) errors.push(`${IP_FAMILIES_ANNOTATION}: ${quote(text)} is neither IPv4 nor IPv6`);
    return family ?? [];
  });
  for (const key of SERVICE_ONLY_ANNOTATIONS.map((name) => ServiceAnnotation[name]))
    if (annotations[key] !== undefined) errors.push(`${key} is for Services, and not for Gateways; remove it`);
  // Ignoring a restriction in `metadata.annotations` would leave the Gateway open, so that is an error.
  for (const key of [...Object.values(ServiceAnnotation), IP_FAMILIES_ANNOTATION])
    if (metadata.annotations?.[key] !== undefined) errors.push(`${key} belongs in spec.infrastructure.annotations`);
  if (infrastructure.parametersRef) errors.push('Berth takes no parametersRef; use spec.infrastructure.annotations');
  if (classError) errors.push(classError);

  const type = addresses.find((each) => (each.type ?? 'IPAddress') !== 'IPAddress')?.type;
  if (type) errors.unshift(`spec.addresses: the type ${quote(type)} is not supported; use IPAddress`);
  const refusal: GatewayRefusal | undefined = errors[0]
    ? { reason: type ? 'UnsupportedAddress' : 'InvalidParameters', message: errors[0] }
    : undefined;
  const wanted = problems.texts(
    'spec.addresses',
    addresses.flatMap(({ value }) => value || []),
    LIMITS.addresses,
  );
  const own: ClaimSpec = {
    addresses: wanted ?? spec.addresses,
    ipFamilies: orAbsent([...new Set(ipFamilies)]),
    listeners: orAbsent(servedListenersOf(gateway)),
    backend: { gateway: metadata.name },
    hostname: undefined,
    stickiness: undefined,
    proxyProtocol: undefined,
    egress: undefined,
  };
  return { spec: { ...spec, ...own }, problems, refusal };
}
