/** Checks a pool's advertisements. */
import type { Advertisement } from '../../api/bgp.ts';
import type { PoolSpec } from '../../api/pool.ts';
import { FAMILIES, type Family, formatRange, hostLength } from '../../api/values/address.ts';
import { quote } from '../../api/values/text.ts';
import type { Interval } from '../../lib/intervals.ts';
import { parseCommunity } from './communities.ts';
import { aggregationOf } from './routing.ts';

type Ranges = Record<Family, Interval[]>;

/** An aggregate that reached beyond the pool would draw other machines' traffic. */
function aggregationErrors(advertisement: Advertisement, family: Family, ranges: Ranges | undefined): string[] {
  const length = aggregationOf(advertisement, family);
  const field = `aggregationLength${family === 'IPv4' ? '' : 'V6'}`;
  const size = 1n << BigInt(hostLength(family) - length);
  if (!ranges) return size > 1n ? [`${field}: an outside source has no known ranges to aggregate; remove it`] : [];
  return ranges[family]
    .filter(({ first, last }) => first % size !== 0n || (last + 1n) % size !== 0n)
    .map((range) => `${field}: a /${length} would reach beyond ${formatRange({ family, ...range })}`);
}

/** `ranges` is undefined for an outside pool. */
export const advertisementErrors = ({ bgp = [] }: PoolSpec, ranges: Ranges | undefined): string[] =>
  bgp.flatMap((advertisement, index) =>
    [
      ...(advertisement.communities ?? [])
        .filter((text) => !parseCommunity(text))
        .map((text) => `communities: ${quote(text)} is not like 65000:100 or 65000:1:2`),
      ...FAMILIES.flatMap((family) => aggregationErrors(advertisement, family, ranges)),
    ].map((message) => `bgp[${index}].${message}`),
  );
