/** Finds an address for a claim that lacks one, or that is to leave the one that it has. */
import { type Address, type Family, type Prefixed } from '../../api/values/address.ts';
import { isRouted } from '../../api/bgp.ts';
import { ServiceAnnotation } from '../../api/names.ts';
import { quote } from '../../api/values/text.ts';
import { includes } from '../../lib/intervals.ts';
import { namesAddress } from './address-request.ts';
import { asPicked, isMisplaced } from './occupied.ts';
import { draw, drawExactly } from './external.ts';
import { isForeign } from './foreign.ts';
import { firstFree, poolExhausted } from '../pools/capacity.ts';
import { type Finding, isFinding } from '../../api/reasons.ts';
import { usablePools, whyClosed, whyPassedOver, whyWithheld } from '../pools/pool-access.ts';
import type { Inventory } from './inventory.ts';
import type { Pool } from '../pools/pool.ts';
import { whyNoMoreAddresses } from '../pools/quota.ts';
import { addressesByKey, whyNotJoin } from './sharing.ts';
import type { Grant, ClaimState } from './claim-state.ts';

/** A Service gets the control plane's address only by naming it, and only from a pool that lists it. */
function joinsControlPlane({ spec }: ClaimState, address: Address, pool: Pool, { allocations }: Inventory): boolean {
  const isOffered = !pool.outside && !isRouted(pool.spec) && !includes(pool.excluded[address.family], address.value);
  return !!allocations.staticPortsOn(address) && !!spec.backend?.service && namesAddress(spec, address) && isOffered;
}

/** Grants an address that the claim does not have yet, or says why not. */
function grantOf(claim: ClaimState, address: Address, inventory: Inventory, named: boolean): Grant | Finding {
  const { pools = [], sharingKey } = claim.spec;
  const pool = inventory.pools.listing(address);
  if (!pool || (pools.length > 0 && !pools.includes(pool.name))) {
    const reserved = inventory.network.whyReserved(address);
    if (reserved)
      return { reason: 'AddressReserved', message: `${address.text} is ${reserved}; ask for another address` };
    const where = pool ? `in pool ${pool.name}, which was not asked for` : 'in no pool';
    const message = `${address.text} is ${where}; add it to a VipPool, or ask for another address or pool`;
    return { reason: 'AddressNotInPool', message };
  }
  return (
    whyClosed(pool, claim, inventory, named || pools.length > 0) ??
    (joinsControlPlane(claim, address, pool, inventory) ? undefined : whyWithheld(address, pool, inventory)) ??
    whyNoMoreAddresses(pool, claim, address, inventory.allocations.usage) ??
    whyNotJoin(claim, address, inventory.allocations) ?? { address, pool: pool.name, scheme: pool.scheme, sharingKey }
  );
}

/** Has an outside pool reserve an address that no claim has yet. Undefined if the address needs no reservation. */
function confirmOutside(claim: ClaimState, address: Address, inventory: Inventory): Grant | Finding | undefined {
  const known =
    inventory.pools.listing(address)?.outside === false || inventory.allocations.claimsOn(address).length > 0;
  const outcome = known ? undefined : drawExactly(address, claim, inventory);
  return outcome && (isFinding(outcome) ? outcome : grantOf(claim, address, inventory, true));
}

/** Asks an outside pool for the address that another load balancer gave the Service, before any other address. */
function takeOver(claim: ClaimState, family: Family, inventory: Inventory): Grant | Finding | undefined {
  const shown = claim.ownsService ? inventory.allocations.shownBy(claim.key) : [];
  const address = shown.find(
    (each) => each.family === family && !inventory.network.whyReserved(each) && !inventory.whyLapsed?.(each),
  );
  return address && confirmOutside(claim, address, inventory);
}

