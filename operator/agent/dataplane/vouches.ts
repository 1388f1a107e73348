import { FAMILIES, type Family } from '../../api/values/address.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { ServedVip } from './dataplane.ts';
import type { Firewall } from './firewall/firewall.ts';
import type { AddressOnLink } from './guard.ts';

/** Keeps the addresses and links for which the node answers heartbeats. It vouches only for what it can serve. */
export class Vouches {
  readonly #firewall: Pick<Firewall, 'vouch'>;
  /** By address or by family, what the firewall has been told. */
  readonly #inForce = new Map<string, AddressOnLink[]>();
  /** By address, one entry for each `hold` of an announcer. */
  readonly #held = new SetMap<string, AddressOnLink>();

  constructor(firewall: Pick<Firewall, 'vouch'>) {
    this.#firewall = firewall;
  }

  /** Vouches for the node's own addresses. A family that is not in use has no table, and so answers no heartbeat. */
  setOwn(places: AddressOnLink[], isInUse: (family: Family) => boolean): void {
    for (const family of FAMILIES)
      this.#replace(family, isInUse(family) ? places.filter(({ address }) => address.family === family) : []);
  }

  /** Records or ends an announcer's hold. Call `update` afterwards. */
  hold({ address, link }: AddressOnLink, change: 1 | -1): void {
    if (change > 0) return this.#held.add(address.text, { address, link });
    const earlier = this.#held.get(address.text).find((each) => each.link === link);
    if (earlier) this.#held.delete(address.text, earlier);
  }

  /**
   * The heartbeat rule answers only while the kernel has the address. So a standby can vouch in advance, and a failover
   * need not wait for nftables. That is not done if the kernel may also have the address on another interface.
   */
  update(key: string, vip: ServedVip | undefined, canServe: boolean): void {
    const ahead = vip?.vouchesAhead && vip.link !== undefined ? [{ address: vip.address, link: vip.link }] : [];
    this.#replace(key, canServe ? [...ahead, ...this.#held.get(key)] : []);
  }

  #replace(key: string, places: AddressOnLink[]): void {
    const before = this.#inForce.get(key) ?? [];
    if (same(places, before)) return;
    for (const place of places) this.#firewall.vouch(place, 1);
    for (const place of before) this.#firewall.vouch(place, -1);
    if (places.length > 0) this.#inForce.set(key, places);
    else this.#inForce.delete(key);
  }
}
