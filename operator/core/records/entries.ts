/** Translates between a claim as the controller plans it and its entries in the record. */
import { acceptedSpec, type ClaimRules, type ClientRules, clientRulesOf, settingsOf } from '../../api/claim.ts';
import type { ClaimEntry } from '../../api/entry.ts';
import { namedBy } from '../../api/kubernetes.ts';
import type { Address } from '../../api/values/address.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { same } from '../../lib/same.ts';
import type { ClaimState, Grant } from '../ipam/claim-state.ts';

/** The part of an entry that is the same for each of a claim's addresses, and says how packets are forwarded. */
export type EntryRules = Pick<
  ClaimEntry,
  'sourceRanges' | 'backends' | 'forwarding' | 'service' | 'routes' | 'gateway' | 'podUid'
> &
  Pick<ClaimEntry, 'set' | 'egress' | 'policy' | 'previousPolicy' | 'policyRefusal'> &
  ClientRules;

/** All that the record holds of one claim. */
export interface RecordedClaim {
  state: ClaimState;
  /** The UID of the Service that the claim was generated for. */
  origin?: string;
  rules: EntryRules;
}

export function entryOf({ state, origin, rules }: RecordedClaim, grant: Grant): ClaimEntry {
  const { address: _, ...terms } = grant;
  const { key: claim, uid, spec, listeners } = state;
  return { claim, uid, origin, ...terms, accepted: settingsOf(spec), listeners: orAbsent(listeners), ...rules };
}

/** `picked` means nothing once an address has been held, so its removal alone is not worth a write. */
export const isUpToDate = (stored: ClaimEntry | undefined, wanted: ClaimEntry): boolean =>
  !!stored && same(stored.picked && !wanted.picked ? { ...stored, picked: undefined } : stored, wanted);

/** Rebuilds a claim from its entries and the live `claim`, if any. Of two entries of one family, the last wins. */
export function recordedClaimOf(
  entries: { address: Address; entry: ClaimEntry }[],
  claim: Partial<ClaimState> | undefined,
): RecordedClaim {
  const grants = entries.map(({ address, entry: { prefixLength, pool, scheme, sharingKey, publishAs, picked } }) => ({
    address,
    prefixLength,
    pool,
    scheme,
    sharingKey,
    publishAs,
    picked,
  }));
  const { claim: key, uid, origin, accepted, listeners = [], ...last } = entries.at(-1)!.entry;
  const { sourceRanges, backends, forwarding, service, podUid, set, egress, policy, previousPolicy, policyRefusal } =
    last;
  const spec = acceptedSpec(claim?.spec ?? { sharingKey: last.sharingKey }, accepted);
  return {
    state: {
      namespace: namedBy(key).namespace ?? '',
      labels: {},
      createdAt: '',
      ownsService: !!origin,
      ...claim,
      key,
      uid,
      spec,
      listeners,
      mode: forwarding?.mode,
      grants: [...new Map(grants.map((grant) => [grant.address.family, grant])).values()],
    },
    origin,
    rules: {
      sourceRanges,
      ...clientRulesOf(last),
      routes: last.routes,
      gateway: last.gateway,
      backends,
      forwarding,
      service,
      podUid,
      set,
      egress,
      policy,
      previousPolicy,
      policyRefusal,
    },
  };
}

/** The nodes that packets are handed to. A claim is Ready once they and its holders have applied it. */
export const relaysOf = ({ backends = [] }: Pick<ClaimRules, 'backends'>): string[] => [
  ...new Set(backends.flatMap(({ via, node, state }) => (via && state !== 'NotReady' && node) || [])),
];
