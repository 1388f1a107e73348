import {
  addressOf,
  FAMILIES,
  type Family,
  formatRange,
  hostLength,
  parsePrefixed,
  parseRange,
  type Range,
  subnetOf,
} from '../../api/values/address.ts';
import { quote, tidy } from '../../api/values/text.ts';
import { intersect, merge } from '../../lib/intervals.ts';

export interface SourceRanges {
  /** Canonical CIDRs. Absent admits everybody, and empty admits nobody. */
  admitted?: string[];
  invalid: string[];
}

/** A bad entry admits nobody, and so does a family that no entry names: a mistake closes rather than opens. */
export function readSourceRanges(entries: readonly string[] = []): SourceRanges {
  const texts = tidy(entries);
  const invalid: string[] = [];
  const admitted = texts.flatMap((text) => {
    const cidr = parsePrefixed(text);
    if (!cidr) invalid.push(text);
    if (!cidr) return [];
    const { family, first } = subnetOf(cidr);
    const network = first === cidr.address.value ? cidr.address : addressOf(family, first);
    return `${network.text}/${cidr.prefixLength ?? hostLength(family)}`;
  });
  return { admitted: texts.length > 0 ? tidy(admitted) : undefined, invalid };
}

export const cidrErrors = (source: string, entries: readonly string[] | undefined): string[] =>
  readSourceRanges(entries).invalid.map((text) => `${source}: ${quote(text)} is not a CIDR`);

/** The entries of one family, in order and without overlaps. */
export const rangesIn = (family: Family, entries: readonly string[] = []): Range[] =>
  merge(entries.flatMap((text) => parseRange(text) ?? []).filter((range) => range.family === family));

/** The clients that both a claim and its address's pool admit. */
export function withinPool(own: string[] | undefined, ofPool: string[] | undefined): string[] | undefined {
  if (!own || !ofPool) return own ?? ofPool;
  return FAMILIES.flatMap((family) =>
    intersect(rangesIn(family, own), rangesIn(family, ofPool)).map((range) => formatRange({ ...range, family })),
  );
}
