import type { Address } from '../../api/values/address.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Reservation } from './address-source.ts';

/** A copy of a source's records, by id and by address. */
export class ReservationCache {
  readonly #byId = new Map<string, Reservation>();
  readonly #byAddress = new SetMap<string, string>();

  constructor(reservations: Reservation[]) {
    for (const reservation of reservations) this.set(reservation.id, reservation);
  }

  get size(): number {
    return this.#byId.size;
  }

  get(id: string): Reservation | undefined {
    return this.#byId.get(id);
  }

  /** The latest record of an address. */
  at({ text }: Address): Reservation | undefined {
    const id = this.#byAddress.get(text).at(-1);
    return id === undefined ? undefined : this.#byId.get(id);
  }

  values(): Iterable<Reservation> {
    return this.#byId.values();
  }

  set(id: string, reservation: Reservation): void {
    if (this.#byId.get(id)?.address.text !== reservation.address.text) this.delete(id);
    this.#byId.set(id, reservation);
    this.#byAddress.add(reservation.address.text, id);
  }

  delete(id: string): void {
    this.#byAddress.delete(this.#byId.get(id)?.address.text ?? '', id);
    this.#byId.delete(id);
  }
}
