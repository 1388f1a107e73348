import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { NetlinkSocket } from '../netlink-socket.ts';
import { readDynamic } from './dynamic-sets.ts';
import { type Change, changeElements, changeTable, commit, deleteTable, transact } from './messages.ts';
import { matchesKernel } from './reader.ts';
import { type Element, lengthOf } from './sets.ts';
import { type Contents, copyOf, Edits, noContents, type Schema, type SetChange } from './table.ts';
import { type OnExpiry, TimedSets } from './timed-sets.ts';

/** Encoding a large table pauses this often, so that renewals go on. */
const SLICE_MS = 5;

/** The kernel refuses these chains and elements, and would take the table without them. */
export class PartsRefused extends Error {
  /** The kernel's reason, by the chain's name or by `elementId`. */
  readonly parts: Map<string, string>;

  constructor(parts: Map<string, string>) {
    super(`${parts.size} parts of a table: ${[...parts.values()][0]}`);
    this.parts = parts;
  }
}

/** One socket for the timed sets, and one for all else. */
export interface Sockets {
  timed: NetlinkSocket;
  contents: NetlinkSocket;
}

async function collect(changes: Iterable<Change>): Promise<Change[]> {
  const all: Change[] = [];
  let pauseAt = performance.now() + SLICE_MS;
  for (const change of changes) {
    all.push(change);
    if (performance.now() > pauseAt) pauseAt = await setImmediate().then(() => performance.now() + SLICE_MS);
  }
  return all;
}

/** Throws what the kernel would hold against the whole table. Nothing is changed. */
export async function tryTable(socket: NetlinkSocket, schema: Schema, contents: Contents): Promise<void> {
  const trial = { ...schema, name: `${schema.name}_trial` };
  const refusals = await transact(socket, await collect(changeTable(trial, undefined, contents, 1)), 'dry run');
  const general = refusals.find(([{ about }]) => !about);
  if (general) throw general[1];
  if (refusals.length > 0) throw new PartsRefused(new Map(refusals.map(([{ about }, why]) => [about!, why.message])));
}

/** Keeps one nftables table. Each change is one transaction, so no packet meets half of one. */
export class KernelTable {
  readonly schema: Schema;
  readonly timed: TimedSets;
  /** What the next `commit` writes. */
  readonly edits = new Edits();
  /** What the sets that rules fill get from elsewhere, whenever the table is written afresh. */
  inherit?: () => Promise<Record<string, Element[]>>;
  readonly #socket: NetlinkSocket;
  readonly #serial = pLimit(1);
  /** The last contents that the kernel took, or would have if there were a table. */
  #contents = noContents();
  #isWritten = false;
  /** `lost` if the table has to be written afresh and that has failed, or has not been tried yet. */
  #state: 'intact' | 'damaged' | 'lost' = 'lost';

  constructor(schema: Schema, sockets: Sockets, onExpiry?: OnExpiry) {
    this.schema = schema;
    this.timed = new TimedSets(schema, sockets.timed, onExpiry);
    this.#socket = sockets.contents;
  }

  /** Whether the table is in the kernel, or about to be restored. */
  get isInstalled(): boolean {
    return this.#isWritten && this.#state !== 'lost';
  }

  /** Writes the edits, or deletes a table that nothing needs. A refusal leaves the last good table, and the edits. */
  commit(isNeeded: boolean): Promise<void> {
    return this.#serial(async () => {
      const edits = this.edits.take();
      try {
        if (!isNeeded && (await this.#delete())) edits.applyTo(this.#contents);
        else await this.#change(edits);
      } catch (error) {
        this.edits.putBack(edits);
        throw error;
      }
    });
  }

  /** Writes the last good contents afresh, as somebody else has changed the table. */
  restore(): Promise<void> {
    if (this.#state === 'intact') this.#state = 'damaged';
    this.timed.distrust();
    return this.#serial(async () => {
      if (this.#isWritten && this.#state === 'damaged') await this.#replace(this.#contents);
    });
  }

  /** Whether the kernel's chains, rules and elements are those that were written. */
  matchesKernel(): Promise<boolean> {
    return this.#serial(async () => !this.#isWritten || matchesKernel(this.#socket, this.schema, this.#contents));
  }

  async #change(edits: Edits): Promise<void> {
    const isIntact = this.#isWritten && this.#state === 'intact';
    const whole = (): Contents => edits.applyTo(copyOf(this.#contents));
    try {
      if (!isIntact) return await this.#replace(whole());
      await commit(this.#socket, await collect(changeTable(this.schema, this.#contents, edits)));
      edits.applyTo(this.#contents);
    } catch (error) {
      await tryTable(this.#socket, this.schema, whole());
      if (!isIntact) throw error;
      // The contents are fine, so the table was not as it had been left.
      await this.#replace(whole());
    }
  }

  async #replace(contents: Contents): Promise<void> {
    const changes = [...(await collect(changeTable(this.schema, undefined, contents))), ...(await this.#carryOver())];
    const wasIntact = this.#state === 'intact';
    // From here on, damage calls for another replacement.
    if (this.#state === 'damaged') this.#state = 'intact';
    try {
      await this.timed.replaceTable(changes);
    } catch (error) {
      if (!wasIntact) this.#state = 'lost';
      throw error;
    }
    [this.#contents, this.#isWritten] = [contents, true];
    if (this.#state === 'lost') this.#state = 'intact';
  }

  /** What the sets that rules fill start with in a new table, such as a restarted agent makes. */
  async #carryOver(): Promise<Change[]> {
    const changes: SetChange[] = [];
    const inherited = await this.inherit?.();
    for (const [set, { dynamicSize, isKept, key, value }] of Object.entries(this.schema.sets)) {
      const fits = (element: Element): boolean =>
        element[0].length === lengthOf(key) && element[1].length === (Array.isArray(value) ? lengthOf(value) : 0);
      const kept = isKept ? await readDynamic(this.#socket, this.schema, set, fits).catch(() => []) : [];
      const byKey = new Map([...kept, ...(inherited?.[set] ?? [])].map((element) => [element[0], element]));
      changes.push({ set, removed: [], added: [...byKey.values()].slice(0, dynamicSize) });
    }
    return collect(changeElements(this.schema, changes));
  }

  /** Returns false if the table still guards an address, and has to stay. */
  async #delete(): Promise<boolean> {
    if (!this.#isWritten && this.#state !== 'lost' && this.timed.isEmpty) return true;
    try {
      if (!(await this.timed.deleteTable(deleteTable(this.schema)))) return false;
    } catch (error) {
      this.#state = 'lost';
      throw error;
    }
    [this.#isWritten, this.#state] = [false, 'intact'];
    return true;
  }
}
