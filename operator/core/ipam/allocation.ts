/** Gives a claim its addresses. A valid address is kept, and is replaced only once the replacement is certain. */
import { type Address, type Family, hostLength, type Prefixed } from '../../api/values/address.ts';
import type { ActiveListener } from '../../api/claim.ts';
import type { Verdict } from '../../api/conditions.ts';
import { firstFew, quote, someOf } from '../../api/values/text.ts';
import { readRequest } from './address-request.ts';
import { leavesNow } from './occupied.ts';
import { type Finding, isFinding } from '../../api/reasons.ts';
import { refreshed, stillWanted } from '../pools/pool-access.ts';
import type { Inventory } from './inventory.ts';
import { poolPrefixLength } from '../pools/pool.ts';
import { whyYield } from './swap.ts';
import { addressesByKey, openListeners, whyNotPinned } from './sharing.ts';
import type { Grant, ClaimState } from './claim-state.ts';
import { acquire } from './new-address.ts';

export interface Allocation {
  grants: Grant[];
  listeners: ActiveListener[];
  verdict: Verdict;
}

interface AddressChoice {
  grant?: Grant;
  refusal?: Finding;
}

/** The address of a family that a claim already has: from the record, or else from its Service's status. */
function heldGrant(
  claim: ClaimState,
  family: Family,
  { allocations, pools, network, whyLapsed }: Inventory,
): Grant | undefined {
  const stored = claim.grants.find(({ address }) => address.family === family);
  if (stored && !allocations.isForPods(stored.address)) return stored;
  const shown = claim.ownsService ? allocations.shownBy(claim.key) : [];
  for (const address of shown.filter((candidate) => candidate.family === family && !allocations.isForPods(candidate))) {
    if (whyLapsed?.(address)) continue;
    const listing =
      network.whyReserved(address) && !allocations.staticPortsOn(address) ? undefined : pools.listing(address);
    const pool = allocations.bindingStateOf(address)?.pool ?? listing?.name;
    const scheme = claim.spec.scheme ?? listing?.scheme ?? 'Internal';
    if (pool) return { address, pool, scheme, sharingKey: claim.spec.sharingKey };
  }
  return undefined;
}

/** The owner of the address, unless that is this claim. */
function otherOwner(claim: ClaimState, address: Address, { allocations }: Inventory): ClaimState | undefined {
  const [owner] = allocations.claimsOn(address);
  return owner?.key === claim.key ? undefined : owner;
}

/** Whether a changed sharing key moves the claim: to the address of those with the new key, or off a shared one. */
function keyAsksToMove(claim: ClaimState, held: Grant, inventory: Inventory): boolean {
  if (held.sharingKey === claim.spec.sharingKey) return false;
  if (!claim.spec.sharingKey) return !!otherOwner(claim, held.address, inventory);
  const group = addressesByKey(claim, held.address.family, inventory.allocations);
  return group.length > 0 && !group.some(({ text }) => text === held.address.text);
}

/** A longer or shorter prefix would change how the node treats other addresses, so only known ones are allowed. */
function whyNotPrefix({ address, prefixLength }: Prefixed, inventory: Inventory): Finding | undefined {
  const pool = inventory.pools.containing(address);
  const known = [
    hostLength(address.family),
    pool && poolPrefixLength(pool, address.family),
    inventory.network.prefixLengthAt(address),
  ];
  if (prefixLength === undefined || known.includes(prefixLength)) return undefined;
  const choices = [...new Set(known)].flatMap((length) => (length ? `/${length}` : [])).join(' or ');
  const message = `/${prefixLength} is neither the host's, the pool's nor the interface's prefix for ${address.text}; use ${choices}`;
  return { reason: 'PrefixNotAllowed', message };
}

/** If the claim is to be renumbered, a copy that asks for the new pool. Its own `pools` and its scheme still apply. */
function renumbered(claim: ClaimState, held: Grant, { pools }: Inventory): ClaimState | undefined {
  const { renumber, spec } = claim;
  if (!renumber?.from.includes(held.address.text) || pools.containing(held.address)?.name === renumber.pool) return;
  if (spec.pools?.length && !spec.pools.includes(renumber.pool)) return undefined;
  return { ...claim, spec: { ...spec, pools: [renumber.pool], scheme: spec.scheme ?? held.scheme } };
}

