/** What a pool shows of its validity and usage. */
import { type Verdict, withConditions } from '../../api/conditions.ts';
import type { PoolStatus, VipPool } from '../../api/pool.ts';
import type { Inventory } from '../ipam/inventory.ts';
import { usageOf } from './capacity.ts';
import { strandedOf, type PoolSurroundings, warningsOn } from './warnings.ts';

const VALID: Verdict = { ok: true, reason: 'Valid', message: 'the pool is in use' };

/** `ofSource` is the verdict on an outside pool's source. Such a pool, if valid, has no status until there is one. */
export function statusOf(
  { metadata, status }: VipPool,
  inventory: Inventory,
  ofSource: Verdict | undefined,
  surroundings: PoolSurroundings = { clusterRanges: [], knowsSubnets: false },
): PoolStatus | undefined {
  const { pools, allocations } = inventory;
  const pool = pools.named(metadata.name)!;
  const [warning] = warningsOn(pool, inventory, surroundings);
  const usesSourceVerdict = pool.outside && !(ofSource?.ok && warning?.reason === 'InvalidDenyList');
  const valid = usesSourceVerdict ? ofSource : { ...VALID, ...warning };
  const Ready = pool.fault ? { ok: false, ...pool.fault } : valid;
  return (
    Ready && {
      observedGeneration: metadata.generation,
      defaultForwarding: pool.defaultForwarding,
      ipv4: usageOf(pool, 'IPv4', allocations),
      ipv6: usageOf(pool, 'IPv6', allocations),
      stranded: strandedOf(pool.name, inventory).length || undefined,
      // An outside source picks its own addresses, so it needs no history.
      ...(!pool.outside && allocations.historyOf(pool.name).toStatus()),
      conditions: withConditions(status?.conditions, { Ready }, new Date()),
    }
  );
}
