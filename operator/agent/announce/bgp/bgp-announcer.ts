import { type SessionReport, usesL2 } from '../../../api/bgp.ts';
import { type Address, FAMILIES, type Family } from '../../../api/values/address.ts';
import { isLeftToOthers, type BgpRoute, routesOf } from '../../../core/bgp/routes.ts';
import { withholdsRoutes } from '../../../core/placement/eligibility.ts';
import { Counts } from '../../../lib/counts.ts';
import { same } from '../../../lib/same.ts';
import type { Guard } from '../../dataplane/guard.ts';
import { LOOPBACK, readAddresses } from '../../linux/addresses.ts';
import { NETLINK_ROUTE } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import type { NodeOptions } from '../../local-node.ts';
import type { OwnNode } from '../../state/desired-state.ts';
import type { AddressStatus, Announcement, Announcer, AnnouncerChanges } from '../announcer.ts';
import { findLeftovers } from '../leftovers.ts';
import { RouteAnchor } from './route-anchor.ts';
import { LoopbackAddresses } from './loopback.ts';
import { BgpSpeaker } from './speaker.ts';

/**
 * Announces by BGP. Each node decides its own routes, so they outlast an outage of the controller or the API server.
 */
export class BgpAnnouncer implements Announcer {
  hasLeftovers = false;
  readonly #options: NodeOptions;
  readonly #guard: Guard;
  readonly #anchor: RouteAnchor;
  readonly #loopback: LoopbackAddresses;
  readonly #speaker: BgpSpeaker;
  /** `#vips`, `#routes` and `#failures` are keyed by address. */
  readonly #vips = new Map<string, Announcement>();
  readonly #routes = new Map<string, BgpRoute[]>();
  readonly #failures = new Map<string, string>();
  readonly #families = new Counts<Family>();
  #leftovers: Address[] = [];
  #self: OwnNode = { labels: {}, addresses: [] };

  constructor(options: NodeOptions, guard: Guard) {
    this.#options = options;
    this.#guard = guard;
    this.#anchor = new RouteAnchor(options.settings, guard.expiry);
    this.#loopback = new LoopbackAddresses(options.settings.timings.lifetimeSeconds, guard);
    this.#speaker = new BgpSpeaker(options, this.#anchor, this.#routes);
  }

  get sessions(): SessionReport[] | undefined {
    return this.#speaker.reports;
  }

  /** When `signal` aborts, BIRD and its anchor are left in place for the next agent. */
  async start(_: unknown, __: unknown, signal: AbortSignal): Promise<void> {
    const all = await readAddresses(new NetlinkSocket(NETLINK_ROUTE));
    const marked = all.filter((each) => each.marked && each.link === LOOPBACK);
    this.hasLeftovers = marked.some(({ address }) => address.text === this.#anchor.address.text);
    const found = marked.length > 0 ? await findLeftovers(marked, this.#guard) : [];
    this.#leftovers = found.flatMap(({ address, wasGuarded }) => (wasGuarded ? address : []));
    this.#speaker.start(signal);
  }

  adopt(): void {
    for (const address of this.#leftovers) this.#loopback.adopt(address);
  }

  async update({ vips, network }: AnnouncerChanges): Promise<void> {
    this.#self = network?.self ?? this.#self;
    const addresses = this.#leftovers.splice(0).filter(({ text }) => !vips.get(text));
    for (const [key, now] of vips) {
      const known = now ?? this.#vips.get(key);
      if (known) addresses.push(known.vip.address);
      if (now) this.#vips.set(key, now);
      else this.#vips.delete(key);
    }
    await this.#apply(addresses, network);
  }

  async renew(): Promise<void> {
    await Promise.all([this.#beat(), this.#loopback.renew()]);
    // Not awaited, as a renewal must not wait for BIRD.
    void this.#apply([...this.#failures.keys()].flatMap((key) => this.#vips.get(key)?.vip.address ?? []));
  }

  /** Many nodes announce a routed address, but only the first in the VipBinding's `nodes` reports on it. */
  statusOf({ text }: Address): Promise<AddressStatus> {
    const [{ vip, mayServe, isGuarded } = {}, error] = [this.#vips.get(text), this.#failures.get(text)];
    if (!vip || usesL2(vip) || vip.nodes[0] !== this.#options.settings.nodeName || !mayServe || !isGuarded)
      return Promise.resolve({ is: 'none' });
    const { id, epoch } = vip;
    return Promise.resolve(
      error ? { is: 'failed', error } : { is: 'holder', id, link: LOOPBACK, epoch, isSettled: true, hearsOthers: true },
    );
  }

  /** A proxied address is added to `lo` before its route is sent, and removed after the route is withdrawn. */
  async #apply(addresses: Address[], network?: AnnouncerChanges['network']): Promise<void> {
    const isLocal = ({ text }: Address): boolean => {
      const known = this.#vips.get(text);
      return !!known?.isProxied && known.isGuarded && !isLeftToOthers(known.vip);
    };
    for (const { text } of addresses) this.#failures.delete(text);
    await Promise.all(
      addresses.filter(isLocal).map(async (address) => {
        const failure = await this.#loopback.set(address, true);
        if (failure) this.#failures.set(address.text, failure);
      }),
    );
    const hadFamilies = this.#families.size;
    const changed = addresses.filter((address) => this.#setRoutes(address));
    if (this.#families.size !== hadFamilies) await this.#beat();
    if (network || changed.length > 0) this.#speaker.refresh(network);
    if (changed.some(({ text }) => !this.#routes.has(text))) await this.#speaker.settled();
    await Promise.all(addresses.filter((each) => !isLocal(each)).map((address) => this.#loopback.set(address, false)));
    for (const address of addresses) this.#options.hooks.onAddressChange(address);
  }

  /** Recomputes an address's routes, and returns whether they have changed. */
  #setRoutes({ text, family }: Address): boolean {
    const [before = [], now] = [this.#routes.get(text), this.#routesOf(text)];
    if (before.length > 0) this.#families.add(family, -1);
    if (now.length > 0) this.#families.add(family, 1);
    if (now.length > 0) this.#routes.set(text, now);
    else this.#routes.delete(text);
    return !same(now, before);
  }

  #routesOf(key: string): BgpRoute[] {
    const [{ nodeName: name }, { labels, isUnfit }] = [this.#options.settings, this.#self];
    const { vip, mayServe, isGuarded } = this.#vips.get(key) ?? {};
    if (!vip || !mayServe || !isGuarded || isUnfit || this.#failures.has(key)) return [];
    return withholdsRoutes({ name, labels }, vip.nodes) ? [] : routesOf(vip, { name, labels });
  }

  async #beat(): Promise<void> {
    if (this.#speaker.isStuck) return;
    const error = await this.#anchor.renew(FAMILIES.filter((family) => this.#families.has(family)));
    if (error) this.#options.log.error("could not renew the anchor of BIRD's routes", { error });
  }
}
