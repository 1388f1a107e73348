import type { Address, Family } from '../../api/values/address.ts';
import { includes } from '../../lib/intervals.ts';
import { asPicked } from '../ipam/occupied.ts';
import { draw } from '../ipam/external.ts';
import { firstFree } from '../pools/capacity.ts';
import { type Finding, isFinding } from '../../api/reasons.ts';
import { whyWithheld } from '../pools/pool-access.ts';
import type { Inventory } from '../ipam/inventory.ts';
import type { Pool } from '../pools/pool.ts';
import type { Grant, ClaimState } from '../ipam/claim-state.ts';

const PODS_PER_ADDRESS = 250;

export interface OfferSearch {
  claim: ClaimState;
  family: Family;
  pools: Pool[];
  /** The pod's addresses before its claim was lost, from the pod's status, which its owner cannot write. */
  former: Address[];
  /**
   * The addresses in the pod's annotation. Anybody can write that, so it opens no more addresses than the pods need
   * anyway, unless the pool has `trustPodEndpoints`.
   */
  preferred: Address[];
  /** Whether an outside source may be asked for an address. If not, the list ends at the first outside pool. */
  mayDraw: boolean;
}

/** The addresses to try for a pod, in order. Those that already have `podsPerAddress` pods come last. */
export function offers(
  { claim, family, pools, former, preferred, mayDraw }: OfferSearch,
  inventory: Inventory,
): { grants: Grant[]; refusal?: Finding } {
  const { allocations } = inventory;
  const pods = (address: Address): number => allocations.portsOn(address).pods;
  const roomy: Grant[] = [];
  const crowded: Grant[] = [];
  const among = (addresses: Address[], { text }: Address): boolean => addresses.some((each) => each.text === text);
  const shared = allocations
    .podAddresses()
    .filter((address) => allocations.showing(address).length === 0)
    .filter(
      (address) => among(former, address) || !(allocations.stillServedBy(address) || allocations.isOccupied(address)),
    );
  const isInPool = (pool: Pool, address: Address): boolean =>
    address.family === family && includes(pool.ranges[family], address.value);
  const hasNoPods = (pool: Pool): boolean => !shared.some((address) => isInPool(pool, address) && pods(address) > 0);
  const isTrusted = (pool: Pool): boolean => !pool.outside && (!!pool.spec.trustPodEndpoints || hasNoPods(pool));
  const regained: Grant[] = [];
  const offer = (pool: Pool, address: Address | undefined): void => {
    if (address?.family !== family || whyWithheld(address, pool, inventory)) return;
    const grant = { address, pool: pool.name, scheme: pool.scheme };
    if (among(former, address) || (among(preferred, address) && isTrusted(pool))) return void regained.push(grant);
    const picked = pool.outside ? grant : asPicked(grant, allocations);
    if (pods(address) >= (pool.spec.podsPerAddress ?? PODS_PER_ADDRESS)) crowded.push(picked);
    else if (among(preferred, address) && pods(address) > 0) roomy.unshift(picked);
    else roomy.push(picked);
  };

  let refusal: Finding | undefined;
  for (const pool of pools) {
    if (!pool.outside) {
      const named = [...former, ...(preferred.length > 0 && isTrusted(pool) ? preferred : [])];
      const free = [...named.filter((address) => !allocations.isTaken(address)), firstFree(pool, family, allocations)];
      for (const address of [...shared, ...free]) if (address && isInPool(pool, address)) offer(pool, address);
      continue;
    }
    // An outside pool's address with no pods is being released, so it is not offered.
    for (const address of shared)
      if (pods(address) > 0 && inventory.pools.containing(address) === pool) offer(pool, address);
    if (!mayDraw) return { grants: [...regained, ...roomy] };
    const drawn = draw(pool, { family }, claim, inventory);
    if (!isFinding(drawn)) {
      offer(pool, drawn);
      break;
    }
    if (drawn.reason === 'Reserving') return { grants: [], refusal: drawn };
    refusal ??= drawn;
  }
  return { grants: [...regained, ...roomy, ...crowded.sort((a, b) => pods(a.address) - pods(b.address))], refusal };
}
