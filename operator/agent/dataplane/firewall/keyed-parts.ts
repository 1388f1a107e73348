import type { Parts } from './parts.ts';
import { TableParts, type Tables } from './table-parts.ts';

/** Keeps the parts of the tables that belong to no listener. Each has a name, for people too. */
export class KeyedParts {
  /** Those that are left out as the kernel refuses them, each with the reason. */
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
