import type { Address } from '../../../api/values/address.ts';
import { Ownership } from '../../../core/l2/ownership.ts';
import type { Action, Neighbours } from '../../../core/l2/types.ts';
import { TrackedMap } from '../../../lib/tracked-map.ts';
import { GuardExpiry, type Place } from '../../dataplane/guard.ts';
import { type Placed, placeKey } from '../../linux/addresses.ts';
import { LinkMonitor } from '../../linux/link-monitor.ts';
import type { AddressStatus } from '../announcer.ts';
import { AddressManager } from '../address-manager.ts';
import { FrameSockets } from '../../linux/frame-sockets.ts';
import type { L2Changes, L2Vip, MainCalls, ThreadSettings } from './messages.ts';

/** A LAN answers within this time. Waiting for it costs far less than waking once more to look. */
const ANSWER_MS = 1;

/** Epoch 0 authorises nothing, so it need not be remembered. */
class Epochs extends TrackedMap<string, number> {
  override set(id: string, epoch: number): this {
    return epoch > 0 ? super.set(id, epoch) : (this.delete(id), this);
  }
}

/** Connects the ownership machine to real time, real frames and the kernel's addresses. */
export class Speaker {
  readonly #main: MainCalls;
  readonly #epochs = new Epochs();
  readonly #ownership: Ownership;
  readonly #addresses: AddressManager;
  readonly #sockets = new FrameSockets();
  readonly #monitor = new LinkMonitor();
  readonly #vips = new Map<string, L2Vip>();
  /** Why the kernel refused an address at the last attempt, by address. */
  readonly #refusals = new Map<string, string>();
  /** What an earlier agent left. The first update keeps or removes each. */
  readonly #leftovers = new Map<string, Placed>();
  #neighbours = new Map<number, Neighbours>();
  #timer?: NodeJS.Timeout;

  constructor({ nodeName, timings, epochs, expiry }: ThreadSettings, main: MainCalls) {
    this.#main = main;
    for (const entry of epochs) this.#epochs.set(...entry);
    this.#ownership = new Ownership(nodeName, timings, this.#epochs);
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
    // This may throw, so it comes first: a node that cannot probe must not take the silence for a failure.
    if (network) {
      const { links, ownMacs, aliases, neighbours } = network;
      const peers = [...neighbours.values()].flatMap(({ addressByNode }) => [...(addressByNode?.values() ?? [])]);
      this.#sockets.configure(links, ownMacs, [...links.flatMap(({ gateways }) => gateways), ...peers]);
      this.#sockets.aliases = aliases;
      this.#neighbours = neighbours;
      this.#updateMacs();
    }
    const assignments = [...vips.values()].filter((vip) => !!vip);
    const removed = [...vips].flatMap(([key, vip]) => (vip ? [] : key));
    for (const [key, vip] of vips) this.#remember(key, vip);
    const isPresent = (address: Address, link: number): boolean => this.#leftovers.delete(placeKey({ address, link }));
    this.#ownership.configure({ assignments, removed, neighbours: this.#neighbours, isPresent }, performance.now());
    for (const { address, link } of this.#leftovers.values()) this.#carryOut({ do: 'remove', address, link });
    this.#leftovers.clear();
    for (const { address, link, prefixLength } of assignments)
      if (link) this.#addresses.setPrefixLength(address, link, prefixLength);
    this.#act();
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

  #remember(key: string, vip: L2Vip | undefined): void {
    const known = this.#vips.get(key);
    if (!known !== !vip) this.#sockets.follow((vip ?? known)!.address, !!vip);
    if (vip) return void this.#vips.set(key, vip);
    this.#vips.delete(key);
    this.#refusals.delete(key);
  }

  /**
   * Answers to an old MAC never arrive, and every holder would seem dead. The main thread may be too busy to tell of a
   * new one in time, so the kernel is asked. Returns whether there is one.
   */
  #updateMacs(): boolean {
    const changed = this.#sockets.updateMacs();
    for (const [link, mac] of changed) this.#neighbours.set(link, { ...this.#neighbours.get(link)!, mac });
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
    this.#act();
  }

  #tick(): void {
    const now = performance.now();
    const listen = (): void => this.#sockets.drain((frame) => this.#ownership.hear(frame, now));
    listen();
    const wasQuiet = !this.#ownership.busy;
    this.#ownership.tick(now);
    for (const action of this.#ownership.takeActions()) this.#carryOut(action);
    const { links, deletedVips, incomplete } = this.#monitor.take();
    if ((links || incomplete) && this.#updateMacs())
      this.#ownership.configure({ assignments: [], neighbours: this.#neighbours, isPresent: () => false }, now);
    if (incomplete || deletedVips.some((place) => this.#addresses.has(place))) void this.#checkDrift();
    const deadline = performance.now() + ANSWER_MS;
    while (wasQuiet && this.#ownership.busy && performance.now() < deadline && this.#sockets.wait(ANSWER_MS)) listen();
    this.#act();
  }

  #act(): void {
    for (const action of this.#ownership.takeActions()) this.#carryOut(action);
    const epochs = this.#epochs.takeChanges();
    if (epochs.size > 0) this.#main.saveEpochs(epochs);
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
          stranger: status.is === 'holder' ? status.stranger : undefined,
        });
      }
      default:
        return this.#sockets.send(action);
    }
  }

  #add(place: Place, failover: boolean): void {
    const { address, link } = place;
    const { prefixLength, isGuarded } = this.#vips.get(address.text)!;
    this.#addresses.add({ address, link, prefixLength }, isGuarded, (error) => {
      const isNews = error !== this.#refusals.get(address.text);
      if (error) this.#refusals.set(address.text, error);
      else this.#refusals.delete(address.text);
      if (error) this.#ownership.missing(address, link, 'refused', performance.now());
      else this.#ownership.added(address, link, performance.now());
      // The announcement leaves first.
      this.#act();
      if (!error || isNews) this.#main.tell(place, error ? { is: 'refused', error } : { is: 'added', failover });
    });
  }
}
