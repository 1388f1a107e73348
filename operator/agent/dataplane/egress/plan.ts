/** Turns what the desired state says of egress into typed values for this node. */
import type { Link } from '../../../api/agent-report.ts';
import type { Socket } from '../../../api/claim.ts';
import { type Address, type Family, parseAddress, type Range } from '../../../api/values/address.ts';
import { rangesIn } from '../../../core/forwarding/source-ranges.ts';
import { hopTo } from '../../../core/forwarding/tunnel.ts';
import type { PodInterface } from '../../linux/sandboxes.ts';
import type { SelectedPod, Vip } from '../../state/desired-state.ts';

/** Link-local, multicast and broadcast addresses are never outside. */
const UNROUTED = ['169.254.0.0/16', '224.0.0.0/3', 'fe80::/10', 'ff00::/8'];

/** How the outbound traffic from one address of a selected pod leaves the cluster. */
export interface PodEgress {
  pod: PodInterface;
  /** The destinations that egress applies to. Absent means all outside the cluster. */
  to?: Range[];
  inside: Range[];
  /** The source address for SNAT. Absent while the pod has no guarded VIP. */
  vip?: Address;
  /** The first of the node's source ports, if it has any. */
  firstPort?: number;
  /** A packet from a socket's `targetPort` is SNATed to the VIP and that socket's `port`. */
  sockets: Socket[];
  /** The destinations that `sockets` applies to. Absent means all. */
  admits?: Range[];
  /** The number of the VIP's link, if that is a second link. */
  linkNumber?: number;
  /** The claim has no address of this family, so connections are rejected, as waiting would not help. */
  isRejected: boolean;
}

export interface RemoteSlice {
  via: Address;
  firstPort: number;
}

/** Which node has which source ports of a VIP. */
export interface Slices {
  /** The first port of this node. */
  own?: number;
  others: RemoteSlice[];
  inside?: string[];
}

export const insideIn = (family: Family, texts: string[]): Range[] => rangesIn(family, [...texts, ...UNROUTED]);

export type Way = Pick<PodEgress, 'vip' | 'firstPort' | 'linkNumber'>;

/** Returns undefined if the pod's destinations are all of the other family. */
export function departureOf(
  { to, from, families }: SelectedPod,
  pod: PodInterface,
  inside: Range[],
  wayBy: (vip: string) => Way | undefined,
): PodEgress | undefined {
  const { family } = pod.address;
  const source = from.find(({ address }) => parseAddress(address)?.family === family);
  const [way, ranges] = [source && wayBy(source.address), to && rangesIn(family, to)];
  if (ranges?.length === 0) return undefined;
  const admits = source?.admits && rangesIn(family, source.admits);
  const sockets = (way && admits?.length !== 0 && source?.sockets) || [];
  return { pod, to: ranges, inside, ...way, sockets, admits, isRejected: !!families && !families.includes(family) };
}

export function slicesOf({ address, egress = [], routing, inside }: Vip, self: string, links: Link[]): Slices {
  const others = egress.flatMap(({ node, via: text, firstPort }) => {
    const via = parseAddress(text);
    return node !== self && via?.family === address.family ? { via: routing ? hopTo(via, links) : via, firstPort } : [];
  });
  return { own: egress.find(({ node }) => node === self)?.firstPort, others, inside };
}
