/** Warnings about likely mistakes in a pool that still works. */
import { isRouted } from '../../api/bgp.ts';
import type { Finding } from '../../api/reasons.ts';
import { type Address, addressOf, FAMILIES, formatRange, parseRange, type Range } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import { intersect } from '../../lib/intervals.ts';
import type { Pool } from './pool.ts';
import type { Inventory } from '../ipam/inventory.ts';

export interface PoolSurroundings {
  /** The CIDRs of the pods and of the Services' cluster IPs. */
  clusterRanges: string[];
  /** Whether some agent has reported its subnets. */
  knowsSubnets: boolean;
  /** Why some of the pool's ConfigMaps cannot be read. */
  denyListErrors?: string[];
}

/** The addresses in use that came from a pool, and that no pool has any more. */
export const strandedOf = (pool: string, { allocations, pools }: Inventory): Address[] =>
  allocations.drawnFrom(pool).filter((address) => !pools.listing(address) && allocations.claimsOn(address).length > 0);

function offSubnet(pool: Pool, { network }: Inventory): string[] {
  const isOff = ({ family, first, last }: Range): boolean =>
    [first, last].some((end) => network.prefixLengthAt(addressOf(family, end)) === undefined);
  if (pool.spec.interface || isRouted(pool.spec)) return [];
  return FAMILIES.flatMap((family) => pool.ranges[family].map((range) => ({ family, ...range })))
    .filter(isOff)
    .map(formatRange);
}

/** The pool's warnings, the worst first. */
export function warningsOn(pool: Pool, inventory: Inventory, surroundings: PoolSurroundings): Finding[] {
  const { clusterRanges, knowsSubnets, denyListErrors = [] } = surroundings;
  const taken = clusterRanges.filter((cidr) => {
    const range = parseRange(cidr);
    return range && intersect(pool.ranges[range.family], [range]).length > 0;
  });
  const stranded = strandedOf(pool.name, inventory).map(({ text }) => text);
  const lists: [Finding['reason'], string[], (some: string) => string][] = [
    ['InvalidDenyList', denyListErrors, (some) => `${some}; what was last read stays in force`],
    ['InvalidEntry', pool.badEntries, (some) => `${some}; the other entries are in use`],
    ['InsideClusterRange', taken, (some) => `it overlaps the cluster's own range ${some}`],
    ['OutsidePools', stranded.sort(), (some) => `in use, and no longer in any pool: ${some}`],
    ['OffSubnet', knowsSubnets ? offSubnet(pool, inventory) : [], (some) => `on no node's subnet: ${some}`],
  ];
  return lists.flatMap(([reason, items, tell]) => (items.length > 0 ? { reason, message: tell(someOf(items)) } : []));
}
