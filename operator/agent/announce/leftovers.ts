import { type Address, FAMILIES, toHex } from '../../api/values/address.ts';
import type { Guard } from '../dataplane/guard.ts';
import type { Placed } from '../linux/addresses.ts';

/**
 * An address that an earlier agent may have left. A static agent's addresses look the same, so it counts as this
 * agent's only if the earlier guard or the desired state names it.
 */
export type Leftover = Placed & { wasGuarded: boolean };

/** Finds out, for each address with Berth's flags, whether an earlier agent's guard covers it. */
export async function findLeftovers(marked: Placed[], guard: Guard): Promise<Leftover[]> {
  const guarded = new Set<string>();
  for (const family of FAMILIES) for (const hex of await guard.readEarlier(family)) guarded.add(hex);
  const wasGuarded = (address: Address): boolean => guarded.has(toHex(address));
  return marked.map(({ address, link, prefixLength }) => ({
    address,
    link,
    prefixLength,
    wasGuarded: wasGuarded(address),
  }));
}