/** Berth replaces another load balancer's address only when it is told to. */
function whyLeftAlone(claim: ClaimState, family: Family, inventory: Inventory): Finding | undefined {
  const counts = (address: Address): boolean =>
    (address.family === family || claim.grants.length === 0) && isForeign(address, inventory);
  const shown = claim.ownsService ? inventory.allocations.foreignIn(claim.key) : [];
  const found = shown.find((each) => (typeof each === 'string' ? claim.grants.length === 0 : counts(each)));
  if (!found) return undefined;
  const [what, keep] =
    typeof found === 'string'
      ? [quote(found), '']
      : [found.text, 'run berth adopt or add it to a VipPool to keep it, or '];
  const wayOut = `${keep}name a new address in the annotation ${ServiceAnnotation.addresses}`;
  return {
    reason: 'ForeignAddress',
    message: `${what} is from another load balancer, so Berth leaves it alone; ${wayOut}`,
  };
}

/** Gives a restored claim its former address, if it may have that anyway. A restored VipBinding only delays this. */
function regain(claim: ClaimState, family: Family, inventory: Inventory): Grant | Finding | undefined {
  const { allocations, pools } = inventory;
  const address = claim.former?.find((each) => each.family === family);
  const pool = address && pools.containing(address);
  if (!pool || pool.outside || whyPassedOver(pool, claim, family, inventory)) return undefined;
  const outcome = grantOf(claim, address, inventory, false);
  if (!isFinding(outcome)) return outcome;
  const isUnused = allocations.claimsOn(address).length + allocations.showing(address).length === 0;
  return outcome.reason === 'AddressInUse' && isUnused && allocations.bindingStateOf(address) ? outcome : undefined;
}

/** `leaving` is an address that the claim and all its sharers are to give up. */
export function acquire(
  claim: ClaimState,
  family: Family,
  wanted: Prefixed | undefined,
  inventory: Inventory,
  leaving?: Address,
): Grant | Finding {
  if (wanted) {
    const { address } = wanted;
    const outcome = confirmOutside(claim, address, inventory) ?? grantOf(claim, address, inventory, true);
    // kube-vip's cloud provider writes the address that it chose into the Service as a request.
    const isShown = inventory.allocations.shownBy(claim.key).some(({ text }) => text === address.text);
    const isUnlisted = isFinding(outcome) && outcome.reason === 'AddressNotInPool';
    return (isShown && isUnlisted ? whyLeftAlone(claim, family, inventory) : undefined) ?? outcome;
  }
  const had = claim.grants.find((grant) => grant.address.family === family);
  const taken = had
    ? undefined
    : (takeOver(claim, family, inventory) ??
      whyLeftAlone(claim, family, inventory) ??
      regain(claim, family, inventory));
  if (taken) return taken;
  leaving ??= had && isMisplaced(had, inventory.allocations) ? had.address : undefined;
  const shared = addressesByKey(claim, family, inventory.allocations, leaving).map((address) => {
    const outcome = grantOf(claim, address, inventory, false);
    return isFinding(outcome) || inventory.pools.listing(address)?.outside
      ? outcome
      : asPicked(outcome, inventory.allocations);
  });
  if (shared[0]) return shared.find((outcome) => !isFinding(outcome)) ?? shared[0];

  const pools = usablePools(claim, family, inventory);
  if (isFinding(pools)) return pools;
  const refusals: Finding[] = [];
  for (const pool of pools) {
    const overQuota = whyNoMoreAddresses(pool, claim, { family }, inventory.allocations.usage);
    if (overQuota) {
      refusals.push(overQuota);
      continue;
    }
    if (pool.outside) {
      const drawn = draw(pool, { family }, claim, inventory);
      const outcome = isFinding(drawn) ? drawn : grantOf(claim, drawn, inventory, false);
      if (!isFinding(outcome) || outcome.reason === 'Reserving') return outcome;
      refusals.push(outcome);
      continue;
    }
    const free = firstFree(pool, family, inventory.allocations);
    const grant = free && grantOf(claim, free, inventory, false);
    if (grant && !isFinding(grant) && grant.pool === pool.name) return asPicked(grant, inventory.allocations);
  }
  return (
    refusals.find(({ reason }) => reason !== 'NoPool') ??
    refusals[pools.length - 1] ??
    poolExhausted(pools, family, inventory)
  );
}
