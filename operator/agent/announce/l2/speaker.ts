import type { Address } from '../../../api/values/address.ts';
import { DECOY_ADDRESSES } from '../../../core/l2/arp-proxies.ts';
import { Ownership } from '../../../core/l2/ownership.ts';
import type { Action, Neighbours } from '../../../core/l2/types.ts';
import { same } from '../../../lib/same.ts';
import { TrackedMap } from '../../../lib/tracked-map.ts';
import { GuardExpiry, type AddressOnLink } from '../../dataplane/guard.ts';
import { type Placed, placeKey } from '../../linux/addresses.ts';
import { LinkMonitor } from '../../linux/link-monitor.ts';
import type { AddressStatus } from '../announcer.ts';
import { AddressManager } from '../address-manager.ts';
import { FrameSockets } from '../../linux/frame-sockets.ts';
import type { L2Changes, L2Vip, MainCalls, ThreadSettings } from './messages.ts';

/** A LAN answers within this time. Blocking for the answer costs far less than another timer wake-up. */
const ANSWER_MS = 1;

/** How often the main thread is told who answers heartbeats, if that has changed. */
const ANSWERERS_REPORT_MS = 250;

/** The epochs that this node has obeyed, by VipBinding UID. Epoch 0 authorises no move, so it is not stored. */
class Epochs extends TrackedMap<string, number> {
  override set(id: string, epoch: number): this {
    return epoch > 0 ? super.set(id, epoch) : (this.delete(id), this);
  }
}

/** A set that knows whether it has changed. */
class AnswererKeys extends Set<string> {
  hasChanged = false;

  override add(key: string): this {
    this.hasChanged ||= !this.has(key);
    return super.add(key);
  }

  override delete(key: string): boolean {
    this.hasChanged ||= this.has(key);
    return super.delete(key);
  }
}

/** Connects the ownership machine to real time, real frames and the kernel's addresses. */
export class L2Speaker {
  readonly #main: MainCalls;
  readonly #epochs = new Epochs();
  readonly #answerers = new AnswererKeys();
  readonly #ownership: Ownership;
  readonly #addresses: AddressManager;
  readonly #sockets: FrameSockets;
  readonly #monitor = new LinkMonitor();
  readonly #vips = new Map<string, L2Vip>();
  /** Why the kernel refused an address at the last attempt, by address. */
  readonly #refusals = new Map<string, string>();
  /** The addresses that an earlier agent left. The first update keeps or removes each. */
  readonly #leftovers = new Map<string, Placed>();
  #neighbours = new Map<number, Neighbours>();
  #arpOnly: string[] = [];
  #reportAnswerersAt = 0;
  #timer?: NodeJS.Timeout;

  constructor({ nodeName, timings, heartbeatPort, epochs, answerers, expiry }: ThreadSettings, main: MainCalls) {
    this.#main = main;
    for (const entry of epochs) this.#epochs.set(...entry);
    for (const key of answerers) this.#answerers.add(key);
    this.#sockets = new FrameSockets(heartbeatPort);
    this.#ownership = new Ownership(nodeName, timings, { obeyed: this.#epochs, answerers: this.#answerers });
    const guard = { hold: main.hold, release: main.release, expiry: new GuardExpiry(expiry) };
    this.#addresses = new AddressManager(timings.lifetimeSeconds, guard);
    this.#schedule();
  }

  adopt(leftovers: Placed[]): void {
    for (const placed of leftovers) {
      this.#addresses.adopt(placed);
      this.#leftovers.set(placeKey(placed), placed);
    }
  }

