/**
 * Plans the slot table of a direct Service. A flow's hash picks a slot. Each slot has an owner, which takes its new
 * flows, and earlier owners, which may still have old ones. Together they are the slot's holders.
 */
import type { SlotTable } from '../../api/entry.ts';
import { ascending } from '../../lib/ascending.ts';
import { Counts } from '../../lib/counts.ts';
import { bucketOf, BUCKETS, Ranking } from './ranking.ts';

/** The table doubles until the lightest node has this many slots, which keeps its share within an eighth of fair. */
const FEWEST_SLOTS = 8;
/** Users rely on the weights that they set, so a table with weights has more slots. */
export const FEWEST_WEIGHTED_SLOTS = 32;
const MOST_SLOTS = 16_384;
/** A slot with `toBalance` holders is not moved just to equalize shares. No slot has more than `ever` holders. */
export const MOST_HOLDERS = { toBalance: 10, ever: 13 };
/** With at most this many nodes, all are recorded as backups, as a choice by bucket would fragment the ranges. */
const FEW_BACKUPS = 4;
/** With `inherits`, how many of each bucket's first-ranked nodes the first table lists as earlier owners. */
export const INHERITED = 6;

export interface TableNode {
  name: string;
  /** How many of the node's pods take new flows, or the sum of their weights. */
  weight: number;
  /** The ids of the node's endpoints, including those that are not ready. */
  pods: string[];
}

export interface TableFacts {
  before?: SlotTable;
  fewestSlots?: number;
  /** The Service has been forwarded directly without a table. */
  inherits?: boolean;
  /** Whether a pod that is no longer an endpoint has also stopped running. */
  hasEnded: (node: string, pod: string) => boolean;
}

/** A node, with the pods that it had while it took the slot's flows. */
type SlotOwner = SlotTable['holders'][number];

function slotCountFor(ready: TableNode[], { before, fewestSlots = FEWEST_SLOTS }: TableFacts): number {
  const total = ready.reduce((sum, { weight }) => sum + weight, 0);
  const lightest = ready.reduce((least, { weight }) => Math.min(least, weight / total), 1);
  let slots = before?.slots ?? BUCKETS;
  while (slots * lightest < fewestSlots && slots < MOST_SLOTS) slots *= 2;
  return slots;
}

/** How many slots each node lacks for its share. Shares are rounded up for the nodes that have the most already. */
function shortfallsOf(ready: TableNode[], slots: SlotOwner[][]): Map<string, number> {
  const owned = new Counts<string>();
  for (const [owner] of slots) if (owner) owned.add(owner.node, 1);
  const total = ready.reduce((sum, { weight }) => sum + weight, 0);
  const shares = ready.map(({ name, weight }) => {
    const exact = (slots.length * weight) / total;
    return {
      name,
      isWhole: exact % 1 === 0,
      whole: Math.floor(exact),
      lacks: Math.floor(exact) - (owned.get(name) ?? 0),
    };
  });
  const spare = slots.length - shares.reduce((sum, { whole }) => sum + whole, 0);
  const uneven = shares.filter(({ isWhole }) => !isWhole).sort((a, b) => a.lacks - b.lacks);
  for (const share of uneven.slice(0, spare)) share.lacks++;
  return new Map(shares.map(({ name, lacks }) => [name, lacks]));
}

/** Moves slots from nodes that have too many to nodes that lack some. `own` makes a node a slot's owner. */
function rebalance(slots: SlotOwner[][], lacks: Map<string, number>, own: (slot: number, node: string) => void): void {
  const isFree = (slot: number): boolean => !lacks.has(slots[slot]![0]?.node ?? '');
  const isSpare = (slot: number): boolean => isFree(slot) || lacks.get(slots[slot]![0]!.node)! < 0;
  const release = (slot: number): void => {
    if (!isFree(slot)) lacks.set(slots[slot]![0]!.node, lacks.get(slots[slot]![0]!.node)! + 1);
  };
  const give = (slot: number, node: string): void => {
    lacks.set(node, lacks.get(node)! - 1);
    own(slot, node);
  };
  // Earlier owners get slots first, as that adds no holder to the slot.
  for (const [slot, holders] of slots.entries()) {
    const isFull = isFree(slot) && holders.length >= MOST_HOLDERS.toBalance;
    const earlier = holders.find(({ node }) => lacks.has(node) && (isFull || lacks.get(node)! > 0));
    if (!earlier || !isSpare(slot)) continue;
    release(slot);
    give(slot, earlier.node);
  }
  const moving: number[] = [];
  const shortestFirst = [...slots.keys()].sort((a, b) => slots[a]!.length - slots[b]!.length || b - a);
  for (const slot of shortestFirst) {
    if (!isFree(slot) && !(isSpare(slot) && slots[slot]!.length < MOST_HOLDERS.toBalance)) continue;
    release(slot);
    moving.push(slot);
  }
  const takers = [...lacks].flatMap(([node, count]) => Array.from({ length: Math.max(0, count) }, () => node));
  moving.sort((a, b) => a - b).forEach((slot, index) => give(slot, takers[index]!));
}

