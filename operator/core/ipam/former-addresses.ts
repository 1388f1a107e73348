import type { Address } from '../../api/values/address.ts';
import { Counts } from '../../lib/counts.ts';

/** The addresses that restored objects have not got back yet. Other claims get them only when nothing else is free. */
export class FormerAddresses {
  readonly #byObject = new Map<string, Address[]>();
  readonly #counts = new Counts<string>();

  set(object: string, addresses: Address[] = []): void {
    for (const { text } of this.#byObject.get(object) ?? []) this.#counts.add(text, -1);
    for (const { text } of addresses) this.#counts.add(text, 1);
    if (addresses.length > 0) this.#byObject.set(object, addresses);
    else this.#byObject.delete(object);
  }

  has({ text }: Address): boolean {
    return this.#counts.has(text);
  }
}
