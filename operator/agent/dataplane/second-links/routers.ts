/** Infers a link's router from the source MACs of its clients' packets. */
import { type Address, contains, LINK_LOCAL } from '../../../api/values/address.ts';
import type { Neighbour } from '../../linux/neighbours.ts';
import type { SecondLink } from '../../derived/second-links.ts';

/**
 * A router is in the kernel's neighbour table once it has asked for a VIP. A host that sends from another of its
 * addresses looks like a router too, so the candidate nearest to either end of the subnet wins, where routers usually
 * are.
 */
export function likeliestRouter(
  { index, subnets }: SecondLink,
  macs: string[],
  neighbours: Required<Neighbour>[],
): Address | undefined {
  const ranked = neighbours.flatMap(({ link, mac, address }) => {
    const subnet = [...subnets, LINK_LOCAL].find((each) => contains(each, address));
    if (link !== index || !macs.includes(mac) || !subnet) return [];
    const [below, above] = [address.value - subnet.first, subnet.last - address.value];
    return { address, distance: below < above ? below : above };
  });
  return ranked.sort((a, b) => Number(a.distance - b.distance) || Number(a.address.value - b.address.value))[0]
    ?.address;
}
