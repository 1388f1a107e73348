/** The rules for several claims on one address. */
import type { Address, Family } from '../../api/values/address.ts';
import { type ActiveListener, formatListener, wireProtocols } from '../../api/claim.ts';
import type { Finding } from '../../api/reasons.ts';
import { someOf } from '../../api/values/text.ts';
import type { AllocationIndex } from './allocation-index.ts';
import { ListenerIndex } from './listener-index.ts';
import type { ClaimState } from './claim-state.ts';

export const clash = (a: ActiveListener, b: ActiveListener): boolean =>
  a.port < b.port + (b.count ?? 1) &&
  b.port < a.port + (a.count ?? 1) &&
  wireProtocols(a.protocol).some((protocol) => wireProtocols(b.protocol).includes(protocol));

/** The listeners that a claim asks for, unless it is a pod's. A claim with no backend opens none. */
export const wantedListeners = ({ spec }: Pick<ClaimState, 'spec'>): ActiveListener[] =>
  spec.backend ? (spec.listeners ?? []).filter((listener): listener is ActiveListener => !!listener.port) : [];

const othersOn = (address: Address, claim: ClaimState, allocations: AllocationIndex): ClaimState[] =>
  allocations.claimsOn(address).filter(({ uid }) => uid !== claim.uid);

/** Names another claim in a message, but only if it is in this claim's namespace. */
const describe = (key: string, { namespace }: ClaimState): string =>
  key.startsWith(`${namespace}/`) ? key : 'a user in another namespace';

const portConflict = (listener: ActiveListener, address: Address, other: string): Finding => ({
  reason: 'PortConflict',
  message: `${formatListener(listener)} on ${address.text} is taken by ${other}; change the port or stop sharing`,
});

function isInvited(claim: ClaimState, address: Address, allocations: AllocationIndex): boolean {
  const { sharingKey } = claim.spec;
  const [owner, ...rest] = othersOn(address, claim, allocations);
  if (!sharingKey || !owner || allocations.isForPods(address)) return false;
  const hasKey = ({ grants }: ClaimState): boolean =>
    grants.some((grant) => grant.address.text === address.text && grant.sharingKey === sharingKey);
  if (owner.namespace !== claim.namespace) return hasKey(owner) && !!owner.spec.shareWith?.includes(claim.namespace);
  return [owner, ...rest].some((other) => other.namespace === claim.namespace && hasKey(other));
}

/** The addresses that a claim may join by its sharing key. If its own namespace has some, only those count. */
export function addressesByKey(
  claim: ClaimState,
  family: Family,
  allocations: AllocationIndex,
  except?: Address,
): Address[] {
  const keyed = claim.spec.sharingKey ? allocations.grantedUnder(claim.spec.sharingKey) : [];
  const addressesOf = (claims: ClaimState[]): Address[] => {
    const all = claims.flatMap(({ grants }) => grants.map(({ address }) => address));
    const distinct = [...new Map(all.map((address) => [address.text, address])).values()];
    return distinct.filter(
      (address) => address.family === family && address.text !== except?.text && isInvited(claim, address, allocations),
    );
  };
  const own = addressesOf(keyed.filter(({ namespace }) => namespace === claim.namespace));
  return own.length > 0 ? own : addressesOf(keyed);
}

/** Only the owner of an address may pin it. */
export function whyNotPinned(claim: ClaimState, address: Address, owner: ClaimState | undefined): Finding | undefined {
  const { nodeName } = claim.spec;
  if (!nodeName || !owner || nodeName === owner.spec.nodeName) return undefined;
  const message = `${address.text} is shared, and only its first owner may pin it; remove the pin or stop sharing`;
  return { reason: 'SharingRefused', message };
}

/**
 * Another Service that has the address in its externalIPs. That blocks only the address's first claim, so it evicts
 * nobody and blocks no later sharer.
 */
function externalUser(claim: ClaimState, address: Address, allocations: AllocationIndex): string | undefined {
  const { key, namespace, ownsService, spec } = claim;
  if (allocations.bindingStateOf(address) || (ownsService && allocations.showing(address).includes(key)))
    return undefined;
  const isSharer = (other: ClaimState | undefined): boolean =>
    !!spec.sharingKey && other?.namespace === namespace && other.spec.sharingKey === spec.sharingKey;
  const own = ownsService ? key : `${namespace}/${spec.backend?.service}`;
  return allocations
    .listingExternally(address)
    .find((service) => service !== own && !isSharer(allocations.claim(service)));
}

