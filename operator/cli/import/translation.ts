/** What the importers have in common. */
import * as z from 'zod';
import {
  type Address,
  addressOf,
  contains,
  FAMILIES,
  formatRange,
  parsePrefixed,
  parseRange,
  subnetOf,
} from '../../api/values/address.ts';
import type { PeerSpec } from '../../api/bgp.ts';
import type { PoolSpec } from '../../api/pool.ts';
import { quote } from '../../api/values/text.ts';
import { merge } from '../../lib/intervals.ts';
import type { InputObject } from './source.ts';
import type { Query } from './sources.ts';

export interface Translation {
  pools: { name: string; spec: PoolSpec }[];
  peers: { name: string; spec: PeerSpec }[];
  /** Messages about settings that have no equivalent in Berth, or that work differently. */
  notes: string[];
}

export interface Importer {
  queries: Query[];
  /** Names what the input must contain, for the message when it is missing. */
  expects: string;
  /** Turns other formats into the objects that `translate` reads. */
  prepare?: (sources: InputObject[]) => InputObject[];
  translate: (sources: InputObject[]) => Translation;
}

/** Schema for a string. It also converts numbers and booleans, which YAML makes of an unquoted `2024` or `true`. */
export const scalar = z.union([z.string(), z.number(), z.boolean()], 'expected text').transform(String);

/**
 * Normalizes an address, CIDR or range for a VipPool. Clears a CIDR's host bits, which other load balancers ignore and
 * a VipPool rejects.
 */
export function poolEntry(text: string, refuse: (cause: string) => never): string {
  const range = parseRange(text) ?? refuse(`${quote(text)} is not an address, a CIDR or a range from low to high`);
  const length = parsePrefixed(text)?.prefixLength;
  return length === undefined ? formatRange(range) : `${addressOf(range.family, range.first).text}/${length}`;
}

/** The fewest entries of a pool that hold these addresses. */
export const entriesOf = (addresses: Address[]): string[] =>
  FAMILIES.flatMap((family) =>
    merge(addresses.flatMap(({ family: own, value }) => (own === family ? { first: value, last: value } : []))).map(
      (range) => formatRange({ ...range, family }),
    ),
  );

/** The first and last address of a CIDR entry. Empty if the entry is not a CIDR, or has two addresses or fewer. */
export function endsOf(entry: string): string[] {
  const cidr = parsePrefixed(entry);
  const range = cidr?.prefixLength === undefined ? undefined : subnetOf(cidr);
  if (!range || range.last - range.first < 2n) return [];
  return [range.first, range.last].map((end) => addressOf(range.family, end).text);
}

export const poolWith = (address: Address, pools: Translation['pools']): Translation['pools'][number] | undefined =>
  pools.find(({ spec }) => spec.addresses?.some((entry) => contains(parseRange(entry)!, address)));

export function announceFor(byL2: boolean, byBgp: boolean): PoolSpec['announce'] {
  if (byBgp) return byL2 ? ['L2', 'BGP'] : ['BGP'];
  return byL2 ? undefined : [];
}

/** Tells the user to create a peer's password Secret, since the import never prints a password. */
export const passwordNote = (peer: string, secret: string): string =>
  `BgpPeer ${peer} starts no session until the Secret ${secret} in Berth's namespace has its password, under the key password`;

/** The hop limit for multihop peers. MetalLB and kube-vip say only that a router is several hops away, not how many. */
export const MULTIHOP = 255;