  async update({ vips, network }: L2Changes): Promise<void> {
    // Opening the sockets may throw, so it comes first: a node that cannot send would take every holder for dead.
    if (network) {
      const { links, ownMacs, aliases, nodeByMac, neighbours } = network;
      const others = [...neighbours.values()].flatMap(({ gateways, subnetEnds, nodes }) => [
        ...gateways,
        ...subnetEnds,
        ...[...nodes.values()].flatMap(({ heartbeatAt, arpAt }) =>
          [heartbeatAt, arpAt].flatMap((each) => Object.values(each)),
        ),
      ]);
      this.#sockets.configure(links, ownMacs, [...others, ...Object.values(DECOY_ADDRESSES)]);
      Object.assign(this.#sockets, { aliases, nodeByMac });
      this.#neighbours = neighbours;
      this.#updateMacs();
    }
    const assignments = [...vips.values()].filter((vip) => !!vip);
    const removed = [...vips].flatMap(([key, vip]) => (vip ? [] : key));
    for (const [key, vip] of vips) this.#setVip(key, vip);
    const isPresent = (address: Address, link: number): boolean => this.#leftovers.delete(placeKey({ address, link }));
    this.#ownership.configure({ assignments, removed, neighbours: this.#neighbours, isPresent }, performance.now());
    for (const { address, link } of this.#leftovers.values()) this.#carryOut({ do: 'remove', address, link });
    this.#leftovers.clear();
    for (const { address, link, prefixLength } of assignments)
      if (link) this.#addresses.setPrefixLength(address, link, prefixLength);
    this.#runActions();
    await this.#addresses.settled();
  }

  standDown(address: Address, id: string): void {
    this.#ownership.standDown(address, id);
  }

  standBy(address: Address): void {
    this.#ownership.standBy(address);
  }

  async renew(): Promise<void> {
    await this.#checkDrift();
    await this.#addresses.renew();
  }

  statusOf({ text }: Address): AddressStatus {
    const [role, error] = [this.#ownership.roleOf(text, performance.now()), this.#refusals.get(text)];
    return role.is === 'none' && error ? { is: 'failed', error } : role;
  }

  #setVip(key: string, vip: L2Vip | undefined): void {
    const known = this.#vips.get(key);
    if (!known !== !vip) this.#sockets.follow((vip ?? known)!.address, !!vip);
    if (vip) return void this.#vips.set(key, vip);
    this.#vips.delete(key);
    this.#refusals.delete(key);
  }

  /**
   * Rereads the links' MACs from the kernel, and returns whether any has changed. Answers to an old MAC never arrive,
   * so every holder would seem dead, and the main thread may be too busy to pass the new MAC on in time.
   */
  #updateMacs(): boolean {
    const changed = this.#sockets.updateMacs();
    for (const [link, onLink] of this.#neighbours)
      if (changed.has(link)) this.#neighbours.set(link, { ...onLink, mac: changed.get(link)! });
    return changed.size > 0;
  }

  /** Compares the kernel's addresses with what should be there. */
  async #checkDrift(): Promise<void> {
    const missing = await this.#addresses.takeMissing().catch((error: Error) => {
      this.#main.warn('could not read the addresses', error.message);
      return [];
    });
    for (const { address, link } of missing) {
      this.#main.tell({ address, link }, { is: 'vanished' });
      this.#ownership.missing(address, link, 'removed', performance.now());
    }
    this.#runActions();
  }

  #tick(): void {
    const now = performance.now();
    const listen = (): void => this.#sockets.drain((frame) => this.#ownership.hear(frame, now));
    listen();
    const wasQuiet = !this.#ownership.busy;
    this.#ownership.tick(now);
    for (const action of this.#ownership.takeActions()) this.#carryOut(action);
    if (this.#monitor.hasNews) this.#followLinks(now);
    const deadline = performance.now() + ANSWER_MS;
    while (wasQuiet && this.#ownership.busy && performance.now() < deadline && this.#sockets.wait(ANSWER_MS)) listen();
    if (now >= this.#reportAnswerersAt) this.#reportAnswerers(now);
    this.#runActions();
  }

  #followLinks(now: number): void {
    const { links, deletedVips, incomplete } = this.#monitor.take();
    if ((links || incomplete) && this.#updateMacs())
      this.#ownership.configure({ assignments: [], neighbours: this.#neighbours, isPresent: () => false }, now);
    if (incomplete || deletedVips.some((place) => this.#addresses.has(place))) void this.#checkDrift();
  }

  #reportAnswerers(now: number): void {
    this.#reportAnswerersAt = now + ANSWERERS_REPORT_MS;
    if (this.#answerers.hasChanged) this.#main.saveAnswerers([...this.#answerers]);
    this.#answerers.hasChanged = false;
    const arpOnly = this.#ownership.arpOnly(now);
    if (!same(arpOnly, this.#arpOnly)) this.#main.tellArpOnly((this.#arpOnly = arpOnly));
  }

  #runActions(): void {
    for (const action of this.#ownership.takeActions()) this.#carryOut(action);
    if (this.#epochs.hasChanges) this.#main.saveEpochs(this.#epochs.takeChanges());
    this.#schedule();
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#tick(), Math.max(1, Math.ceil(this.#ownership.dueAt - performance.now())));
  }

  #carryOut(action: Action): void {
    const { address, link } = action;
    const place = { address, link };
    switch (action.do) {
      case 'add':
        return this.#add(place, action.failover);
      case 'remove':
        return void this.#addresses.remove(address, link).then(() => {
          if (action.thenTell) this.#sockets.send({ do: 'announce', address, link, to: action.thenTell });
          this.#main.tell(place, { is: 'removed', to: action.thenTell });
        });
      case 'peer':
        return this.#main.tell(place, { is: 'peer', node: action.node, isSilent: action.isSilent });
      case 'conflict':
        return this.#main.tell(place, { is: 'conflict' });
      case 'report': {
        const status = this.statusOf(address);
        return this.#main.tell(place, {
          is: 'changed',
          foreignMac: status.is === 'holder' ? status.foreignMac : undefined,
        });
      }
      default:
        return this.#sockets.send(action);
    }
  }

  #add(place: AddressOnLink, failover: boolean): void {
    const { address, link } = place;
    const { prefixLength, isPrepared } = this.#vips.get(address.text)!;
    this.#addresses.add({ address, link, prefixLength }, isPrepared, (error) => {
      const isNews = error !== this.#refusals.get(address.text);
      if (error) this.#refusals.set(address.text, error);
      else this.#refusals.delete(address.text);
      if (error) this.#ownership.missing(address, link, 'refused', performance.now());
      else this.#ownership.added(address, link, performance.now());
      // Sends the announcement before telling the main thread.
      this.#runActions();
      if (!error || isNews) this.#main.tell(place, error ? { is: 'refused', error } : { is: 'added', failover });
    });
  }
}
