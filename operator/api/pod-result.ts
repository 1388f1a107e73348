/** What Berth writes back to a pod. */
import { parseAddress } from './address.ts';
import { type ClaimStatus, type Socket, socketsOf } from './claim.ts';
import type { Pod } from './kubernetes.ts';
import { Game, PodAnnotation } from './names.ts';

export type NetworkState = 'Ready' | 'NotReady' | 'Waiting';

/** One entry of the annotation `berth.dev/endpoints`. */
export interface Endpoint extends Socket {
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

export const endpointsOf = (status: ClaimStatus): Endpoint[] =>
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

function parsed(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}

/** The endpoints on a pod. Its owner can write anything there. */
export function publishedEndpoints({ metadata }: Pod): Endpoint[] {
  const value = parsed(metadata.annotations?.[PodAnnotation.endpoints]);
  const isEndpoint = (entry: Partial<Endpoint> | null): boolean =>
    typeof entry?.address === 'string' && Number.isInteger(entry.port) && Number.isInteger(entry.targetPort);
  return Array.isArray(value) ? (value as Endpoint[]).filter(isEndpoint) : [];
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
