import type { Parts } from './parts.ts';
import { TableParts, type Tables } from './table-parts.ts';

/** Keeps the parts of the tables that belong to no listener, each under a name that also appears in reports. */
export class KeyedParts {
  /** The names of the parts that are left out because the kernel refuses them, with the reasons. */
  readonly closed = new Map<string, string>();
  readonly #tables: TableParts;
  readonly #wanted = new Map<string, Parts>();

  constructor(tables: Tables) {
    this.#tables = new TableParts(tables);
  }

  set(name: string, parts: Parts | undefined): void {
    const before = this.closed.delete(name) ? undefined : this.#wanted.get(name);
    const refusal = parts && this.#tables.refusalOf(parts);
    if (refusal) this.closed.set(name, refusal);
    if (parts) this.#wanted.set(name, parts);
    else this.#wanted.delete(name);
    this.#tables.replace(before, refusal ? undefined : parts);
  }

  /** Call it when the kernel's refusals have changed. */
  reconsider(): void {
    for (const [name, parts] of this.#wanted) this.set(name, parts);
  }
}
