import pLimit from 'p-limit';
import { Counts } from '../../../lib/counts.ts';
import type { NetlinkSocket } from '../netlink-socket.ts';
import { type TableMessage, changeElements, commit, flushSet } from './messages.ts';
import { encode, type Value } from './sets.ts';
import { type TableContents, Edits, noContents, type Schema, setChanges } from './table.ts';

/** Called with the minimum time left for every written element, or with 0 if the table may be missing. */
export type OnExpiry = (secondsLeft: number) => void;

/** Maintains a table's sets whose elements time out. Its writes wait for no change but the table's replacement. */
export class TimedSets {
  readonly #schema: Schema;
  readonly #socket: NetlinkSocket;
  readonly #onExpiry?: OnExpiry;
  readonly #serial = pLimit(1);
  readonly #timeoutSeconds: number;
  /** The reference count of each element, by set. */
  readonly #wanted = new Map<string, Counts<string>>();
  readonly #edits = new Edits();
  /** The elements that the kernel has. Absent if the table may be missing. */
  #written?: TableContents;
  #renewedAt = -Infinity;
  #waiting?: Promise<void>;
  #renewalDue = false;

  constructor(schema: Schema, socket: NetlinkSocket, onExpiry?: OnExpiry) {
    this.#schema = schema;
    this.#socket = socket;
    this.#onExpiry = onExpiry;
    const timed = Object.entries(schema.sets).filter(([, type]) => type.timeoutSeconds && !type.dynamicSize);
    for (const [set] of timed) this.#wanted.set(set, new Counts());
    this.#timeoutSeconds = Math.min(...timed.map(([, { timeoutSeconds }]) => timeoutSeconds!));
  }

  get isEmpty(): boolean {
    return [...this.#wanted.values()].every(({ size }) => size === 0);
  }

  /** Changes an element's reference count. Returns whether that makes the next `update` add or delete the element. */
  use(set: string, values: Value[], change: 1 | -1): boolean {
    const key = encode(this.#schema.sets[set]!.key, values);
    const isEdit = this.#wanted.get(set)!.add(key, change);
    if (isEdit) this.#edits.setElement(set, key, change > 0 ? '' : undefined);
    return isEdit;
  }

  isWanted(set: string, values: Value[]): boolean {
    return this.#wanted.get(set)!.has(encode(this.#schema.sets[set]!.key, values));
  }

  /** Nothing counts as written until the table is replaced. */
  distrust(): void {
    this.#written = undefined;
    this.#onExpiry?.(0);
  }

  /** Writes pending edits, and restarts all timeouts if at most `seconds` are left. Queued calls share one write. */
  update(seconds: number): Promise<void> {
    this.#renewalDue ||= !!this.#written && this.#secondsLeft <= seconds;
    return (this.#waiting ??= this.#serial(async () => {
      const [written, renew] = [this.#written, this.#renewalDue];
      [this.#waiting, this.#renewalDue] = [undefined, false];
      if (!written) return;
      // The sets are flushed first, as adding an element again would not restart its timeout.
      if (renew) return this.#writeAll([...this.#wanted.keys()].map((set) => flushSet(this.#schema, set)));
      const edits = this.#edits.take();
      await this.#commit([...changeElements(this.#schema, setChanges(written, edits))], edits);
      edits.applyTo(written);
    }));
  }

  /** Sends the changes that make the table anew, and fills these sets in the same transaction. */
  replaceTable(changes: TableMessage[]): Promise<void> {
    return this.#serial(() => this.#writeAll(changes));
  }

  /** Sends the changes that delete the table, unless some element is still wanted. Returns whether it sent them. */
  deleteTable(changes: TableMessage[]): Promise<boolean> {
    return this.#serial(async () => {
      if (!this.isEmpty) return false;
      this.distrust();
      await commit(this.#socket, changes);
      return true;
    });
  }

  get #secondsLeft(): number {
    return this.#timeoutSeconds - (performance.now() - this.#renewedAt) / 1000;
  }

  async #writeAll(first: TableMessage[]): Promise<void> {
    const [trusted, started, all] = [this.#written, performance.now(), noContents()];
    for (const [set, keys] of this.#wanted) all.sets.set(set, new Map([...keys.keys()].map((key) => [key, ''])));
    await this.#commit([...first, ...changeElements(this.#schema, setChanges(undefined, all))], this.#edits.take());
    // Damage that was noticed meanwhile may have come after this write.
    if (trusted && !this.#written) return;
    [this.#written, this.#renewedAt] = [all, started];
    this.#onExpiry?.(this.#secondsLeft);
  }

  async #commit(changes: TableMessage[], edits: Edits): Promise<void> {
    try {
      await commit(this.#socket, changes);
    } catch (error) {
      this.#edits.putBack(edits);
      throw error;
    }
  }
}
