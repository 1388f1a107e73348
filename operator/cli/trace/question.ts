import { type LoadBalancerClaim, socketsOf } from '../../api/claim.ts';
import { keyOf } from '../../api/kubernetes.ts';
import type { TraceQuestion } from '../../api/traffic.ts';
import { type Address, parseAddresses } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';

export interface TraceFlags {
  from: { address: Address; port?: number };
  port?: { port: number; protocol?: string };
}

/**
 * Builds the trace request for the agents. The default port is the claim's first TCP port, or else its first port. An
 * undeclared port is accepted too, so that the trace shows where it is dropped.
 */
export function questionOf({ metadata, status }: LoadBalancerClaim, { from, port: asked }: TraceFlags): TraceQuestion {
  const vips = parseAddresses(status?.addresses?.map(({ address }) => address) ?? []);
  const vip = vips.find(({ family }) => family === from.address.family);
  if (!vip)
    throw new Error(
      `${keyOf(metadata)} has no ${from.address.family} address, but only ${someOf(vips.map(({ text }) => text))}`,
    );
  const sockets = (status?.listeners ?? []).flatMap(socketsOf);
  const fitting = sockets.filter(
    ({ port, protocol }) => port === (asked?.port ?? port) && protocol === (asked?.protocol ?? protocol),
  );
  const socket = fitting.find(({ protocol }) => protocol === 'TCP') ?? fitting[0];
  const [port, protocol] = [socket?.port ?? asked?.port, socket?.protocol ?? asked?.protocol ?? 'TCP'];
  if (!port) throw new Error(`${keyOf(metadata)} has no port`);
  return {
    vip: vip.text,
    protocol: protocol as TraceQuestion['protocol'],
    port,
    client: from.address.text,
    clientPort: from.port,
  };
}
