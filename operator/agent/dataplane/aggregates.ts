import { FAMILIES, type Family, parseRange, type Range } from '../../api/values/address.ts';
import { Counts } from '../../lib/counts.ts';
import { merge, textOfRanges } from '../../lib/intervals.ts';
import { isIn, isNotIn, nextHopOf, rangesOf, type Rule } from '../linux/nftables/expressions.ts';
import { ARPHRD_ETHER, drop, inLink, IP, isForThisMac, rule } from './firewall/fields.ts';
import type { KeyedParts } from './firewall/keyed-parts.ts';
import { digestOf, type Parts } from './firewall/parts.ts';
import { element } from './firewall/table-sets.ts';

/** A packet whose next hop is within the ranges passes, as that hop is a neighbour that has the address. */
const rulesOf = (family: Family, ranges: Range[]): Rule[] => [
  rule(
    isIn([inLink], 'shared_links'),
    isIn([IP[family].destination], rangesOf(family, ranges)),
    isForThisMac,
    isNotIn([nextHopOf(family)], rangesOf(family, ranges)),
    drop,
  ),
];

function partsOf(family: Family, ranges: Range[]): Parts {
  const name = `unused_${digestOf(textOfRanges(ranges))}`;
  const elements = [element(family, 'aggregates', [ARPHRD_ETHER], { jump: name })];
  return { table: family, elements, chains: [[name, () => rulesOf(family, ranges)]] };
}

/** Drops packets for a BGP aggregate's unused addresses, which would otherwise loop between node and router. */
export class Aggregates {
  readonly #parts: KeyedParts;
  readonly #prefixes = new Counts<string>();
  #hasChanged = false;

  constructor(parts: KeyedParts) {
    this.#parts = parts;
  }

  /** Replaces the aggregate prefixes that one VIP contributes. */
  replace(before: string[] = [], now: string[] = []): void {
    for (const prefix of now) if (this.#prefixes.add(prefix, 1)) this.#hasChanged = true;
    for (const prefix of before) if (this.#prefixes.add(prefix, -1)) this.#hasChanged = true;
  }

  /** Updates the rules if the prefixes have changed. Call it before each commit. */
  finish(): void {
    if (!this.#hasChanged) return;
    this.#hasChanged = false;
    const all = [...this.#prefixes.keys()].flatMap((prefix) => parseRange(prefix) ?? []);
    for (const family of FAMILIES) {
      const ranges = merge(all.filter((range) => range.family === family));
      this.#parts.set(`the ${family} aggregates`, ranges[0] && partsOf(family, ranges));
    }
  }
}