function choose(
  claim: ClaimState,
  held: Grant | undefined,
  family: Family,
  wanted: Prefixed | undefined,
  inventory: Inventory,
): AddressChoice {
  const { sharingKey } = claim.spec;
  const yielding = held && wanted && whyYield(claim, held.address, inventory);
  if (yielding) return { refusal: yielding };
  const moving = held && !wanted && renumbered(claim, held, inventory);
  if (moving) {
    const next = acquire(moving, family, undefined, inventory, held.address);
    return isFinding(next) ? { grant: held, refusal: next } : { grant: next };
  }
  const sameAddress =
    held && (wanted ? wanted.address.text === held.address.text : !keyAsksToMove(claim, held, inventory));
  const stays = sameAddress && (wanted || stillWanted(held, claim, inventory));
  const escape =
    stays && !wanted && leavesNow(claim, held, inventory.allocations) && acquire(claim, family, wanted, inventory);
  if (escape && !isFinding(escape)) return { grant: escape };
  const outcome = stays
    ? { ...refreshed(held, claim, inventory), sharingKey }
    : acquire(claim, family, wanted, inventory);
  if (isFinding(outcome)) return { grant: held, refusal: outcome };
  const refusal = wanted && wanted.prefixLength !== outcome.prefixLength ? whyNotPrefix(wanted, inventory) : undefined;
  if (refusal) return { grant: held, refusal };
  const grant = { ...outcome, prefixLength: wanted?.prefixLength, picked: wanted ? undefined : outcome.picked };
  return { grant, refusal: whyNotPinned(claim, grant.address, otherOwner(claim, grant.address, inventory)) };
}

/** The verdict on a request that is met. `lacking` is why a preferred family is missing. */
export function metVerdict({ spec }: ClaimState, grants: Grant[], { pools }: Inventory, lacking?: Finding): Verdict {
  const orphan = grants.find(({ address }) => !pools.listing(address))?.address.text;
  if (orphan) {
    const message = `${orphan} is no longer in any pool; it keeps serving, and is not handed out again`;
    return { ok: true, reason: 'OutsidePools', message };
  }
  const message = grants.map(({ address, pool }) => `${address.text} from pool ${pool}`).join(' and ');
  const unknown = someOf((spec.pools ?? []).filter((name) => !pools.named(name)).map(quote));
  if (unknown)
    return { ok: true, reason: 'UnknownPool', message: `${message}; there is no pool ${unknown}, so check the name` };
  if (lacking) return { ok: true, reason: 'SingleFamily', message: `${message}; ${lacking.message}` };
  return { ok: true, reason: 'Allocated', message };
}

const isSwapping = ({ refusal }: AddressChoice): boolean => refusal?.reason === 'Swapping';

export const invalidRequest = (errors: string[]): Finding | undefined =>
  errors.length > 0 ? { reason: 'InvalidRequest', message: firstFew([...new Set(errors)], 10).join('; ') } : undefined;

/** `errors` are what could not be read from the claim's Service. */
export function allocate(claim: ClaimState, errors: string[], inventory: Inventory): Allocation {
  const request = readRequest(claim);
  const invalid = invalidRequest([...errors, ...request.errors]);
  const families = invalid
    ? [...new Set([...claim.grants.map(({ address }) => address.family), ...request.families])]
    : request.families;
  const choices = families.map((family): AddressChoice & { held?: Grant; optional: boolean } => {
    const held = heldGrant(claim, family, inventory);
    const wanted = request.addresses[family];
    const choice = invalid ? { grant: held, refusal: invalid } : choose(claim, held, family, wanted, inventory);
    const lacksPool = ['NoPool', 'PoolNotAllowed', 'PoolExhausted', 'QuotaExceeded'].includes(
      choice.refusal?.reason ?? '',
    );
    return { ...choice, held: isSwapping(choice) ? undefined : held, optional: !held && !wanted && lacksPool };
  });

  const bothOrNeither = claim.spec.ipFamilyPolicy === 'RequireDualStack' && choices.some(({ grant }) => !grant);
  let grants = choices.flatMap(({ grant, held }) => (bothOrNeither ? held : grant) ?? []);
  // A claim that switched to a family which cannot be had keeps the address that works.
  if (grants.length === 0) grants = claim.grants.filter(({ address }) => !families.includes(address.family));
  const preferred = claim.spec.ipFamilyPolicy === 'PreferDualStack' && choices.some(({ grant }) => grant);
  const addresses = grants.map(({ address }) => address);
  const { listeners, conflict } = openListeners(claim, addresses, inventory.allocations);
  const refusal =
    invalid ??
    choices.find(isSwapping)?.refusal ??
    conflict ??
    choices.find((choice) => choice.refusal && !(preferred && choice.optional))?.refusal;
  const lacking = choices.find((choice) => choice.refusal)?.refusal;
  return {
    grants,
    listeners,
    verdict: refusal ? { ok: false, ...refusal } : metVerdict(claim, grants, inventory, lacking),
  };
}
