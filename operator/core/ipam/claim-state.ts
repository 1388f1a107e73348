import { type Address, parseAddress, parseAddresses } from '../../api/values/address.ts';
import {
  acceptedSpec,
  type ActiveListener,
  type ClaimSpec,
  type Forwarding,
  type GrantStatus,
  type LoadBalancerClaim,
  sourceOf,
} from '../../api/claim.ts';
import { keyOf, type Labels } from '../../api/kubernetes.ts';
import { Annotation } from '../../api/names.ts';
import { formerOfClaim } from '../../api/requests/former.ts';
import { parseList } from '../../api/values/text.ts';
import { ascending } from '../../lib/ascending.ts';

/** An address that a claim has, with the terms that it was granted on. */
export interface Grant extends Omit<GrantStatus, 'address'> {
  address: Address;
}

/** A claim, as the allocator sees it: what it asks for and what it has. */
export interface ClaimState {
  key: string;
  uid: string;
  namespace: string;
  labels: Labels;
  createdAt: string;
  /** The claim was generated from the Service with the same key, and so owns that Service's status. */
  ownsService: boolean;
  /** In the allocation index, the last accepted spec, so that an edit affects others only once it is accepted. */
  spec: ClaimSpec;
  grants: Grant[];
  listeners: ActiveListener[];
  mode?: Forwarding['mode'];
  /** The addresses that the claim had before a restore from a backup, as the claim itself states them. */
  former?: Address[];
  /** The claim is to give up the addresses in `from`, once it can have one from `pool`. */
  renumber?: { pool: string; from: string[] };
}

export const isPod = ({ spec }: Pick<ClaimState, 'spec'>): boolean => !!spec.backend?.pod;

/** What a claim asks for, as if it had nothing yet. */
export function requestOf(claim: LoadBalancerClaim): ClaimState {
  const { metadata, spec } = claim;
  const former = formerOfClaim(claim);
  const [pool, ...from] = parseList(metadata.annotations?.[Annotation.renumber]);
  return {
    former: former && parseAddresses(former.addresses),
    renumber: pool ? { pool, from } : undefined,
    key: keyOf(metadata),
    uid: metadata.uid,
    namespace: metadata.namespace ?? '',
    labels: metadata.labels ?? {},
    createdAt: metadata.creationTimestamp,
    ownsService: sourceOf(claim) === 'service',
    spec,
    grants: [],
    listeners: [],
  };
}

/** A claim's state as its status reports it, for callers that cannot read the record. */
export function reportedStateOf(claim: LoadBalancerClaim): ClaimState {
  const { spec, status } = claim;
  return {
    ...requestOf(claim),
    spec: acceptedSpec(spec, status?.accepted),
    grants: (status?.addresses ?? []).flatMap((grant) => {
      const address = parseAddress(grant.address);
      return address ? { ...grant, address } : [];
    }),
    listeners: status?.listeners?.map((listener) => ({ ...listener, unconfirmed: undefined })) ?? [],
    mode: status?.forwarding?.mode,
  };
}

export const byAge = (a: ClaimState, b: ClaimState): number =>
  ascending(a.createdAt, b.createdAt) || ascending(a.key, b.key);
