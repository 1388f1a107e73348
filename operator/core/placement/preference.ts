/** Ranks the eligible nodes for an address. */
import type { Candidate, Needs } from './candidate.ts';
import type { FlawOf } from './eligibility.ts';
import { matches } from './selector.ts';

export const scoreOf = ({ labels }: Candidate, { preferredNodes = [] }: Needs): number =>
  preferredNodes.reduce((sum, { weight, selector }) => sum + (matches(selector, labels) ? weight : 0), 0);

/** The nodes with the highest score. `lastChoice` nodes count only if there is no other. */
export function bestOf(eligible: readonly Candidate[], needs: Needs): Candidate[] {
  const sound = eligible.filter(({ lastChoice }) => !lastChoice);
  const choices = sound.length > 0 ? sound : eligible;
  const highest = Math.max(...choices.map((node) => scoreOf(node, needs)));
  return choices.filter((node) => scoreOf(node, needs) === highest);
}

/** The first `count` eligible nodes in the order of `compare`. `flawOf` is called only for a node that would rank. */
export function firstEligible(
  nodes: readonly Candidate[],
  { count, flawOf }: { count: number; flawOf: FlawOf },
  compare: (a: Candidate, b: Candidate) => number,
): Candidate[] {
  let best: Candidate[] = [];
  for (const node of nodes) {
    const last = best[count - 1];
    if ((!last || compare(node, last) < 0) && !flawOf(node)) best = [...best, node].sort(compare).slice(0, count);
  }
  return best;
}
