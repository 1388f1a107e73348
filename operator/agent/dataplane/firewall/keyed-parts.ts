import type { Family } from '../../../api/values/address.ts';
import { type Parts, refusalOf } from './parts.ts';
import type { Tables } from './listener-rules.ts';
import { TableParts } from './table-parts.ts';

/** Keeps the parts of the tables that belong to no listener. Each has a name, for people too. */
export class KeyedParts {
  /** Those that are left out as the kernel refuses them, each with the reason. */
  readonly closed = new Map<string, string>();
  readonly #refused: Tables['refused'];
  readonly #tables: Record<Family, TableParts>;
  readonly #wanted = new Map<string, Parts>();

  constructor(tables: Tables) {
    this.#refused = tables.refused;
    this.#tables = { IPv4: new TableParts(tables.editsOf('IPv4')), IPv6: new TableParts(tables.editsOf('IPv6')) };
  }

  /** A name keeps its family. */
  set(name: string, parts: Parts | undefined): void {
    const before = this.closed.delete(name) ? undefined : this.#wanted.get(name);
    const refusal = parts && refusalOf(parts, this.#refused[parts.family]);
    if (refusal) this.closed.set(name, refusal);
    if (parts) this.#wanted.set(name, parts);
    else this.#wanted.delete(name);
    const family = (parts ?? before)?.family;
    if (family) this.#tables[family].replace(before, refusal ? undefined : parts);
  }

  /** Call it when the kernel's refusals have changed. */
  reconsider(): void {
    for (const [name, parts] of this.#wanted) this.set(name, parts);
  }
}
