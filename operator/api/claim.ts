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

/** The clients that a claim drops, and how many connections it allows each of the others. */
export type ClientRules = Pick<ClaimSpec, 'deniedRanges' | 'connectionLimit' | 'connectionRate'>;

export const clientRulesOf = ({ deniedRanges, connectionLimit, connectionRate }: ClientRules): ClientRules => ({
  deniedRanges,
  connectionLimit,
  connectionRate,
});

/** The backends of a Service or of one route, and how connections are spread over them. */
export interface Spread extends Pick<ClaimStatus, 'backends' | 'portSets'> {
  /** The addresses of the backends that the Service's topology hints give this node, if any apply. */
  hinted?: string[];
  table?: SlotTable;
  /** The table's nodes that have no endpoint, each with the address that packets are handed to. */
  formerNodes?: { node: string; via: string }[];
  /** The part of a route's new connections that is for backends with no pod, from 0 to 1. */
  refusedShare?: number;
}

/** What a node needs of a claim to make its rules. */
export type ClaimRules = Pick<ClaimStatus, 'listeners' | 'sourceRanges' | 'forwarding'> &
  Spread &
  Pick<ClaimStatus, 'policy' | 'previousPolicy'> &
  ClientRules & {
    egress?: Pick<EgressStatus, 'routed'>;
    addresses?: { address: string }[];
    /** The backends are a Service's endpoints. */
    isService?: boolean;
    /** The name of the set that the claim's pod belongs to. */
    set?: string;
    /** For a Gateway. The claim's own `backends` and `formerNodes` then only sum these up. */
    routes?: (Spread & { listeners: string[] })[];
  };

export interface LoadBalancerClaim extends Resource {
  spec: ClaimSpec;
  status?: ClaimStatus;
}

/** The settings that act on a claim's address and traffic, and that the rest of its status does not show as written. */
export const settingsOf = (spec: Partial<ClaimSpec>): Partial<ClaimSpec> => {
  const { backend, nodeName, shareWith, forwarding, egress, hostname, stickiness, proxyProtocol, healthCheck } = spec;
  return { backend, nodeName, shareWith, forwarding, egress, hostname, stickiness, proxyProtocol, healthCheck };
};

/** A spec, with the settings that the controller last accepted in place of those that it asks for. */
export const acceptedSpec = (spec: ClaimSpec, accepted: object | undefined): ClaimSpec =>
  accepted ? { ...spec, ...settingsOf(accepted) } : spec;

/** The keys of the Services whose endpoints are a claim's backends. */
export function backendServicesOf(namespace: string, { backend }: ClaimSpec, routes: ResolvedRoute[] = []): string[] {
  if (backend?.service) return [`${namespace}/${backend.service}`];
  return [...new Set(routes.flatMap(({ services }) => services.flatMap(({ key }) => key ?? [])))];
}

export const wantsDhcp = ({ addresses }: ClaimSpec): boolean => !!addresses?.includes(DHCP_ADDRESS);

const SOURCES = ['service', 'pod', 'gateway'] as const;
export type Source = (typeof SOURCES)[number];

/** What a claim was generated from, or nothing for one written by hand. A copied label alone does not count. */
export function sourceOf({ metadata }: Resource): Source | undefined {
  return metadata.ownerReferences?.length
    ? SOURCES.find((source) => source === metadata.labels?.[Label.source])
    : undefined;
}

/** A generated claim that came back from a backup, without its owner and its status. It waits for its origin. */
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

/** Every single port and protocol of a listener. */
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
