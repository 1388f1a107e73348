/** An address that Berth picked is provisional until a node holds it, as another machine may turn out to have it. */
import type { Address } from '../../api/values/address.ts';
import type { AllocationIndex } from './allocation-index.ts';
import type { Grant, ClaimState } from './claim-state.ts';

/** Marks a grant as picked by Berth, not asked for by name, unless a node has already held the address. */
export const asPicked = (grant: Grant, allocations: AllocationIndex): Grant =>
  allocations.bindingStateOf(grant.address)?.held ? grant : { ...grant, picked: true };

const wasPicked = ({ grants }: ClaimState, { text }: Address): boolean =>
  grants.some(({ address, picked }) => picked && address.text === text);

/** Whether Berth picked an address that another machine has, so that the claim should move as soon as it can. */
export const isMisplaced = ({ address, picked }: Grant, allocations: AllocationIndex): boolean =>
  !!picked && allocations.isOccupied(address);

/**
 * Whether the claim moves off an occupied address now. All sharers leave or none does: the owner goes first, and the
 * others follow by their sharing key.
 */
export function leavesNow(claim: ClaimState, grant: Grant, allocations: AllocationIndex): boolean {
  if (!isMisplaced(grant, allocations)) return false;
  const sharers = allocations.claimsOn(grant.address);
  return sharers[0]?.uid === claim.uid && sharers.every((sharer) => wasPicked(sharer, grant.address));
}
