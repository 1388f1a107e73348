/** Draws addresses from pools that NetBox or a provisioner owns. Their word is checked like a tenant's. */
import type { Address } from '../api/address.ts';
import type { Finding } from '../api/reasons.ts';
import { type Ask, isFinding, whyClosed, whyWithheld, type World } from './pool-access.ts';
import type { Pool } from './pool.ts';
import { whyNotJoin } from './sharing.ts';
import type { Tenant } from './tenant.ts';

const reserving = (pool: Pool): Finding => ({
  reason: 'Reserving',
  message: `waiting for pool ${pool.name} to reserve an address`,
});

/** The source's address, if the cluster can use it. */
export function draw(pool: Pool, wish: Omit<Ask, 'pool'>, tenant: Tenant, world: World): Address | Finding {
  const { ledger, network, pools } = world;
  const answer = world.answerTo?.({ ...wish, pool: pool.name }) ?? reserving(pool);
  if (isFinding(answer)) return answer;
  const unusable = (reason: Finding['reason'], why: string): Finding => ({
    reason,
    message: `pool ${pool.name} was given ${answer.text}, which is ${why}; mark it as taken in that source, and delete Berth's record`,
  });
  if (whyWithheld(answer, pool, world))
    return unusable('AddressReserved', network.whyReserved(answer) ?? 'excluded, or one that no host may have');
  // Another pod has just got it, and the next is asked for once that is on record.
  if (tenant.spec.backend?.pod && ledger.isForPods(answer) && !ledger.deedOf(answer)) return reserving(pool);
  const begun = ledger.deedOf(answer)?.owner?.uid === tenant.uid;
  const onlyShownHere =
    !ledger.deedOf(answer) && ledger.tenantsOf(answer).length === 0 && !whyNotJoin(tenant, answer, ledger);
  if (ledger.isTaken(answer) && !begun && !onlyShownHere)
    return unusable('AddressInUse', 'already in use in this cluster');
  const listing = pools.listing(answer);
  return listing && listing !== pool ? unusable('AddressInUse', `also in pool ${listing.name}`) : answer;
}

/** Asks the outside pools in turn for one address. Nothing if it is none of theirs. */
export function drawExactly(address: Address, tenant: Tenant, world: World): Address | Finding | undefined {
  const { pools: names = [] } = tenant.spec;
  const pools = world.pools.all.filter(
    (pool) =>
      pool.outside && (names.length === 0 || names.includes(pool.name)) && !whyClosed(pool, tenant, world, true),
  );
  let refusal: Finding | undefined;
  for (const pool of pools) {
    const outcome =
      whyWithheld(address, pool, world) ??
      whyNotJoin(tenant, address, world.ledger) ??
      draw(pool, { family: address.family, address }, tenant, world);
    if (!isFinding(outcome) || outcome.reason === 'Reserving') return outcome;
    if (outcome.reason !== 'AddressNotInPool') refusal ??= outcome;
  }
  return refusal;
}
