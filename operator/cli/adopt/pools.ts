/**
 * Maintains the VipPools that hold adopted addresses. These pools assign no address automatically, because the other
 * load balancer still allocates from the same range.
 */
import { Kinds } from '../../api/kinds.ts';
import { Label } from '../../api/names.ts';
import type { VipPool } from '../../api/pool.ts';
import { shownAddresses } from '../../api/requests/service-request.ts';
import { FAMILIES, formatRange, parseRange } from '../../api/values/address.ts';
import { isForAdopted } from '../../core/ipam/foreign.ts';
import { merge, subtract } from '../../lib/intervals.ts';
import { poolWith } from '../import/translation.ts';
import type { Snapshot } from '../snapshot.ts';
import type { Balancer, MovingService } from './balancer.ts';
import { applying, type ObjectChange, deleting } from './changes.ts';

function edited(entries: string[], added: string[], removed: string[]): string[] {
  return FAMILIES.flatMap((family) => {
    const [kept = [], holes = []] = [[...entries, ...added], removed].map((list) =>
      merge(list.map((entry) => parseRange(entry)!).filter((range) => range.family === family)),
    );
    return subtract(kept, holes).map((range) => formatRange({ ...range, family }));
  });
}

/** Adds the moving addresses to these pools, or removes them with `undo`. Skips those in a pool of the user's own. */
export function poolChanges(
  movers: MovingService[],
  balancer: Balancer,
  { pools, inventory }: Snapshot,
  undo: boolean,
): ObjectChange[] {
  const named = (name?: string): VipPool | undefined => pools.find(({ metadata }) => metadata.name === name);
  const isAbsentOrForAdopted = (pool?: VipPool): boolean => !pool || isForAdopted(pool);
  const addresses = movers
    .flatMap(({ service }) => shownAddresses(service))
    .filter((address) => isAbsentOrForAdopted(named(inventory.pools.listing(address)?.name)));
  return balancer.pools.flatMap((theirs) => {
    const own = addresses.filter((address) => poolWith(address, [theirs])).map(({ text }) => text);
    const name = isAbsentOrForAdopted(named(theirs.name)) ? theirs.name : `${theirs.name}-adopted`;
    const [before, entries] = [
      named(name)?.spec.addresses ?? [],
      balancer.whyIndivisible(theirs) ? theirs.spec.addresses! : own,
    ];
    const after = undo ? edited(before, [], entries) : edited(before, entries, []);
    if (own.length === 0 || String(after) === String(before)) return [];
    if (after.length === 0) return deleting(Kinds.pool, { name });
    const spec = { ...theirs.spec, addresses: after, exclude: undefined, autoAssign: false };
    return applying(Kinds.pool, { metadata: { name, labels: { [Label.adopt]: 'true' } }, spec });
  });
}
