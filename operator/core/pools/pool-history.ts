import { type Address, parseAddress, parseAddresses } from '../../api/values/address.ts';
import type { PoolStatus } from '../../api/pool.ts';
import { IntervalSet } from '../../lib/intervals.ts';
import { timestampOf } from '../../api/conditions.ts';
import { orAbsent } from '../../lib/or-absent.ts';

/** How many freed addresses are remembered, and how many of the latest the pool's status keeps for the next leader. */
const MOST_FREED = { remembered: 4096, recorded: 256 };
/** A MAC that answers for more addresses is taken for a router with proxy ARP, which would answer for any other too. */
const MOST_OCCUPIED = { byOneMac: 16, inAll: 256 };
/** When an occupied address is tried again. Only handing it out shows whether the other machine has gone. */
export const RETRY_OCCUPIED_MS = 600_000;

interface Occupation {
  address: Address;
  mac: string;
  /** When the address was found occupied. Absent until the next `review`. */
  since?: string;
}

/** What has happened to one pool's addresses: which were freed, and which another machine answers for. */
export class PoolHistory {
  /** The freed and the occupied addresses. One set holds both families, as no usable IPv6 address has an IPv4 value. */
  readonly avoided = new IntervalSet();
  /** The freed addresses, longest free first. */
  readonly #freed = new Map<bigint, Address>();
  readonly #occupied = new Map<bigint, Occupation>();

  get freed(): Iterable<Address> {
    return this.#freed.values();
  }

  get occupied(): Address[] {
    return [...this.#occupied.values()].map(({ address }) => address);
  }

  isOccupied({ value }: Address): boolean {
    return this.#occupied.has(value);
  }

  noteTaken({ value }: Address): void {
    if (this.#freed.delete(value)) this.#index(value);
  }

  noteFreed(address: Address): void {
    this.#freed.delete(address.value);
    this.#freed.set(address.value, address);
    this.#index(address.value);
    const [oldest] = this.#freed.values();
    if (this.#freed.size > MOST_FREED.remembered) this.noteTaken(oldest!);
  }

  noteHeld({ value }: Address): void {
    if (this.#occupied.delete(value)) this.#index(value);
  }

  noteOccupied(address: Address, mac: string, since?: string): void {
    const known = this.#occupied.get(address.value);
    if (known) return void (known.since ??= since);
    const byThatMac = [...this.#occupied.values()].filter((other) => other.mac === mac).length;
    if (byThatMac >= MOST_OCCUPIED.byOneMac || this.#occupied.size >= MOST_OCCUPIED.inAll) return;
    this.#occupied.set(address.value, { address, mac, since });
    this.#index(address.value);
  }

  /** Lets long-occupied addresses be tried again, except those of a MAC that is known to be still answering. */
  review(now: Date, answeringMacs: ReadonlySet<string>): void {
    for (const entry of this.#occupied.values()) {
      entry.since ??= timestampOf(now);
      const due = now.getTime() - Date.parse(entry.since) >= RETRY_OCCUPIED_MS;
      if (due && !answeringMacs.has(entry.mac)) this.noteHeld(entry.address);
    }
  }

  toStatus(): Pick<PoolStatus, 'freed' | 'occupied'> {
    const freed = [...this.#freed.values()].slice(-MOST_FREED.recorded).map(({ text }) => text);
    const occupied = [...this.#occupied.values()]
      .sort((a, b) => Number(a.address.value - b.address.value))
      .map(({ address, mac, since }) => ({ address: address.text, mac, since }));
    return { freed: orAbsent(freed), occupied: orAbsent(occupied) };
  }

  restore({ freed = [], occupied = [] }: PoolStatus): void {
    for (const address of parseAddresses(freed)) this.noteFreed(address);
    for (const { address: text, mac, since } of occupied) {
      const address = parseAddress(text);
      if (address) this.noteOccupied(address, mac, since);
    }
  }

  #index(value: bigint): void {
    if (this.#freed.has(value) || this.#occupied.has(value)) this.avoided.add(value);
    else this.avoided.delete(value);
  }
}
