import { type Address, contains, hostLength, type Prefixed, subnetOf } from '../../api/values/address.ts';
import type { Link } from '../../api/agent-report.ts';

/** The settings that choose an address's interface on a node. */
export interface LinkAttachment {
  interface?: string;
  offSubnet?: boolean;
}

/** The link's own address on the subnet that holds the given address. */
const ownAddressNear = (link: Link, address: Address): Prefixed | undefined =>
  link.addresses.find((own) => own.prefixLength !== hostLength(own.address.family) && contains(subnetOf(own), address));

/** Whether an address is on a subnet of one of these interfaces. */
export const isNear = (links: readonly Link[], address: Address): boolean =>
  links.some((link) => ownAddressNear(link, address));

/** The interface for an address. The controller and the agents both use this function, so they agree. */
export function chooseLink<T extends Link>(
  links: readonly T[],
  address: Address,
  attachment: LinkAttachment,
): T | undefined {
  const fitting = links.filter((link) => {
    if (attachment.interface) return link.name === attachment.interface;
    if (attachment.offSubnet) return link.gateways.some(({ family }) => family === address.family);
    return ownAddressNear(link, address);
  });
  return fitting.find(({ carrier }) => carrier) ?? fitting[0];
}

/** The addresses of another node's interface that are on a subnet of one of ours. */
export const addressesNear = (ours: Link, theirs: Link): Address[] =>
  theirs.addresses.flatMap(({ address }) => (ownAddressNear(ours, address) ? address : []));

/** The interface of another node that is on the same segment as one of ours. */
export const facingLink = (ours: Link, theirs: readonly Link[]): Link | undefined =>
  theirs.find((link) => addressesNear(ours, link).length > 0) ?? theirs.find(({ name }) => name === ours.name);
