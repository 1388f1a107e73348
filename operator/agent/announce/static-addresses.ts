import type { Address } from '../../api/values/address.ts';
import { type Outcome, Queue } from '../../lib/queue.ts';
import { readAddresses } from '../linux/addresses.ts';
import { NETLINK_ROUTE } from '../linux/netlink.ts';
import { NetlinkSocket } from '../linux/netlink-socket.ts';
import type { NodeOptions } from '../local-node.ts';
import type { Vip } from '../state/desired-state.ts';
import type { AddressStatus, AnnouncerChanges } from './announcer.ts';

/** How often the addresses are polled. Only the VipBinding's status depends on this, and no traffic. */
const POLL_MS = 1000;

/** Finds out whether this node has the addresses that the static agents hold and announce. */
export class StaticAddresses {
  readonly #hooks: NodeOptions['hooks'];
  readonly #socket = new NetlinkSocket(NETLINK_ROUTE);
  readonly #queue: Queue;
  readonly #vips = new Map<string, Vip>();
  /** The interface index of each static address that is on this node. */
  #links = new Map<string, number>();

  constructor({ hooks, log }: NodeOptions) {
    this.#hooks = hooks;
    this.#queue = new Queue('static-addresses', 1, log);
  }

  start(signal: AbortSignal): void {
    this.#queue.start(() => this.#poll(), signal);
  }

  update({ vips }: AnnouncerChanges): void {
    for (const [key, each] of vips) {
      if (!each) this.#vips.delete(key);
      else {
        this.#vips.set(key, each.vip);
        this.#hooks.onAddressChange(each.vip.address);
        this.#queue.add('all');
      }
    }
  }

  /** Returns undefined for an address that is not a static agent's. */
  statusOf({ text }: Address): AddressStatus | undefined {
    const [vip, link] = [this.#vips.get(text), this.#links.get(text)];
    if (!vip || vip.released || link === undefined) return vip && { is: 'none' };
    return { is: 'holder', id: vip.id, link, epoch: vip.epoch, isSettled: true, hearsOthers: true };
  }

  async #poll(): Promise<Outcome> {
    const before = this.#links;
    const here = (await readAddresses(this.#socket)).filter(
      ({ address, marked }) => marked && this.#vips.has(address.text),
    );
    this.#links = new Map(here.map(({ address, link }) => [address.text, link]));
    for (const [key, { address }] of this.#vips)
      if (before.get(key) !== this.#links.get(key)) this.#hooks.onAddressChange(address);
    return this.#vips.size > 0 ? { againInMs: POLL_MS } : undefined;
  }
}