function encode(slots: SlotOwner[][]): SlotTable {
  const [indexes, ranges] = [new Map<SlotOwner, number>(), [] as number[][]];
  const indexOf = (holder: SlotOwner): number => indexes.get(holder) ?? indexes.set(holder, indexes.size).get(holder)!;
  let last: SlotOwner[] = [];
  for (const [slot, holders] of slots.entries()) {
    if (slot === 0 || holders.length !== last.length || holders.some((holder, index) => holder !== last[index]))
      ranges.push([slot, ...holders.map(indexOf)]);
    last = holders;
  }
  return { slots: slots.length, holders: [...indexes.keys()], ranges };
}

/** Interns holders: the same node and pods always give the same object. */
class Holders {
  readonly #known = new Map<string, SlotOwner>();
  readonly #now = new Map<string, SlotOwner>();
  /** The holders of the previous table, without the pods that have ended. */
  readonly before: SlotOwner[];

  constructor(nodes: TableNode[], { before, hasEnded }: TableFacts) {
    const running = new Map(nodes.map(({ name, pods }) => [name, new Set(pods)]));
    this.before = (before?.holders ?? []).map(({ node, pods }) => {
      const onNode = running.get(node) ?? running.set(node, new Set()).get(node)!;
      const left = pods.filter((pod) => onNode.has(pod) || !hasEnded(node, pod));
      for (const pod of left) onNode.add(pod);
      return this.#of(node, left);
    });
    for (const [node, pods] of running) this.#now.set(node, this.#of(node, [...pods].sort()));
  }

  /** A node with all the pods that may have a flow now. */
  now(node: string): SlotOwner {
    return this.#now.get(node)!;
  }

  #of(node: string, pods: string[]): SlotOwner {
    const key = `${node} ${pods.join()}`;
    return this.#known.get(key) ?? this.#known.set(key, { node, pods }).get(key)!;
  }
}

/** For each slot, the nodes that may have been taking its flows as backups, without being listed in the table. */
function backupsAmong(nodes: TableNode[], depth: number, slots: number): (slot: number) => string[] {
  const [names, ranking, byBucket] = [nodes.map(({ name }) => name), new Ranking(), [] as string[][]];
  if (names.length <= Math.max(depth, FEW_BACKUPS)) return () => names;
  return (slot) => (byBucket[bucketOf(slot, slots)] ??= ranking.first(bucketOf(slot, slots), depth, names));
}

/** The next table. It moves as few slots as equal shares allow, and forgets a holder once its pods have ended. */
export function planTable(all: TableNode[], facts: TableFacts): SlotTable {
  const { before, inherits } = facts;
  const nodes = all.toSorted((a, b) => ascending(a.name, b.name));
  const ready = nodes.filter(({ weight }) => weight > 0);
  const [count, holders] = [slotCountFor(ready, facts), new Holders(nodes, facts)];
  const slots = Array.from({ length: count }, (): SlotOwner[] => []);
  for (const [index, [first = 0, ...listed]] of before?.ranges.entries() ?? []) {
    const [owner, ...earlier] = listed.map((each) => holders.before[each]!);
    const kept = owner ? [holders.now(owner.node), ...earlier].filter(({ pods }, at) => at === 0 || pods[0]) : [];
    const [end, scale] = [before!.ranges[index + 1]?.[0] ?? before!.slots, count / before!.slots];
    slots.fill(kept, first * scale, end * scale);
  }

  const lacks = shortfallsOf(ready, slots);
  const wasBackedUp = slots.map(([owner]) => (before ? !lacks.has(owner?.node ?? '') : !!inherits));
  const without = (slot: number, node: string): SlotOwner[] => slots[slot]!.filter((holder) => holder.node !== node);
  if (ready.length > 0)
    rebalance(slots, lacks, (slot, node) => (slots[slot] = [holders.now(node), ...without(slot, node)]));

  const backupsOf = before ? backupsAmong(ready, 1, count) : backupsAmong(nodes, INHERITED, count);
  const withBackups = (listed: SlotOwner[], backups: string[]): SlotOwner[] => [
    ...listed.map((holder) => (backups.includes(holder.node) ? holders.now(holder.node) : holder)),
    ...backups.flatMap((node) => (listed.some((holder) => holder.node === node) ? [] : holders.now(node))),
  ];
  return encode(
    slots.map((listed, slot) =>
      (wasBackedUp[slot] ? withBackups(listed, backupsOf(slot)) : listed)
        .filter(({ pods }) => pods.length > 0)
        .slice(0, MOST_HOLDERS.ever),
    ),
  );
}