/** Why a claim may not have an address that it is not on yet. */
export function whyNotJoin(claim: ClaimState, address: Address, allocations: AllocationIndex): Finding | undefined {
  const others = othersOn(address, claim, allocations);
  const inUse = (by: string, wayOut: string): Finding => ({
    reason: 'AddressInUse',
    message: `${address.text} is in use by ${by}; ${wayOut}`,
  });
  const stillServing =
    allocations.bindingStateOf(address)?.owner?.uid === claim.uid ? undefined : allocations.stillServedBy(address);
  if (stillServing) {
    const wayOut = 'it is granted once their agents have confirmed its release';
    return inUse(`nodes that may still serve its last user (${someOf(stillServing)})`, wayOut);
  }
  if (allocations.isForPods(address)) return inUse('pods', 'ask for another address');
  const sharers = new Set([claim, ...others].filter(({ ownsService }) => ownsService).map(({ key }) => key));
  const outsider = allocations.showing(address).find((service) => !sharers.has(service));
  if (outsider) return inUse(describe(outsider, claim), 'ask for another address, or wait until that Service lets go');

  const [owner] = others;
  const [conflict] = portConflicts({ ...claim, listeners: [] }, wantedListeners(claim), address, allocations).values();
  if (!owner) {
    const external = externalUser(claim, address, allocations);
    if (external)
      return inUse(describe(external, claim), 'ask for another address, or remove it from those externalIPs');
    const previous = allocations.bindingStateOf(address)?.owner;
    if (!previous || previous.uid === claim.uid) return conflict;
    return inUse(describe(previous.key, claim), 'it is granted once it has been released');
  }
  if (!isInvited(claim, address, allocations)) {
    const invitation = owner.namespace === claim.namespace ? '' : ` and be named in its owner's share-with`;
    return inUse(describe(owner.key, claim), `ask for another, or to share it use the same sharing key${invitation}`);
  }
  return conflict ?? whyNotPinned(claim, address, owner);
}

/** The listeners that cannot open on an address, and why. Whoever has a port keeps it. */
export function portConflicts(
  claim: ClaimState,
  listeners: ActiveListener[],
  address: Address,
  allocations: AllocationIndex,
): Map<ActiveListener, Finding> {
  const conflicts = new Map<ActiveListener, Finding>();
  for (const port of allocations.staticPortsOn(address) ?? []) {
    for (const listener of listeners.filter((each) => clash(each, { name: '', protocol: 'TCP', port })))
      conflicts.set(listener, portConflict(listener, address, 'the control plane'));
  }
  const all = allocations.claimsOn(address);
  if (all.every(({ uid }) => uid === claim.uid)) return conflicts;
  const wanted = new ListenerIndex(listeners);
  const open = new Set(claim.listeners.map(formatListener));
  let isOtherJunior = false;
  for (const other of all) {
    isOtherJunior ||= other.uid === claim.uid;
    for (const theirs of other.uid === claim.uid ? [] : other.listeners) {
      for (const listener of wanted.clashingWith(theirs)) {
        if (conflicts.has(listener) || (isOtherJunior && open.has(formatListener(listener)))) continue;
        conflicts.set(listener, portConflict(listener, address, describe(other.key, claim)));
      }
    }
  }
  return conflicts;
}

/** The claim's single-port listeners that clash with no other listener on its addresses, and the first conflict. */
export function openListeners(
  claim: ClaimState,
  addresses: Address[],
  allocations: AllocationIndex,
): { listeners: ActiveListener[]; conflict?: Finding } {
  const distinct = new ListenerIndex();
  const wanted = (addresses.length > 0 ? wantedListeners(claim) : []).filter((listener) => {
    if ((listener.count ?? 1) > 1 || distinct.clashingWith(listener).length > 0) return false;
    distinct.add(listener);
    return true;
  });
  const conflicts = new Map(addresses.flatMap((address) => [...portConflicts(claim, wanted, address, allocations)]));
  const [conflict] = conflicts.values();
  return { listeners: wanted.filter((listener) => !conflicts.has(listener)), conflict };
}
