/**
 * Divides a Gateway route's new flows by weight. One hash picks a group of targets with equal weight, or a rejection. A
 * second hash picks the target within the group.
 */
import type { Target } from './targets.ts';

export const SHARE_HASH = { modulus: 1 << 20, seed: 2 };

/**
 * `count` targets from `offset` on get the flows whose hash is below `limit` and that no earlier share took. A share
 * with no targets rejects its flows.
 */
export interface Share {
  limit: number;
  offset: number;
  count: number;
}

/** Returns the shares, and the targets in the order that they index. There are no shares if flows are spread evenly. */
export function sharesOf(among: Target[], refusedShare = 0): { targets: Target[]; shares?: Share[] } {
  const weights = [...new Set(among.map(({ weight }) => weight))];
  if (weights.length < 2 && refusedShare === 0) return { targets: among };
  const groups = weights.map((weight) => among.filter((target) => target.weight === weight));
  const total = among.reduce((sum, { weight = 1 }) => sum + weight, 0);
  const limitAt = (share: number): number => Math.round(share * SHARE_HASH.modulus);
  let [offset, reached] = [0, refusedShare];
  const shares = groups.map(({ length: count }, index): Share => {
    reached += ((1 - refusedShare) * count * (weights[index] ?? 1)) / total;
    offset += count;
    return { limit: limitAt(reached), offset: offset - count, count };
  });
  return {
    targets: groups.flat(),
    shares: [...(refusedShare > 0 ? [{ limit: limitAt(refusedShare), offset: 0, count: 0 }] : []), ...shares],
  };
}
