/** Finds and counts a pool's free addresses. */
import type { PoolStatus } from '../../api/pool.ts';
import type { Finding } from '../../api/reasons.ts';
import { type Address, addressOf, type Family } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import { includes, intersect, merge, size, subtract } from '../../lib/intervals.ts';
import type { AllocationIndex } from '../ipam/allocation-index.ts';
import type { Inventory } from '../ipam/inventory.ts';
import { allowedPorts } from '../podports/port-set.ts';
import { isBuggy, type Pool } from './pool.ts';

/** Yields the addresses that were never used, lowest first, and then the freed ones, longest free first. */
function* freeAddresses(pool: Pool, family: Family, allocations: AllocationIndex): Generator<Address> {
  const taken = allocations.taken[family];
  const history = allocations.historyOf(pool.name);
  const suits = (value: bigint): boolean => !isBuggy(pool, family, value) && !pool.likelyGateways.has(value);
  for (const { first, last } of pool.open[family]) {
    for (let value = first; value <= last;) {
      const next = history.avoided.nextOutside(taken.nextOutside(value));
      if (next === value && suits(value)) yield addressOf(family, value);
      value = next === value ? value + 1n : next;
    }
  }
  for (const address of history.freed) {
    const open = address.family === family && includes(pool.open[family], address.value) && suits(address.value);
    if (open && !allocations.isTaken(address) && !history.isOccupied(address)) yield address;
  }
}

export function firstFree(pool: Pool, family: Family, allocations: AllocationIndex): Address | undefined {
  let lastResort: Address | undefined;
  for (const address of freeAddresses(pool, family, allocations)) {
    if (!allocations.former.has(address)) return address;
    lastResort ??= address;
  }
  return lastResort;
}

/** Why no address of these pools is free. */
export function poolExhausted(pools: Pool[], family: Family, { allocations }: Inventory): Finding {
  const inFamily = (addresses: Address[]): Address[] => addresses.filter((address) => address.family === family);
  const occupied = inFamily(pools.flatMap(({ name }) => allocations.historyOf(name).occupied)).length;
  const names = someOf(pools.map(({ name }) => name));
  const note = occupied > 0 ? `, where other machines answer for ${occupied}` : '';
  return {
    reason: 'PoolExhausted',
    message: `no ${family} address is free in pool ${names}${note}; widen it or free one`,
  };
}

export function usageOf(pool: Pool, family: Family, allocations: AllocationIndex): PoolStatus['ipv4'] {
  const drawn = pool.outside ? allocations.drawnFrom(pool.name).filter((address) => address.family === family) : [];
  if (pool.ranges[family].length === 0 && !pool.outside) return undefined;
  const taken = allocations.taken[family].intervals;
  const occupied = merge(allocations.historyOf(pool.name).occupied.map(({ value }) => ({ first: value, last: value })));
  const free = pool.fault ? [] : subtract(subtract(pool.open[family], taken), occupied);
  const buggyBelow = (end: bigint): bigint => end / 256n + (end + 255n) / 256n;
  const buggy = free.reduce((sum, { first, last }) => sum + buggyBelow(last + 1n) - buggyBelow(first), 0n);

  const portIndexes = allocations
    .podAddresses()
    .filter(
      (address) =>
        address.family === family &&
        (pool.outside ? allocations.poolOf(address) === pool.name : includes(pool.ranges[family], address.value)),
    )
    .map((address) => allocations.portsOn(address).used);
  return {
    used: String(pool.outside ? drawn.length : size(intersect(pool.ranges[family], taken))),
    free: pool.outside ? undefined : String(size(free) - (isBuggy(pool, family, 0n) ? buggy : 0n)),
    portsUsed: portIndexes.reduce((sum, used) => sum + used.size, 0),
    portsFree: portIndexes.reduce((sum, used) => sum + allowedPorts(pool.ports).copy().deleteAll(used).size, 0),
  };
}
