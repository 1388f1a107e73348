import { addressOf, hostLength, parsePrefixed, subnetOf } from '../api/address.ts';
import { tidy } from '../api/text.ts';

export interface SourceRanges {
  /** Canonical CIDRs. Absent admits everybody, and empty admits nobody. */
  admitted?: string[];
  invalid: string[];
}

/** A bad entry admits nobody, and so does a family that no entry names: a mistake closes rather than opens. */
export function readSourceRanges(entries: readonly string[] = []): SourceRanges {
  const texts = tidy(entries);
  const admitted = texts.flatMap((text) => {
    const cidr = parsePrefixed(text);
    if (!cidr) return [];
    const { family, first } = subnetOf(cidr);
    return `${addressOf(family, first).text}/${cidr.prefixLength ?? hostLength(family)}`;
  });
  return {
    admitted: texts.length > 0 ? tidy(admitted) : undefined,
    invalid: texts.filter((text) => !parsePrefixed(text)),
  };
}
