/** Draws addresses from pools that NetBox, a provisioner or DHCP owns. Their answers are checked as untrusted input. */
import type { Address } from '../../api/values/address.ts';
import type { Ask, Inventory } from './inventory.ts';
import { type Finding, isFinding } from '../../api/reasons.ts';
import { whyClosed, whyWithheld } from '../pools/pool-access.ts';
import type { Pool } from '../pools/pool.ts';
import { whyNotJoin } from './sharing.ts';
import type { ClaimState } from './claim-state.ts';

const reserving = (pool: Pool): Finding => ({
  reason: 'Reserving',
  message: `waiting for pool ${pool.name} to reserve an address`,
});

/** The address that the pool's source has reserved, or why there is none that the cluster can use. */
export function draw(
  pool: Pool,
  request: Omit<Ask, 'pool'>,
  claim: ClaimState,
  inventory: Inventory,
): Address | Finding {
  const { allocations, network, pools } = inventory;
  const answer = inventory.answerTo?.({ ...request, pool: pool.name }) ?? reserving(pool);
  if (isFinding(answer)) return answer;
  const unusable = (reason: Finding['reason'], why: string): Finding => ({
    reason,
    message: `pool ${pool.name} was given ${answer.text}, which is ${why}; mark it as taken in that source, and delete Berth's record`,
  });
  if (inventory.whyLapsed?.(answer)) return reserving(pool);
  if (whyWithheld(answer, pool, inventory))
    return unusable('AddressReserved', network.whyReserved(answer) ?? 'excluded, or one that no host may have');
  // Another pod has just got this address. The next one is asked for once that has a VipBinding.
  if (claim.spec.backend?.pod && allocations.isForPods(answer) && !allocations.bindingStateOf(answer))
    return reserving(pool);
  const isAlreadyOwner = allocations.bindingStateOf(answer)?.owner?.uid === claim.uid;
  const onlyShownHere =
    !allocations.bindingStateOf(answer) &&
    allocations.claimsOn(answer).length === 0 &&
    !whyNotJoin(claim, answer, allocations);
  if (allocations.isTaken(answer) && !isAlreadyOwner && !onlyShownHere)
    return unusable('AddressInUse', 'already in use in this cluster');
  const listing = pools.listing(answer);
  return listing && listing !== pool ? unusable('AddressInUse', `also in pool ${listing.name}`) : answer;
}

/** Asks each outside pool in turn for a specific address. Undefined if it is in none of them. */
export function drawExactly(address: Address, claim: ClaimState, inventory: Inventory): Address | Finding | undefined {
  const { pools: names = [] } = claim.spec;
  const pools = inventory.pools.all.filter(
    (pool) =>
      pool.outside &&
      !(pool.spec.dhcp && address.family === 'IPv6') &&
      (names.length === 0 || names.includes(pool.name)) &&
      !whyClosed(pool, claim, inventory, true),
  );
  let refusal: Finding | undefined;
  for (const pool of pools) {
    const outcome =
      whyWithheld(address, pool, inventory) ??
      whyNotJoin(claim, address, inventory.allocations) ??
      draw(pool, { family: address.family, address }, claim, inventory);
    if (!isFinding(outcome) || outcome.reason === 'Reserving') return outcome;
    if (outcome.reason !== 'AddressNotInPool') refusal ??= outcome;
  }
  return refusal;
}
