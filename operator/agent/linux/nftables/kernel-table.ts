import { setImmediate } from 'node:timers/promises';
import pLimit from 'p-limit';
import type { NetlinkSocket } from '../netlink-socket.ts';
import {
  type TableMessage,
  changeElements,
  changeTable,
  clearTable,
  commit,
  deleteTable,
  transact,
} from './messages.ts';
import { matchesKernel, readNames } from './reader.ts';
import type { Element } from './sets.ts';
import { type TableContents, copyOf, Edits, noContents, type Schema, type TableNames } from './table.ts';
import { type OnExpiry, TimedSets } from './timed-sets.ts';

/** Encoding a large table yields to the event loop this often, so that renewals go on. */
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

/** One socket for the sets whose elements time out, and one for everything else. */
export interface Sockets {
  timed: NetlinkSocket;
  contents: NetlinkSocket;
}

async function collect(changes: Iterable<TableMessage>): Promise<TableMessage[]> {
  const all: TableMessage[] = [];
  let pauseAt = performance.now() + SLICE_MS;
  for (const change of changes) {
    all.push(change);
    if (performance.now() > pauseAt) pauseAt = await setImmediate().then(() => performance.now() + SLICE_MS);
  }
  return all;
}

/** Tries the whole table in a dry run, and throws the kernel's errors. Nothing is changed. */
export async function tryTable(socket: NetlinkSocket, schema: Schema, contents: TableContents): Promise<void> {
  const trial = { ...schema, name: `${schema.name}_trial` };
  const refusals = await transact(socket, await collect(changeTable(trial, undefined, contents, 1)), 'dry run');
  const general = refusals.find(([{ about }]) => !about);
  if (general) throw general[1];
  if (refusals.length > 0) throw new PartsRefused(new Map(refusals.map(([{ about }, why]) => [about!, why.message])));
}

/** Maintains one nftables table. Each change is one transaction, so no packet sees a half-applied change. */
export class KernelTable {
  readonly schema: Schema;
  readonly timed: TimedSets;
  /** What the next `commit` writes. */
  readonly edits = new Edits();
  /** Supplies the initial elements of dynamic sets whenever the table is written afresh. */
  inherit?: () => Promise<Record<string, Element[]>>;
  /** Counts the times that the `isKept` sets started empty, because they were lost or were not there at the start. */
  keptSetResets = 0;
  readonly #socket: NetlinkSocket;
  readonly #serial = pLimit(1);
  /** The last contents that the kernel accepted, or would have if the table were needed. */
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

  /** Writes the last good contents afresh, after another program has changed the table. */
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
    const whole = (): TableContents => edits.applyTo(copyOf(this.#contents));
    try {
      if (!isIntact) return await this.#replace(whole());
      await commit(this.#socket, await collect(changeTable(this.schema, this.#contents, edits)));
      edits.applyTo(this.#contents);
    } catch (error) {
      await tryTable(this.#socket, this.schema, whole());
      if (!isIntact) throw error;
      // The dry run passed, so the change failed because the kernel's table differs from what was last written.
      await this.#replace(whole());
    }
  }

  async #replace(contents: TableContents): Promise<void> {
    const changes = [...(await collect(changeTable(this.schema, undefined, contents))), ...(await this.#inherited())];
    const found = await readNames(this.#socket, this.schema).catch(() => undefined);
    const wasIntact = this.#state === 'intact';
    // From here on, damage calls for another replacement.
    if (this.#state === 'damaged') this.#state = 'intact';
    try {
      if (!(await this.#writeAroundKeptSets(found, changes))) {
        await this.timed.replaceTable([...deleteTable(this.schema), ...changes]);
        this.keptSetResets++;
      }
    } catch (error) {
      if (!wasIntact) this.#state = 'lost';
      throw error;
    }
    [this.#contents, this.#isWritten] = [contents, true];
    if (this.#state === 'lost') this.#state = 'intact';
  }

  /**
   * Replaces all but the `isKept` sets. Returns false if the kernel has none, or has one that is declared differently.
   */
  async #writeAroundKeptSets(found: TableNames | undefined, changes: TableMessage[]): Promise<boolean> {
    if (!found?.sets.some((set) => this.schema.sets[set]?.isKept)) return false;
    return this.timed.replaceTable([...clearTable(this.schema, found), ...changes]).then(
      () => true,
      () => false,
    );
  }

  async #inherited(): Promise<TableMessage[]> {
    const changes = Object.entries((await this.inherit?.()) ?? {}).map(([set, elements]) => ({
      set,
      removed: [],
      added: elements.slice(0, this.schema.sets[set]!.dynamicSize),
    }));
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
