/** Which of a node's own addresses heartbeats come from and go to. Watcher and watched node both decide by this. */
import type { Link } from '../../api/agent-report.ts';
import { type Address, parseAddresses } from '../../api/values/address.ts';
import { hopOf, TUNNEL, type TunnelEnd } from '../../core/forwarding/tunnel.ts';
import type { AddressByFamily } from '../../core/l2/types.ts';
import type { AddressOnLink } from '../dataplane/guard.ts';
import type { HostLink } from '../linux/inventory.ts';
import type { LocalNetwork } from './network.ts';

/** Picks the first address of each family. */
export const byFamily = (addresses: Address[]): AddressByFamily =>
  Object.fromEntries(addresses.toReversed().map((address) => [address.family, address]));

/** A link's addresses, with the longest prefixes last, as such an address may be a floating one. */
export const ownAddressesOn = ({ addresses }: Link): Address[] =>
  addresses.toSorted((a, b) => (a.prefixLength ?? 0) - (b.prefixLength ?? 0)).map(({ address }) => address);

/** The addresses for which a node answers heartbeats that come out of the tunnel. */
export const tunnelTargetsOf = ({ addresses, inner }: TunnelEnd): Address[] =>
  addresses.map((address) => (address.family === 'IPv4' ? inner : address));

/**
 * The source addresses of a link's heartbeats. A link with no address of a family borrows the node's InternalIP, and
 * the answers then come back on the InternalIP's link.
 */
export function sourcesOn(link: HostLink, { self, tunnel }: LocalNetwork): AddressByFamily {
  if (link.index === TUNNEL.index) return byFamily(tunnel?.own.addresses.map(hopOf) ?? []);
  return byFamily([...ownAddressesOn(link), ...parseAddresses(self.addresses)]);
}

/**
 * The node's own addresses for which it answers heartbeats. That requires IP forwarding, except for a static agent,
 * which has no pods to forward to.
 */
export function ownPlacesOf({ usedLinks, self, tunnel }: LocalNetwork, isStatic = false): AddressOnLink[] {
  return usedLinks.flatMap((link) => {
    const own = [...ownAddressesOn(link), ...parseAddresses(self.addresses)];
    const addresses = link.index === TUNNEL.index ? (tunnel ? tunnelTargetsOf(tunnel.own) : []) : own;
    return addresses.flatMap((address) =>
      isStatic || link.forwards.includes(address.family) ? { address, link: link.index } : [],
    );
  });
}
