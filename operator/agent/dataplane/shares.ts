/** How a route's new flows are divided. One hash picks among the targets of equal weight, or a refusal. Another then picks the target. */
import type { Target } from './targets.ts';

export const SHARE_HASH = { modulus: 1 << 20, seed: 2 };

/** The targets from `offset` on get the flows whose hash is below `limit`, unless an earlier share does. With none, those are refused. */
export interface Share {
  limit: number;
  offset: number;
  count: number;
}

/** The targets in the order that the shares count them. There are no shares if all flows are spread evenly. */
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
