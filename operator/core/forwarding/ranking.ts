/** Ranks a Service's nodes for each bucket of the flow hash, by rendezvous hashing, to choose a slot's backups. */
import { createHash } from 'node:crypto';
import { ascending } from '../../lib/ascending.ts';

export const BUCKETS = 256;

/** The kernel scales a hash down to its modulus, so neighbouring slots share a bucket. */
export const bucketOf = (slot: number, slots: number): number => Math.floor((slot * BUCKETS) / slots);

/** The order of two nodes in a bucket depends only on their names, so all agents agree on it. */
export class Ranking {
  readonly #scores = new Map<string, Buffer>();

  /** Negative if `a` comes before `b`. */
  compare(bucket: number, a: string, b: string): number {
    return this.#score(bucket, a) - this.#score(bucket, b) || ascending(a, b);
  }

  /** The first `count` of these nodes, in order. */
  first(bucket: number, count: number, nodes: readonly string[]): string[] {
    const best: string[] = [];
    for (const node of nodes) {
      let place = best.length;
      while (place > 0 && this.compare(bucket, node, best[place - 1]!) < 0) place--;
      if (place >= count) continue;
      best.splice(place, 0, node);
      best.length = Math.min(best.length, count);
    }
    return best;
  }

  #score(bucket: number, node: string): number {
    if (!this.#scores.has(node))
      this.#scores.set(
        node,
        createHash('shake128', { outputLength: 4 * BUCKETS })
          .update(node)
          .digest(),
      );
    return this.#scores.get(node)!.readUInt32BE(4 * bucket);
  }
}
