/** What Berth writes back to a pod. */
import { type Address, parseAddress, parseAddresses } from '../values/address.ts';
import { type ClaimStatus, type Socket, socketsOf } from '../claim.ts';
import type { Pod, PodCondition } from '../kubernetes.ts';
import { ALLOCATED_CONDITION, Game, PodAnnotation } from '../names.ts';
import { parseList } from '../values/text.ts';

export type NetworkState = 'Ready' | 'NotReady' | 'Waiting';

/** One entry of the annotation `berth.dev/endpoints`. */
export interface PublishedEndpoint extends Socket {
  address: string;
}

interface GameAddress {
  ip: string;
  endPoint?: string;
  ports: { name: string; protocol: string; port: number }[];
}

/** kruise-game's `network-status`. */
export interface NetworkStatus {
  currentNetworkState: NetworkState;
  internalAddresses?: GameAddress[];
  externalAddresses?: GameAddress[];
}

const publishedSockets = ({ listeners = [] }: ClaimStatus): Socket[] =>
  listeners.filter(({ unconfirmed }) => !unconfirmed).flatMap(socketsOf);

export const endpointsOf = (status: ClaimStatus): PublishedEndpoint[] =>
  (status.addresses ?? []).flatMap(({ address, publishAs = address }) =>
    publishedSockets(status).map((socket) => ({ address: publishAs, ...socket })),
  );

export function networkStatusOf(status: ClaimStatus, currentNetworkState: NetworkState): NetworkStatus {
  const sockets = publishedSockets(status);
  const pairs = (status.addresses ?? []).flatMap(({ address, publishAs = address }) => {
    const backend = status.backends?.find((each) => each.address.includes(':') === address.includes(':'));
    return backend && sockets.length > 0 ? { inside: backend.address, outside: publishAs } : [];
  });
  if (pairs.length === 0) return { currentNetworkState };
  const ports = (side: 'port' | 'targetPort'): GameAddress['ports'] =>
    sockets.map((socket) => ({ name: String(socket.targetPort), protocol: socket.protocol, port: socket[side] }));
  return {
    currentNetworkState,
    internalAddresses: pairs.map(({ inside }) => ({ ip: inside, ports: ports('targetPort') })),
    externalAddresses: pairs.map(({ outside }) => ({
      ...(parseAddress(outside) ? { ip: outside } : { ip: '', endPoint: outside }),
      ports: ports('port'),
    })),
  };
}

/** An upper bound on the size of Berth's annotations for these VIPs and listeners, whatever the pod's IPs are. */
export function annotationBytes({ addresses, listeners }: ClaimStatus, isGameServer: boolean): number {
  const status = {
    addresses,
    listeners: listeners?.map((listener) => ({ ...listener, unconfirmed: undefined })),
    backends: ['255.255.255.255', 'ffff:'.repeat(8)].map((address) => ({ address })),
  };
  const values = [endpointsOf(status), ...(isGameServer ? [networkStatusOf(status, 'NotReady')] : [])];
  return values.reduce((sum, value) => sum + JSON.stringify(value).length, 0);
}

/** The condition in which the controller records a pod's addresses. */
export const allocatedCondition = ({ status }: Pod): PodCondition | undefined =>
  status?.conditions?.find(({ type }) => type === ALLOCATED_CONDITION);

/**
 * The VIPs in the pod's Allocated condition. They can be trusted: a pod is created without a status, and its owner
 * cannot write one.
 */
export const recordedAddresses = (pod: Pod): Address[] =>
  parseAddresses(parseList(allocatedCondition(pod)?.message).slice(0, 2));

function parsed(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}

/** Parses the pod's endpoints annotation. It is untrusted, as the pod's owner can write anything there. */
export function publishedEndpoints({ metadata }: Pod): PublishedEndpoint[] {
  const value = parsed(metadata.annotations?.[PodAnnotation.endpoints]);
  const isEndpoint = (entry: Partial<PublishedEndpoint> | null): boolean =>
    typeof entry?.address === 'string' && Number.isInteger(entry.port) && Number.isInteger(entry.targetPort);
  return Array.isArray(value) ? (value as PublishedEndpoint[]).filter(isEndpoint) : [];
}

/** The fields of a pod's `network-status` that Berth owns. */
export function publishedNetworkStatus({ metadata }: Pod): NetworkStatus | undefined {
  const value = parsed(metadata.annotations?.[Game.networkStatus]) as NetworkStatus | null | undefined;
  if (!value) return undefined;
  const { currentNetworkState, internalAddresses, externalAddresses } = value;
  return {
    currentNetworkState,
    internalAddresses: internalAddresses ?? undefined,
    externalAddresses: externalAddresses ?? undefined,
  };
}
