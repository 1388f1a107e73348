/** Where a node sends a direct Service's packet that belongs to none of its own flows. See docs/architecture.md. */
import { bucketOf, BUCKETS, Ranking } from './ranking.ts';
import { MOST_HOLDERS } from './slot-table.ts';

/**
 * A search counts its steps in the packet's hop limit, with values that no client's packet has. The last step, back to
 * the node that takes new flows, arrives with `last`. With the entry node's hand-over, and one more after the last
 * step, a packet is handed over at most 16 times.
 */
export const SEARCH_HOP_LIMITS = { first: 175, last: 162 };

/**
 * Backups extend a search to `usualNodes` nodes. It has at least `fewest` backups, and `ready` of them have a ready
 * pod.
 */
const BACKUPS = { usualNodes: 6, fewest: 3, ready: 2 };

export interface BackendNode {
  name: string;
  /** The node has a pod that takes new flows. */
  isReady: boolean;
  /** The node does not answer heartbeats. */
  isDown: boolean;
  /** The slot table has made the node an owner, and its ready pod is not known here yet. */
  isAwaited?: boolean;
}

/** Neighbouring slots with the same holders, the owner first. */
export interface SlotRange {
  first: number;
  holders: string[];
  /** The holders that still have a serving endpoint from their time as the owner. */
  serving: string[];
}

/** What one node knows of a Service. There is no `table` while some agent is of a release without slot tables. */
export interface SearchView {
  self: string;
  nodes: BackendNode[];
  table?: { slots: number; ranges: SlotRange[] };
}

/**
 * What a search looks for. A TCP `connection` may be on any holder or backup. A `session` is a UDP flow, or a client's
 * affinity to a pod. Every new session causes a search, so only the serving holders are asked for one.
 */
export type SoughtFlow = 'connection' | 'session';

/**
 * The steps of a search. `entry` is for a packet from outside, and `guess` for one that its first node has no flow for.
 * `start` and `next` then visit all nodes that may have the flow. `end` is for a packet that none has kept.
 */
export type SearchStep = 'entry' | 'guess' | 'start' | 'next' | 'end';

/** Neighbouring slots that lead to one node. */
export interface HopRange {
  first: number;
  last: number;
  node: string;
}

/** Neighbouring slots in which every step leads to the same node. */
type Piece = Omit<HopRange, 'node'> & Partial<Record<SearchStep, string>>;

/** A search visits its nodes in the order of their names, so nodes that disagree on anything cannot form a loop. */
export class Search {
  readonly slots: number;
  readonly #view: SearchView;
  readonly #sought: SoughtFlow;
  readonly #ranking = new Ranking();
  readonly #nodes: { living: Set<string>; ready: Set<string>; awaited: Set<string> };
  readonly #ranked: { living: string[][]; ready: string[][] } = { living: [], ready: [] };
  #pieces?: Piece[];

  constructor(view: SearchView, sought: SoughtFlow) {
    const living = view.nodes.filter(({ isDown }) => !isDown);
    const namesOf = (nodes: BackendNode[]): Set<string> => new Set(nodes.map(({ name }) => name));
    [this.#view, this.#sought] = [view, sought];
    this.slots = view.table?.slots ?? BUCKETS;
    this.#nodes = {
      living: namesOf(living),
      ready: namesOf(living.filter(({ isReady }) => isReady)),
      awaited: namesOf(living.filter(({ isAwaited }) => isAwaited)),
    };
  }

  /** Where each slot leads at this step. A slot that leads to this node, or to none, is left out. */
  hopsOf(step: SearchStep): HopRange[] {
    const hops: HopRange[] = [];
    this.#pieces ??=
      this.#view.table?.ranges.flatMap((range, index, all) =>
        this.#piecesOf(range, all[index + 1]?.first ?? this.slots),
      ) ?? Array.from({ length: BUCKETS }, (_, bucket) => this.#pieceByRank(bucket));
    for (const { first, last, [step]: node } of this.#pieces) {
      if (node === undefined || node === this.#view.self) continue;
      const previous = hops.at(-1);
      if (previous?.node === node && previous.last === first - 1) previous.last = last;
      else hops.push({ first, last, node });
    }
    return hops;
  }

  #piecesOf(range: SlotRange, end: number): Piece[] {
    const { living, ready } = this.#nodes;
    const ranksBackups = this.#sought === 'connection' && living.size > BACKUPS.usualNodes;
    const width = ranksBackups || !ready.has(range.holders[0] ?? '') ? this.slots / BUCKETS : this.slots;
    const pieces: Piece[] = [];
    for (let first = range.first, last; first < end; first = last + 1) {
      last = Math.min(end, first - (first % width) + width) - 1;
      pieces.push({ first, last, ...this.stepsAt(first, range) });
    }
    return pieces;
  }

  /** Where each step leads from a node, in one slot of a range. */
  stepsAt(slot: number, { holders, serving }: SlotRange, self = this.#view.self): Partial<Record<SearchStep, string>> {
    const [bucket, { living }, isSession] = [bucketOf(slot, this.slots), this.#nodes, this.#sought === 'session'];
    const taker = this.#takerOf(holders, bucket);
    const asked = (isSession ? serving : holders).filter((name) => name !== taker && living.has(name));
    const all = isSession ? asked : [...asked, ...this.#backupsOf(holders, bucket).filter((name) => name !== taker)];
    const others = all.filter((name) => name !== self).sort();
    return {
      entry: taker ?? all[0],
      guess: taker === self && !isSession ? asked[0] : taker,
      start: others[0],
      next: others.find((name) => name > self),
      end: taker,
    };
  }

  /**
   * The node that takes a slot's new flows: its owner, or else its first backup. An earlier owner stands in for an
   * awaited one, because the controller sees nothing amiss, and so would list no backup in a later table.
   */
  #takerOf(holders: string[], bucket: number): string | undefined {
    const { awaited, ready } = this.#nodes;
    const candidates = awaited.has(holders[0] ?? '') ? holders : holders.slice(0, 1);
    return candidates.find((name) => ready.has(name)) ?? this.#first('ready', bucket)[0];
  }

  #backupsOf(holders: string[], bucket: number): string[] {
    const room = MOST_HOLDERS.ever - holders.length;
    const count = Math.min(room, Math.max(BACKUPS.fewest, BACKUPS.usualNodes - holders.length));
    const isOther = (name: string): boolean => !holders.includes(name);
    if (this.#nodes.living.size <= BACKUPS.usualNodes) return [...this.#nodes.living].filter(isOther).slice(0, room);
    const ready = this.#first('ready', bucket).filter(isOther).slice(0, BACKUPS.ready);
    return [...new Set([...ready, ...this.#first('living', bucket).filter(isOther)])].slice(0, count);
  }

  /** With no table, a connection is sought among all nodes in the order of their rank, as release 0.2.0 does. */
  #pieceByRank(bucket: number): Piece {
    const [first, last] = [bucket, bucket];
    if (this.#sought === 'session') return { first, last, entry: this.#first('ready', bucket)[0] };
    const later = [...this.#nodes.living].filter((name) => this.#ranking.compare(bucket, name, this.#view.self) > 0);
    return { first, last, entry: this.#first('living', bucket)[0], next: this.#ranking.first(bucket, 1, later)[0] };
  }

  #first(among: 'living' | 'ready', bucket: number): string[] {
    return (this.#ranked[among][bucket] ??= this.#ranking.first(bucket, MOST_HOLDERS.ever, [...this.#nodes[among]]));
  }
}
