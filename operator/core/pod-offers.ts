import type { Address, Family } from '../api/address.ts';
import type { Finding } from '../api/reasons.ts';
import { draw } from './outside.ts';
import { firstFree, isFinding, whyWithheld, type World } from './pool-access.ts';
import type { Pool } from './pool.ts';
import type { Grant, Tenant } from './tenant.ts';

const PODS_PER_ADDRESS = 250;

export interface Search {
  tenant: Tenant;
  family: Family;
  pools: Pool[];
  preferred: Address[];
  /** Without it, the list ends where an outside source would have to be asked. */
  mayDraw: boolean;
}

/** Addresses to try for a pod, in order. One that has its share of pods comes last. */
export function offers(
  { tenant, family, pools, preferred, mayDraw }: Search,
  world: World,
): { grants: Grant[]; refusal?: Finding } {
  const { ledger } = world;
  const pods = (address: Address): number => ledger.portsOn(address).pods;
  const roomy: Grant[] = [];
  const crowded: Grant[] = [];
  const shared = ledger.podAddresses().filter((address) => ledger.showing(address).length === 0);
  const offer = (pool: Pool, address: Address | undefined): void => {
    if (address?.family !== family || whyWithheld(address, pool, world)) return;
    const grant = { address, pool: pool.name, scheme: pool.scheme };
    if (preferred.some(({ text }) => text === address.text)) roomy.unshift(grant);
    else (pods(address) < (pool.spec.podsPerAddress ?? PODS_PER_ADDRESS) ? roomy : crowded).push(grant);
  };

  let refusal: Finding | undefined;
  for (const pool of pools) {
    if (!pool.outside) {
      const free = [...preferred.filter((address) => !ledger.isTaken(address)), firstFree(pool, family, ledger)];
      for (const address of [...shared, ...free]) offer(pool, address);
      continue;
    }
    // An empty one is being released.
    for (const address of shared)
      if (pods(address) > 0 && world.pools.containing(address) === pool) offer(pool, address);
    if (!mayDraw) return { grants: roomy };
    const drawn = draw(pool, { family }, tenant, world);
    if (!isFinding(drawn)) {
      offer(pool, drawn);
      break;
    }
    if (drawn.reason === 'Reserving') return { grants: [], refusal: drawn };
    refusal ??= drawn;
  }
  return { grants: [...roomy, ...crowded.sort((a, b) => pods(a.address) - pods(b.address))], refusal };
}
