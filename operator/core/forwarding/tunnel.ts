/** The names and addresses of the tunnel between nodes that share no subnet. Every node derives the same. */
import { createHash } from 'node:crypto';
import type { Link } from '../../api/agent-report.ts';
import { type Address, addressOf, parseRange, type Range } from '../../api/values/address.ts';
import { isNear } from '../placement/links.ts';

export const TUNNEL = {
  name: 'berth-vxlan',
  /** Far above the indexes that the kernel assigns, so that rules can name the interface before it exists. */
  index: 2_000_009_642,
  /** Not VXLAN's usual ports, which CNIs use. */
  port: 9642,
  vni: 9642,
} as const;

/** With this MSS, a full TCP segment and the tunnel's headers fit into 1,500 bytes. */
export const TUNNEL_MSS = { IPv4: 1390, IPv6: 1370 } as const;

const HOPS = { IPv4: parseRange('240.0.0.0/4')!, IPv6: parseRange('fd62:6572::/32')! };
export const HOP_RANGES: Range[] = Object.values(HOPS);

/** The next hop that leads into the tunnel, towards the node with this address. It is in no client's packet. */
export function hopOf({ family, value }: Pick<Address, 'family' | 'value'>): Address {
  const { first, last } = HOPS[family];
  return addressOf(family, first | (value & (last - first)));
}

/** A node beyond the subnets of these links is reached through the tunnel. */
export const hopTo = (node: Address, links: readonly Link[]): Address => (isNear(links, node) ? node : hopOf(node));

/** One node's end of the tunnel. */
export interface TunnelEnd {
  name: string;
  /** The node's InternalIPs. */
  addresses: Address[];
  mac: string;
  /** The address on the tunnel interface. The kernel answers heartbeats for it while the agent renews it. */
  inner: Address;
}

export function tunnelEndOf(name: string, addresses: Address[]): TunnelEnd {
  const hash = createHash('sha256').update(name).digest();
  const ipv4 = addresses.find(({ family }) => family === 'IPv4');
  return {
    name,
    addresses,
    mac: `02${hash.toString('hex', 0, 5).replace(/../g, ':$&')}`,
    inner: hopOf(ipv4 ?? { family: 'IPv4', value: BigInt(hash.readUInt32BE(8)) }),
  };
}

/** The address that a node's tunnel packets come from and go to. */
export const outerAddressOf = (addresses: Address[]): Address | undefined =>
  addresses.find(({ family }) => family === 'IPv4') ?? addresses[0];
