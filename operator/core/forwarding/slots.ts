/**
 * Shares a Service's flows among its backend nodes. Every node computes the same from the claim, so none tells another
 * of a flow. docs/architecture.md describes how the results are used.
 */
import { createHash } from 'node:crypto';
import { ascending } from '../../lib/ascending.ts';

/** A flow's hash picks one of these, and each has its own order of the nodes. */
export const BUCKETS = 256;
/** Buckets are halved until the lightest node has this many slots, which keeps its share within an eighth of fair. */
const FEWEST_SLOTS = 8;
const MOST_SLOTS = 4096;

export interface BackendNode {
  name: string;
  /** How many of its pods take new flows. A node with none may still have old ones. */
  weight: number;
  /** It does not answer heartbeats. */
  isDown: boolean;
}

/** For each bucket, the node that gets a packet next. A bucket with no such node is absent. */
export type Hops = Map<number, string>;

/** The order of the nodes in each bucket. That of two nodes depends on their names alone, so no views can disagree on it. */
export class Ranking {
  readonly #scores = new Map<string, Buffer>();

  /** Negative if `a` comes before `b`. */
  compare(bucket: number, a: string, b: string): number {
    return this.score(bucket, a) - this.score(bucket, b) || ascending(a, b);
  }

  score(bucket: number, node: string): number {
    const scores =
      this.#scores.get(node) ??
      createHash('shake128', { outputLength: 4 * BUCKETS })
        .update(node)
        .digest();
    this.#scores.set(node, scores);
    return scores.readUInt32BE(4 * bucket);
  }

  /** The first living node of each bucket, or the first that comes after `after`, which need not be one of them. */
  hops(nodes: BackendNode[], after?: string): Hops {
    const hops: Hops = new Map();
    for (let bucket = 0; bucket < BUCKETS; bucket++) {
      for (const { name, isDown } of nodes) {
        if (isDown || (after !== undefined && this.compare(bucket, name, after) <= 0)) continue;
        const best = hops.get(bucket);
        if (best === undefined || this.compare(bucket, name, best) < 0) hops.set(bucket, name);
      }
    }
    return hops;
  }
}

const totalWeight = (nodes: BackendNode[]): number => nodes.reduce((sum, { weight }) => sum + weight, 0);

/** Divides `count` by weight into whole numbers that add up to it. */
function quotasOf(nodes: BackendNode[], count: number): number[] {
  const total = totalWeight(nodes);
  let [weightSoFar, given] = [0, 0];
  return nodes.map(({ weight }) => {
    const quota = Math.round((count * (weightSoFar += weight)) / total) - given;
    given += quota;
    return quota;
  });
}

/** Gives out the free slots by weight, each to a node that ranks as early in its bucket as the quotas allow. */
function fill(slots: (string | undefined)[], nodes: BackendNode[], ranking: Ranking): void {
  const free = Array.from({ length: BUCKETS }, (): number[] => []);
  for (const [slot, owner] of slots.entries()) if (owner === undefined) free[bucketOf(slot, slots.length)]!.push(slot);
  const quotas = quotasOf(nodes, free.flat().length);
  const offers = free.flatMap(({ length }, bucket) =>
    length > 0 ? nodes.map(({ name }, node) => ({ bucket, node, score: ranking.score(bucket, name) })) : [],
  );
  for (const { bucket, node } of offers.sort((a, b) => a.score - b.score)) {
    for (const slot of free[bucket]!.splice(0, quotas[node])) {
      slots[slot] = nodes[node]!.name;
      quotas[node]!--;
    }
  }
}

/** The kernel scales a hash down to its modulus, so neighbouring slots share a bucket. */
export const bucketOf = (slot: number, slots: number): number => Math.floor((slot * BUCKETS) / slots);

/** For each slot, the node that takes its new flows. Only a down node's slots change hands. It is empty if no node can. */
export function assignSlots(all: BackendNode[], ranking: Ranking): string[] {
  const nodes = all.filter(({ weight }) => weight > 0).sort((a, b) => ascending(a.name, b.name));
  const living = nodes.filter(({ isDown }) => !isDown);
  if (living.length === 0) return [];
  const lightest = Math.min(...nodes.map(({ weight }) => weight)) / totalWeight(nodes);
  let count = BUCKETS;
  while (count * lightest < FEWEST_SLOTS && count < MOST_SLOTS) count *= 2;

  const slots = Array.from<string | undefined>({ length: count });
  fill(slots, nodes, ranking);
  const alive = new Set<string | undefined>(living.map(({ name }) => name));
  const kept = slots.map((owner) => (alive.has(owner) ? owner : undefined));
  fill(kept, living, ranking);
  return kept as string[];
}

/**
 * The slots in which a node takes a new TCP connection that reaches it: its own, and those whose owner ranks before it.
 * Such an owner has let the connection pass, so it knows something that this node does not know yet.
 */
export function slotsTakenBy(node: string, slots: string[], ranking: Ranking): number[] {
  if (!slots.includes(node)) return [];
  return slots.flatMap((owner, slot) => (ranking.compare(bucketOf(slot, slots.length), owner, node) <= 0 ? slot : []));
}
