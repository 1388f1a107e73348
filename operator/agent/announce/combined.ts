import { type SessionReport, usesL2 } from '../../api/bgp.ts';
import type { Address } from '../../api/values/address.ts';
import type { HostLink } from '../linux/inventory.ts';
import type { Silence } from '../derived/evictions.ts';
import type { AddressStatus, Announcement, Announcer, AnnouncerChanges } from './announcer.ts';
import type { StaticAddresses } from './static-addresses.ts';

/** Gives each address to the announcers that its pool asks for. */
export class CombinedAnnouncer implements Announcer {
  readonly #l2: Announcer;
  readonly #bgp: Announcer;
  readonly #static: StaticAddresses;

  constructor(l2: Announcer, bgp: Announcer, staticAddresses: StaticAddresses) {
    this.#l2 = l2;
    this.#bgp = bgp;
    this.#static = staticAddresses;
  }

  get hasLeftovers(): boolean {
    return this.#l2.hasLeftovers || this.#bgp.hasLeftovers;
  }

  get sessions(): SessionReport[] | undefined {
    return this.#bgp.sessions;
  }

  get arpOnly(): string[] | undefined {
    return this.#l2.arpOnly;
  }

  async start(links: HostLink[], onSilence: (silence: Silence) => void, signal: AbortSignal): Promise<void> {
    this.#static.start(signal);
    await Promise.all([this.#l2, this.#bgp].map((each) => each.start(links, onSilence, signal)));
  }

  adopt(isKnown: (address: Address) => boolean): void {
    for (const each of [this.#l2, this.#bgp]) each.adopt(isKnown);
  }

  async update({ vips, network }: AnnouncerChanges): Promise<void> {
    const only = (wants: (announcement: Announcement) => unknown): AnnouncerChanges => ({
      vips: new Map([...vips].map(([key, each]) => [key, each && wants(each) ? each : undefined])),
      network,
    });
    this.#static.update(only(({ vip }) => vip.isStatic));
    await Promise.all([
      this.#l2.update(only(({ vip }) => usesL2(vip) && !vip.isStatic)),
      this.#bgp.update(only(({ vip }) => vip.routing)),
    ]);
  }

  standDown(address: Address, id: string): void {
    this.#l2.standDown?.(address, id);
  }

  standBy(address: Address): void {
    this.#l2.standBy?.(address);
  }

  async renew(): Promise<void> {
    await Promise.all([this.#l2.renew(), this.#bgp.renew()]);
  }

  /** The BGP announcer reports a status only for an address that is not also announced at layer 2. */
  async statusOf(address: Address): Promise<AddressStatus> {
    const status = this.#static.statusOf(address) ?? (await this.#bgp.statusOf(address));
    return status.is === 'none' ? this.#l2.statusOf(address) : status;
  }
}
