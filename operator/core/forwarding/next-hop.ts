/** Whether a packet for a VIP can be handed unchanged to a node, for pods and Services alike. */
import type { Address } from '../../api/values/address.ts';
import type { Candidate } from '../placement/eligibility.ts';
import { chooseLink } from '../placement/links.ts';
import type { Pool } from '../pools/pool.ts';

export interface DirectVip {
  address: Address;
  pool?: Pool;
  offSubnet?: boolean;
}

export const whyOffSegment = ({ address, offSubnet }: DirectVip): string | undefined =>
  offSubnet ? `${address.text} is on no node's subnet, so the nodes may not share a segment` : undefined;

/** The node's address on the VIP's link, or why there is none. `insists` overlooks what may keep replies from leaving. */
export function nextHop(vip: DirectVip, node: Candidate, insists = false): Address | string {
  const { address, pool, offSubnet } = vip;
  const link = chooseLink(node.links, address, { interface: pool?.spec.interface, offSubnet });
  const own = link?.addresses.find((each) => each.address.family === address.family);
  if (!link || !own) return `node ${node.name} is not on the segment of ${address.text}`;
  if (node.kernel?.guard?.[address.family]) return `node ${node.name} cannot install Berth's ${address.family} rules`;
  if (insists) return own.address;
  return whyOffSegment(vip) ?? (link.noDirect ? `node ${node.name} ${link.noDirect}` : own.address);
}
