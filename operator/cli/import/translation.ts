/** What the importers have in common. */
import * as z from 'zod';
import { addressOf, formatRange, parsePrefixed, parseRange } from '../../api/values/address.ts';
import type { PeerSpec } from '../../api/bgp.ts';
import type { PoolSpec } from '../../api/pool.ts';
import { quote } from '../../api/values/text.ts';
import type { Query, Source } from './sources.ts';

export interface Translation {
  pools: { name: string; spec: PoolSpec }[];
  peers: { name: string; spec: PeerSpec }[];
  /** What has no equivalent, or works otherwise. */
  notes: string[];
}

export interface Importer {
  queries: Query[];
  /** What the input must hold, for the message if it does not. */
  expects: string;
  /** Turns other formats into the objects that `translate` reads. */
  prepare?: (sources: Source[]) => Source[];
  translate: (sources: Source[]) => Translation;
}

/** YAML reads `2024` and `true` as other things than the text that was meant. */
export const scalar = z.union([z.string(), z.number(), z.boolean()], 'expected text').transform(String);

/** An address, CIDR or range, as a pool takes it. Both projects ignore a CIDR's host bits, which a pool refuses. */
export function poolEntry(text: string, refuse: (cause: string) => never): string {
  const range = parseRange(text) ?? refuse(`${quote(text)} is not an address, a CIDR or a range from low to high`);
  const length = parsePrefixed(text)?.prefixLength;
  return length === undefined ? formatRange(range) : `${addressOf(range.family, range.first).text}/${length}`;
}

/** A password is never printed, so its Secret is for the user to make. */
export const passwordNote = (peer: string, secret: string): string =>
  `BgpPeer ${peer} starts no session until the Secret ${secret} in Berth's namespace has its password, under the key password`;

/** Both projects say only that a router is several hops away, and not how many. */
export const MULTIHOP = 255;
