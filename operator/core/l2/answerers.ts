import { type SegmentContext, nodeAt } from './segment-context.ts';
import { WAITS_MS } from './timings.ts';

/** What a heartbeat asks a node about: an address that it holds, or its own. A filter may drop only one kind. */
export type Capacity = 'holder' | 'node';
const CAPACITIES: Capacity[] = ['holder', 'node'];

/** After this many ARP replies with no heartbeat reply, a node counts as answering only ARP. */
const ARP_ANSWERS = 2;

/** Remembers which nodes have ever answered a heartbeat. Only their silence is evidence of a failure. */
export class Answerers {
  readonly #context: SegmentContext;
  /** The keys of the nodes that have answered. All links share this set, and it survives a restart of the agent. */
  readonly #saved: Set<string>;
  readonly #arpOnly = new Map<string, { node: string; answers: number; at: number }>();
  readonly #keys = { holder: new Map<string, string>(), node: new Map<string, string>() };

  constructor(context: SegmentContext, saved: Set<string>) {
    this.#context = context;
    this.#saved = saved;
  }

  has(node: string | undefined, capacity: Capacity): boolean {
    return node !== undefined && this.#saved.has(this.#keyOf(node, capacity));
  }

  add(node: string, capacity: Capacity): void {
    const key = this.#keyOf(node, capacity);
    this.#saved.add(key);
    this.#arpOnly.delete(key);
  }

  forget(node: string, capacities = CAPACITIES): void {
    for (const capacity of capacities) {
      const key = this.#keyOf(node, capacity);
      this.#keys[capacity].delete(node);
      this.#saved.delete(key);
      this.#arpOnly.delete(key);
    }
  }

  /** Every holder on this link and in this family must answer again before its silence counts. */
  forgetHolders(): void {
    const prefix = this.#prefixOf('holder');
    for (const key of this.#saved) if (key.startsWith(prefix)) this.#saved.delete(key);
  }

  /** Counts an ARP reply from this MAC, if it is that of a node that has never answered a heartbeat. */
  noteArpAnswer(mac: string, capacity: Capacity, now: number): void {
    const node = nodeAt(this.#context, mac);
    if (!node || this.has(node, capacity)) return;
    const key = this.#keyOf(node, capacity);
    this.#arpOnly.set(key, { node, answers: (this.#arpOnly.get(key)?.answers ?? 0) + 1, at: now });
  }

  /** The nodes that answer ARP and no heartbeat. */
  arpOnly(now: number): string[] {
    if (this.#arpOnly.size === 0) return [];
    const lasting = [...this.#arpOnly.values()].filter(({ at }) => now - at < WAITS_MS.arpOnly);
    return lasting.flatMap(({ node, answers }) => (answers >= ARP_ANSWERS ? node : []));
  }

  /** Keys are cached, as each heartbeat needs one. */
  #keyOf(node: string, capacity: Capacity): string {
    const keys = this.#keys[capacity];
    if (!keys.has(node)) keys.set(node, this.#prefixOf(capacity) + node);
    return keys.get(node)!;
  }

  #prefixOf(capacity: Capacity): string {
    return `${this.#context.link} ${this.#context.family} ${capacity} `;
  }
}
