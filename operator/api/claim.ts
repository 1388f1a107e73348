import type * as z from 'zod';
import type { SlotTable } from './entry.ts';
import type { Resource } from './kubernetes.ts';
import { DHCP_ADDRESS, gatewayClaimName, Label, podClaimName } from './names.ts';
import type { claimSpecSchema, claimStatusSchema } from './schema/claim.ts';

export type ClaimSpec = z.infer<typeof claimSpecSchema>;
export type ClaimStatus = z.infer<typeof claimStatusSchema>;
export type Listener = NonNullable<ClaimSpec['listeners']>[number];
export type ActiveListener = NonNullable<ClaimStatus['listeners']>[number];
export type GrantStatus = NonNullable<ClaimStatus['addresses']>[number];
export type Backend = NonNullable<ClaimStatus['backends']>[number];
export type ResolvedRoute = NonNullable<ClaimStatus['routes']>[number];
export type Forwarding = NonNullable<ClaimStatus['forwarding']>;
export type ForwardingRequest = NonNullable<ClaimSpec['forwarding']>;
export type EgressStatus = NonNullable<ClaimStatus['egress']>;
export type Policy = NonNullable<ClaimStatus['policy']>;
export type NodeBackend = NonNullable<NonNullable<ClaimSpec['backend']>['nodes']>;
export type Protocol = Listener['protocol'];

/** A claim's deny list, and its connection limits for each client. */
export type ClientRules = Pick<ClaimSpec, 'deniedRanges' | 'connectionLimit' | 'connectionRate'>;

export const clientRulesOf = ({ deniedRanges, connectionLimit, connectionRate }: ClientRules): ClientRules => ({
  deniedRanges,
  connectionLimit,
  connectionRate,
});

/** The backends of a Service or of one route, and how connections are spread over them. */
export interface BackendSet extends Pick<ClaimStatus, 'backends' | 'portSets'> {
  /** The addresses of the backends that the Service's topology hints give this node, if any apply. */
  hinted?: string[];
  table?: SlotTable;
  /** The slot table's nodes that have no endpoint left, each with the address that packets are handed to. */
  formerNodes?: { node: string; via: string }[];
  /** The slot table's new owners whose ready pods are not among the backends yet. */
  awaitedOwners?: string[];
  /** The share of a route's new connections, from 0 to 1, that is refused because its backends have no pod. */
  refusedShare?: number;
}

/** The parts of a claim that an agent builds its rules from. */
export type ClaimRules = Pick<ClaimStatus, 'listeners' | 'sourceRanges' | 'forwarding'> &
  BackendSet &
  Pick<ClaimStatus, 'policy' | 'previousPolicy'> &
  ClientRules & {
    egress?: Pick<EgressStatus, 'routed'>;
    addresses?: { address: string }[];
    /** The backends are a Service's endpoints. */
    isService?: boolean;
    /** The name of the set, such as a GameServerSet, that the claim's pod belongs to. */
    set?: string;
    /** A Gateway's routes. The claim's own `backends` and `formerNodes` are then the union of the routes'. */
    routes?: (BackendSet & { listeners: string[] })[];
  };

export interface LoadBalancerClaim extends Resource {
  spec: ClaimSpec;
  status?: ClaimStatus;
}

/** Picks the spec fields that are stored as `accepted`: they affect traffic, and no other status field repeats them. */
export const settingsOf = (spec: Partial<ClaimSpec>): Partial<ClaimSpec> => {
  const { backend, nodeName, shareWith, forwarding, egress, hostname, stickiness, proxyProtocol, healthCheck } = spec;
  return { backend, nodeName, shareWith, forwarding, egress, hostname, stickiness, proxyProtocol, healthCheck };
};

/** Returns the spec with its settings replaced by those that the controller last accepted. */
export const acceptedSpec = (spec: ClaimSpec, accepted: object | undefined): ClaimSpec =>
  accepted ? { ...spec, ...settingsOf(accepted) } : spec;

/** The keys of the Services whose endpoints are a claim's backends. */
export function backendServicesOf(namespace: string, { backend }: ClaimSpec, routes: ResolvedRoute[] = []): string[] {
  if (backend?.service) return [`${namespace}/${backend.service}`];
  return [...new Set(routes.flatMap(({ services }) => services.flatMap(({ key }) => key ?? [])))];
}

export const wantsDhcp = ({ addresses }: ClaimSpec): boolean => !!addresses?.includes(DHCP_ADDRESS);

const SOURCES = ['service', 'pod', 'gateway'] as const;
export type OriginKind = (typeof SOURCES)[number];

/**
 * The kind of object that a claim was generated from, or undefined if it is hand-written. The source label counts only
 * with an ownerReference, as a label can be copied.
 */
export function sourceOf({ metadata }: Resource): OriginKind | undefined {
  return metadata.ownerReferences?.length
    ? SOURCES.find((source) => source === metadata.labels?.[Label.source])
    : undefined;
}

/**
 * Whether a generated claim was restored from a backup, and so lacks its ownerReference and status. Such a claim waits
 * for its Service, pod or Gateway.
 */
export function isRestored({ metadata, spec, status }: LoadBalancerClaim): boolean {
  const names: Record<string, string | undefined> = {
    service: spec.backend?.service,
    pod: spec.backend?.pod && podClaimName(spec.backend.pod),
    gateway: spec.backend?.gateway && gatewayClaimName(spec.backend.gateway),
  };
  return !status && !metadata.ownerReferences && names[metadata.labels?.[Label.source] ?? ''] === metadata.name;
}

export const wireProtocols = (protocol: Protocol): Exclude<Protocol, 'TCPUDP'>[] =>
  protocol === 'TCPUDP' ? ['TCP', 'UDP'] : [protocol];

export interface Socket {
  protocol: Exclude<Protocol, 'TCPUDP'>;
  port: number;
  targetPort: number;
}

/** Expands a listener into one socket for each port and protocol. */
export function socketsOf({ protocol, port, targetPort = port, count = 1 }: ActiveListener): Socket[] {
  return Array.from({ length: count }, (_, offset) =>
    wireProtocols(protocol).map((wire) => ({ protocol: wire, port: port + offset, targetPort: targetPort + offset })),
  ).flat();
}

export const portCount = (listeners: readonly { count?: number }[] = []): number =>
  listeners.reduce((sum, { count = 1 }) => sum + count, 0);

export const formatListener = ({ port, count = 1, protocol }: ActiveListener): string =>
  `${port}${count > 1 ? `-${port + count - 1}` : ''}/${protocol}`;

/** The listeners of a claim that go through HAProxy. */
export const proxiedListeners = (mode: Forwarding['mode'] | undefined, all: ActiveListener[] = []): ActiveListener[] =>
  mode === 'Proxy' ? all.filter(({ protocol }) => protocol.includes('TCP')) : [];
