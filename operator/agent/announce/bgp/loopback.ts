import { type Address, hostLength } from '../../../api/values/address.ts';
import type { Guard } from '../../dataplane/guard.ts';
import { LOOPBACK, type Placed } from '../../linux/addresses.ts';
import { AddressManager } from '../address-manager.ts';

const placed = (address: Address): Placed => ({
  address,
  link: LOOPBACK,
  prefixLength: hostLength(address.family),
  hostScope: true,
});

/** The routed addresses that HAProxy serves. They are on `lo`, and the guard keeps ARP for them unanswered. */
export class LoopbackAddresses {
  readonly #guard: Guard;
  readonly #addresses: AddressManager;

  constructor(lifetimeSeconds: number, guard: Guard) {
    this.#guard = guard;
    this.#addresses = new AddressManager(lifetimeSeconds, guard);
  }

  /** Takes over an address that an earlier agent left on `lo`. */
  adopt(address: Address): void {
    void this.#guard.hold(placed(address), 0);
    this.#addresses.adopt(placed(address));
  }

  /** Adds or removes an address. Returns the error if adding fails. */
  async set(address: Address, isWanted: boolean): Promise<string | undefined> {
    if (isWanted === this.#addresses.has(placed(address))) return undefined;
    if (isWanted) return new Promise((done) => this.#addresses.add(placed(address), false, done));
    await this.#addresses.remove(address, LOOPBACK);
    return undefined;
  }

  /** Renews the addresses, and restores any that another program has removed. */
  renew(): Promise<void> {
    return this.#addresses.renew();
  }
}
