import pLimit from 'p-limit';
import { Counts } from '../../../lib/counts.ts';
import type { NetlinkSocket } from '../netlink-socket.ts';
import { type Change, changeElements, commit, flushSet } from './messages.ts';
import { encode, type Value } from './sets.ts';
import { type Contents, Edits, noContents, type Schema, setChanges } from './table.ts';

/** Hears how long every element that has been written will last, at least. It is 0 if the table may not be there. */
export type OnExpiry = (secondsLeft: number) => void;

/** Keeps the sets of one table whose elements time out. It waits for no other change, but for the table's replacement. */
export class TimedSets {
  readonly #schema: Schema;
  readonly #socket: NetlinkSocket;
  readonly #onExpiry?: OnExpiry;
  readonly #serial = pLimit(1);
  readonly #timeoutSeconds: number;
  /** For each set, how many users each element has. */
  readonly #wanted = new Map<string, Counts<string>>();
  readonly #edits = new Edits();
  /** What the kernel has. Absent if the table may not be there. */
  #written?: Contents;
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

  /** Adds or removes one user of an element. Returns whether the next `update` adds or deletes the element for that. */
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

  /** Writes what is wanted. It restarts the timeouts if less than `seconds` are left. Calls that wait share one write. */
  update(seconds: number): Promise<void> {
    this.#renewalDue ||= !!this.#written && this.#secondsLeft <= seconds;
    return (this.#waiting ??= this.#serial(async () => {
      const [written, renew] = [this.#written, this.#renewalDue];
      [this.#waiting, this.#renewalDue] = [undefined, false];
      if (!written) return;
      // Adding an element again would not restart its timeout.
      if (renew) return this.#writeAll([...this.#wanted.keys()].map((set) => flushSet(this.#schema, set)));
      const edits = this.#edits.take();
      await this.#commit([...changeElements(this.#schema, setChanges(written, edits))], edits);
      edits.applyTo(written);
    }));
  }

  /** Sends the changes that make the table anew, and fills these sets in the same transaction. */
  replaceTable(changes: Change[]): Promise<void> {
    return this.#serial(() => this.#writeAll(changes));
  }

  /** Sends the changes that delete the table, unless some element is still wanted. Returns whether it has. */
  deleteTable(changes: Change[]): Promise<boolean> {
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

  async #writeAll(first: Change[]): Promise<void> {
    const [trusted, started, all] = [this.#written, performance.now(), noContents()];
    for (const [set, keys] of this.#wanted) all.sets.set(set, new Map([...keys.keys()].map((key) => [key, ''])));
    await this.#commit([...first, ...changeElements(this.#schema, setChanges(undefined, all))], this.#edits.take());
    // Damage that was noticed meanwhile may have come after this write.
    if (trusted && !this.#written) return;
    [this.#written, this.#renewedAt] = [all, started];
    this.#onExpiry?.(this.#secondsLeft);
  }

  async #commit(changes: Change[], edits: Edits): Promise<void> {
    try {
      await commit(this.#socket, changes);
    } catch (error) {
      this.#edits.putBack(edits);
      throw error;
    }
  }
}
