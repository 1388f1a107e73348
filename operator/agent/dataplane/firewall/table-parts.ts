import { Counts } from '../../../lib/counts.ts';
import { type Edits, elementId } from '../../linux/nftables/table.ts';
import type { Parts } from './parts.ts';
import type { SetElement, SetName } from './table-sets.ts';

/** The sets in which several listeners may need the same key. */
const SHARED: SetName[] = [
  'local_backends',
  'hairpins',
  'hops',
  'error_hops',
  'egress_pods',
  'egress_links',
  'egress_marked',
];

/** Puts parts into one table and takes them out again. What several parts share stays until the last has gone. */
export class TableParts {
  readonly #edits: Edits;
  readonly #chains = new Counts<string>();
  /** By `elementId`, the values that are asked for. The first is in force. */
  readonly #shared = new Map<string, Counts<string>>();
  #hops = 0;

  constructor(edits: Edits) {
    this.#edits = edits;
  }

  /** Whether some listener leads to a pod on another node. */
  get hasHops(): boolean {
    return this.#hops > 0;
  }

  replace(before: Parts | undefined, now: Parts | undefined): void {
    if (before) this.#use(before, -1);
    if (now) this.#use(now, 1);
  }

  #use({ elements, chains }: Parts, change: 1 | -1): void {
    for (const [name, rules] of chains)
      if (this.#chains.add(name, change)) this.#edits.chains.set(name, change > 0 ? rules : undefined);
    for (const each of elements) {
      const [set, key, value] = each;
      if (set === 'hops') this.#hops += change;
      if (SHARED.includes(set)) this.#edits.setElement(set, key, this.#share(each, change));
      else this.#edits.setElement(set, key, change > 0 ? value : undefined);
    }
  }

  #share([set, key, value]: SetElement, change: 1 | -1): string | undefined {
    const id = elementId(set, key);
    const values = this.#shared.get(id) ?? new Counts<string>();
    values.add(value, change);
    if (values.size > 0) this.#shared.set(id, values);
    else this.#shared.delete(id);
    return values.keys().next().value;
  }
}
