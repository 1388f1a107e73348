/** Breaks the deadlock of claims that ask for each other's addresses: one of them lets go first. */
import type { Finding } from '../../api/reasons.ts';
import { type Address, parsePrefixed } from '../../api/values/address.ts';
import type { Inventory } from './inventory.ts';
import { whyClosed, whyWithheld } from '../pools/pool-access.ts';
import { type ClaimState, isPod } from './claim-state.ts';

/** A longer cycle of claims is left waiting, so that each decision has a bounded cost. */
const LONGEST_RING = 16;

function wantedBy({ spec }: ClaimState, { family }: Address): Address | undefined {
  return spec.addresses?.map((text) => parsePrefixed(text)?.address).find((address) => address?.family === family);
}

function mayHave(claim: ClaimState, address: Address, inventory: Inventory): boolean {
  const pool = inventory.pools.containing(address);
  if (!pool || pool.outside || (claim.spec.pools?.length && !claim.spec.pools.includes(pool.name))) return false;
  return !whyClosed(pool, claim, inventory, true) && !whyWithheld(address, pool, inventory);
}

/**
 * Why a claim gives up `held` before it has the address that it asks for. Only the cycle's first claim by name does,
 * and only if all are in one namespace, as the others could withdraw their requests and leave it with nothing.
 */
export function whyYield(claim: ClaimState, held: Address, inventory: Inventory): Finding | undefined {
  const { allocations } = inventory;
  if (allocations.claimsOn(held).some(({ uid }) => uid !== claim.uid)) return undefined;
  let asking = claim;
  for (let length = 1; length <= LONGEST_RING; length++) {
    const wanted = wantedBy(asking, held);
    if (!wanted || !mayHave(asking, wanted, inventory)) return undefined;
    if (wanted.text === held.text) {
      const message = `${held.text} goes to ${asking.key}, and ${wantedBy(claim, held)!.text} follows once it is free`;
      return length > 1 ? { reason: 'Swapping', message } : undefined;
    }
    const users = allocations.claimsOn(wanted);
    const [next] = users;
    if (!next || isPod(next) || users.some(({ uid }) => uid !== next.uid)) return undefined;
    if (next.namespace !== claim.namespace || next.key <= claim.key) return undefined;
    asking = next;
  }
  return undefined;
}
