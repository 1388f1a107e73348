/** Whether a packet for a VIP can be handed unchanged to a node, for pods and Services alike. */
import { type Announce, isRouted } from '../../api/bgp.ts';
import type { Address } from '../../api/values/address.ts';
import { outerAddressOf } from './tunnel.ts';
import type { Candidate } from '../placement/candidate.ts';
import { chooseLink, isNear } from '../placement/links.ts';
import type { Pool } from '../pools/pool.ts';

export interface DirectVip {
  address: Address;
  pool?: Pool;
  interface?: string;
  offSubnet?: boolean;
  announce?: Announce;
}

/** What the controller and the agents both know of a node. */
export type HopNode = Pick<Candidate, 'name' | 'links' | 'internal' | 'kernel'>;

/** Why the tunnel cannot connect the nodes. Nodes that share a subnet need none, and never report a lack of it. */
function whyNoTunnel(nodes: readonly Candidate[]): string | undefined {
  const lacking = nodes.find(({ kernel }) => kernel?.tunnel);
  if (lacking) return `node ${lacking.name} has no tunnel to the other subnets (${lacking.kernel?.tunnel})`;
  const ends = nodes.flatMap((node) => outerAddressOf(node.internal ?? []) ?? []);
  const isMixed = ends.some(({ family }) => family !== ends[0]?.family);
  const reachesAll = ({ links, internal = [] }: Candidate, others: Address[]): boolean =>
    others.every((other) => isNear(links, other) || !internal.some(({ family }) => family === other.family));
  const all = isMixed ? nodes.flatMap(({ internal = [] }) => internal) : [];
  return nodes.every((node) => node.links.length === 0 || reachesAll(node, all))
    ? undefined
    : 'the nodes share no subnet, and only some have an IPv4 address for a tunnel';
}

/** Why the network would drop a client's packet on its way between nodes, or a reply from the VIP. */
export function whyFiltered(vip: DirectVip, nodes: readonly Candidate[]): string | undefined {
  for (const { name, kernel, links } of nodes) {
    const isUsed = (link: string): boolean => isRouted(vip) || chooseLink(links, vip.address, vip)?.name === link;
    const link = kernel?.filteredLinks?.find(isUsed);
    if (link) return `the network drops frames with a foreign source address from ${link} of node ${name}`;
  }
  return undefined;
}

/** Why packets may not get from one node to another: there is no tunnel, or no shared segment. */
export function whyApart(vip: DirectVip, nodes: readonly Candidate[]): string | undefined {
  if (isRouted(vip)) return whyNoTunnel(nodes);
  return whyOffSegment(vip);
}

const whyOffSegment = ({ address, offSubnet }: DirectVip): string | undefined =>
  offSubnet ? `${address.text} is on no node's subnet, so the nodes may not share a segment` : undefined;

/**
 * The node's address that packets are handed to, or why there is none. `insists` skips the checks for what may only
 * block replies: an address on no node's subnet, and a link's `noDirect`.
 */
export function nextHop(vip: DirectVip, node: HopNode, insists = false): Address | string {
  const { address } = vip;
  const { family } = address;
  const internal = isRouted(vip) ? node.internal?.find((each) => each.family === family) : undefined;
  if (isRouted(vip) && !internal) return `node ${node.name} has no ${family} InternalIP`;
  const link = internal
    ? node.links.find(({ addresses }) => addresses.some((own) => own.address.text === internal.text))
    : chooseLink(node.links, address, vip);
  const own = internal ?? link?.addresses.find((each) => each.address.family === family)?.address;
  if (!own) return `node ${node.name} is not on the segment of ${address.text}`;
  if (node.kernel?.guard?.[family]) return `node ${node.name} cannot install Berth's ${family} rules`;
  if (insists) return own;
  return (internal ? undefined : whyOffSegment(vip)) ?? (link?.noDirect ? `node ${node.name} ${link.noDirect}` : own);
}
