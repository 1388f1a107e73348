import type { Address } from '../../../../api/values/address.ts';
import { Counts } from '../../../../lib/counts.ts';
import type { Parts } from '../parts.ts';

/** Counts the parts that act at the ingress, and the next hops that they name. */
export class HandoverDemand {
  readonly #counts = new Counts<string>();
  readonly #hops = new Map<string, Address>();
  readonly #changed = new Map<string, Address>();
  #parts = 0;

  get isAny(): boolean {
    return this.#parts > 0;
  }

  get hops(): Address[] {
    return [...this.#hops.values()];
  }

  has({ text }: Address): boolean {
    return this.#hops.has(text);
  }

  note({ table, hops = [] }: Parts, change: 1 | -1): void {
    if (table === 'inet') this.#parts += change;
    for (const hop of hops) {
      if (!this.#counts.add(hop.text, change)) continue;
      this.#changed.set(hop.text, hop);
      if (change > 0) this.#hops.set(hop.text, hop);
      else this.#hops.delete(hop.text);
    }
  }

  /** The hops that have come or gone since the last call. */
  takeChanges(): Address[] {
    const changed = [...this.#changed.values()];
    this.#changed.clear();
    return changed;
  }
}
