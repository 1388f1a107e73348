/**
 * The rules for the pools' deny lists. The prefixes are in a hash set, with one lookup for each prefix length. An
 * interval set would take a single lookup, but `nft` reads all interval sets whenever kube-proxy changes an element of
 * its own.
 */
import { type Family, hostLength, type Prefixed, subnetOf } from '../../../api/values/address.ts';
import { isIn, masked, packetMark, prefixOf, type Rule, verdict } from '../../linux/nftables/expressions.ts';
import type { Bytes } from '../../linux/nftables/sets.ts';
import { IP, rule } from './fields.ts';
import { digestOf, type NamedChain } from './parts.ts';
import { element } from './table-sets.ts';

export const DENY_SET = 'denied_prefixes';
/** Prefix lengths are grouped by this many. One lookup of a gate, a shorter prefix, rules out a whole group. */
const GROUP = 4;
const GATE = 0x100;

export type Prefix = Required<Prefixed>;

/** The prefix length of a prefix's gate. Single hosts are the bulk of most lists, so they get none. */
const gateLengthOf = (family: Family, length: number): number | undefined =>
  length > GROUP && length < hostLength(family) ? Math.floor((length - 1) / GROUP) * GROUP : undefined;

/** The first part of a key, from the pool's number and a length. */
const tagOf = (pool: number, length: number, flag = 0): number => (pool << 12) | flag | length;

function keyOf(pool: number, { address, prefixLength }: Prefix, flag = 0): Bytes {
  const network = { ...address, value: subnetOf({ address, prefixLength }).first };
  return element(address.family, DENY_SET, [tagOf(pool, prefixLength, flag), network])[1];
}

/** The keys that a prefix needs in the set: its own, and then its gate's. */
export function denyKeysOf(pool: number, prefix: Prefix): Bytes[] {
  const gate = gateLengthOf(prefix.address.family, prefix.prefixLength);
  return [keyOf(pool, prefix), ...(gate ? [keyOf(pool, { ...prefix, prefixLength: gate }, GATE)] : [])];
}

/** The chains for a pool whose prefixes have these lengths. The first leads to the others. */
export function denyChains(family: Family, pool: number, lengths: number[]): NamedChain[] {
  const has = (length: number, flag = 0): Rule =>
    isIn([masked(packetMark, 0, tagOf(pool, length, flag)), prefixOf(IP[family].source, family, length)], DENY_SET);
  const test = (length: number): Rule => rule(has(length), verdict({ goto: 'denied_by_pool' }));
  const nameOf = (kind: string, some: number[]): string => `${kind}_${pool}_${digestOf(some.join())}`;
  const gates = [...new Set(lengths.map((length) => gateLengthOf(family, length)))];
  const groups = gates.map((gate) => ({
    gate,
    own: lengths.filter((length) => gateLengthOf(family, length) === gate),
  }));
  const gated = groups.filter(({ gate, own }) => gate && own.length > 1);
  const first = (): Rule[] =>
    groups.flatMap((group) =>
      gated.includes(group)
        ? [rule(has(group.gate!, GATE), verdict({ jump: nameOf('deny_group', group.own) }))]
        : group.own.map(test),
    );
  return [
    [nameOf('deny', lengths), first],
    ...gated.map(({ own }): NamedChain => [nameOf('deny_group', own), () => own.map(test)]),
  ];
}
