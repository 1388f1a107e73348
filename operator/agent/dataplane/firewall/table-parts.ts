import { Counts } from '../../../lib/counts.ts';
import { type Edits, elementId } from '../../linux/nftables/table.ts';
import type { HandoverDemand } from './handover/demand.ts';
import type { Parts, TableName } from './parts.ts';
import type { SetElement } from './table-sets.ts';

/** The sets in which several parts may need the same key. */
const SHARED = ['local_backends', 'hairpins', 'watched', 'egress_gates'];

export interface Tables {
  editsOf: (table: TableName) => Edits;
  /** Why the kernel refuses a chain or an element. */
  refused: Record<TableName, ReadonlyMap<string, string>>;
  demand?: HandoverDemand;
}

/** Puts parts into the tables and takes them out again. What several parts share stays until the last has gone. */
export class TableParts {
  readonly #tables: Tables;
  readonly #chains = new Counts<string>();
  /** By table and `elementId`, the values that parts want for a shared key. The first is in force. */
  readonly #shared = new Map<string, Counts<string>>();

  constructor(tables: Tables) {
    this.#tables = tables;
  }

  replace(before: Parts | undefined, now: Parts | undefined): void {
    if (before) this.#use(before, -1);
    if (now) this.#use(now, 1);
  }

  /** Why the kernel refuses some of these parts, if it does. */
  refusalOf({ table, chains, elements }: Parts): string | undefined {
    const refused = this.#tables.refused[table];
    if (refused.size === 0) return undefined;
    const ids = [...chains.map(([name]) => name), ...elements.map(([set, key]) => elementId(set, key))];
    return ids.map((id) => refused.get(id)).find(Boolean);
  }

  #use(parts: Parts, change: 1 | -1): void {
    const { table, elements, chains } = parts;
    const edits = this.#tables.editsOf(table);
    this.#tables.demand?.note(parts, change);
    for (const [name, rules] of chains)
      if (this.#chains.add(`${table} ${name}`, change)) edits.chains.set(name, change > 0 ? rules : undefined);
    for (const each of elements) {
      const [set, key, value] = each;
      if (SHARED.includes(set)) edits.setElement(set, key, this.#share(table, each, change));
      else edits.setElement(set, key, change > 0 ? value : undefined);
    }
  }

  #share(table: TableName, [set, key, value]: SetElement, change: 1 | -1): string | undefined {
    const id = `${table} ${elementId(set, key)}`;
    const values = this.#shared.get(id) ?? new Counts<string>();
    values.add(value, change);
    if (values.size > 0) this.#shared.set(id, values);
    else this.#shared.delete(id);
    return values.keys().next().value;
  }
}
