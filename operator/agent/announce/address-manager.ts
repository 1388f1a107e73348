import { setImmediate } from 'node:timers/promises';
import { type Address, hostLength } from '../../api/values/address.ts';
import type { Guard, AddressOnLink } from '../dataplane/guard.ts';
import { type AddressChange, changeAddresses, type Placed, placeKey, readAddresses } from '../linux/addresses.ts';
import { NETLINK_ROUTE } from '../linux/netlink.ts';
import { KernelError, NetlinkSocket } from '../linux/netlink-socket.ts';

/** The kernel removes an address up to a second after its lifetime ends. */
const MARGIN_SECONDS = 2;
/** How long an addition may wait in the queue. Its guard must still outlast the address after that. */
const QUEUE_SECONDS = 1.5;
/** When many addresses fail over, this many are added and announced before the next batch. */
const ADDS_AT_ONCE = 16;
/** A batch this size takes about a millisecond, after which heartbeats and failovers get their turn. */
const RENEWALS_AT_ONCE = 25;
const UNGUARDED = new KernelError('EPERM', 'the guard could not be installed');
const WITHDRAWN = new KernelError('ECANCELED');
const ALREADY_GONE = ['EADDRNOTAVAIL', 'ENODEV', 'ENXIO'];

type GuardHolds = Pick<Guard, 'hold' | 'release' | 'expiry'>;

interface Job {
  changes: AddressChange[];
  done: (failure: KernelError | undefined) => void;
}

interface ManagedAddress extends Placed {
  /** When the kernel last confirmed the address. Absent while a change is under way. */
  confirmedAt?: number;
  /** Whether the guard is known to cover the address. */
  isGuarded: boolean;
}

/**
 * The addresses that this agent has put on interfaces. Changes go to the kernel in order and in batches, and no address
 * is added or renewed unless its guard will outlast it.
 */
export class AddressManager {
  readonly #lifetimeSeconds: number;
  readonly #guard: GuardHolds;
  readonly #sockets = { changes: new NetlinkSocket(NETLINK_ROUTE), reading: new NetlinkSocket(NETLINK_ROUTE) };
  readonly #held = new Map<string, ManagedAddress>();
  /** Addresses that the kernel refused to delete. Each renewal tries again. */
  readonly #undeleted = new Set<ManagedAddress>();
  #jobs: Job[] = [];
  #running = false;

  constructor(lifetimeSeconds: number, guard: GuardHolds) {
    this.#lifetimeSeconds = lifetimeSeconds;
    this.#guard = guard;
  }

  has(place: AddressOnLink): boolean {
    return this.#held.has(placeKey(place));
  }

  /** Takes over an address that is already on its interface and held by the guard. */
  adopt(placed: Placed): void {
    this.#held.set(placeKey(placed), { ...placed, confirmedAt: 0, isGuarded: true });
  }

  /**
   * Adds an address. On a standby `isGuarded` is true, so a failover waits for neither nftables nor the main thread.
   */
  add(placed: Placed, isGuarded: boolean, done: (failure: string | undefined) => void): void {
    const key = placeKey(placed);
    const entry: ManagedAddress = { ...placed, isGuarded };
    const guarding = this.#guard.hold(placed, this.#lifetimeSeconds + MARGIN_SECONDS + QUEUE_SECONDS);
    this.#forget(key);
    this.#held.set(key, entry);
    const add = async (): Promise<void> => {
      if (!this.#isGuarded(entry, QUEUE_SECONDS)) await guarding;
      entry.isGuarded = true;
      if (this.#held.get(key) !== entry) return;
      const failure = await this.#submit([{ ...placed, verb: 'add' }]);
      if (this.#held.get(key) !== entry) return;
      if (failure) this.#forget(key);
      entry.confirmedAt = performance.now();
      done(failure?.message);
    };
    void add();
  }

  /** Resolves once the kernel has answered. */
  async remove(address: Address, link: number): Promise<void> {
    const entry = this.#held.get(placeKey({ address, link }));
    if (!entry) return;
    this.#held.delete(placeKey(entry));
    await this.#delete(entry);
  }

  /** Resolves once every change that was asked for so far has been made. */
  async settled(): Promise<void> {
    await this.#submit([]);
  }

  /** Deletes the address and adds it again, as the kernel cannot change a prefix length in place. */
  setPrefixLength(address: Address, link: number, prefixLength: number): void {
    const entry = this.#held.get(placeKey({ address, link }));
    if (entry?.confirmedAt === undefined || entry.prefixLength === prefixLength) return;
    const changes: AddressChange[] = [
      { ...entry, verb: 'delete' },
      { ...entry, prefixLength, verb: 'add' },
    ];
    Object.assign(entry, { prefixLength, confirmedAt: undefined });
    void this.#submit(changes).then(() => (entry.confirmedAt = performance.now()));
  }

  /** Forgets and returns the addresses that have vanished from their interfaces. */
  async takeMissing(): Promise<Placed[]> {
    if (this.#held.size === 0) return [];
    const readAt = performance.now();
    const present = new Set((await readAddresses(this.#sockets.reading)).filter(({ marked }) => marked).map(placeKey));
    const missing = [...this.#held].filter(
      ([key, { confirmedAt = Infinity }]) => confirmedAt < readAt && !present.has(key),
    );
    for (const [key] of missing) this.#forget(key);
    return missing.map(([, entry]) => entry);
  }

  /**
   * Restarts the addresses' lifetimes. That would also restore a missing address, which is safe only if no other
   * machine answers for it, so call `takeMissing` just before.
   */
  async renew(): Promise<void> {
    for (const entry of this.#undeleted) void this.#delete(entry);
    const keys = [...this.#held.keys()];
    for (let start = 0; start < keys.length; start += RENEWALS_AT_ONCE) {
      if (start > 0) await setImmediate();
      const entries = keys.slice(start, start + RENEWALS_AT_ONCE).flatMap((key) => this.#held.get(key) ?? []);
      const renewable = entries.filter(({ confirmedAt }) => confirmedAt !== undefined);
      await this.#submit(renewable.map((entry) => ({ ...entry, verb: 'replace' })));
    }
  }

  #isGuarded({ address, isGuarded }: ManagedAddress, inSeconds = 0): boolean {
    return (
      isGuarded && this.#guard.expiry.secondsLeft(address.family) - inSeconds > this.#lifetimeSeconds + MARGIN_SECONDS
    );
  }

  /** Stops tracking an address and releases its guard. The address must not be on its interface. */
  #forget(key: string): void {
    const entry = this.#held.get(key);
    this.#held.delete(key);
    if (entry) this.#guard.release(entry);
  }

  async #delete(entry: ManagedAddress): Promise<void> {
    this.#undeleted.delete(entry);
    const superseded = this.#held.has(placeKey(entry));
    const failure = superseded ? undefined : await this.#submit([{ ...entry, verb: 'delete' }]);
    if (failure && !ALREADY_GONE.includes(failure.code)) return void this.#undeleted.add(entry);
    this.#guard.release(entry);
  }

  #submit(changes: AddressChange[]): Promise<KernelError | undefined> {
    if (!this.#running) queueMicrotask(() => void this.#work());
    this.#running = true;
    return new Promise((done) => this.#jobs.push({ changes, done }));
  }

  async #work(): Promise<void> {
    const veto = (change: AddressChange): KernelError | undefined => {
      if (change.verb === 'delete') return undefined;
      const entry = this.#held.get(placeKey(change));
      if (!entry) return WITHDRAWN;
      return this.#isGuarded(entry) ? undefined : UNGUARDED;
    };
    while (this.#jobs.length > 0) {
      const onlyAdds = this.#jobs.slice(0, ADDS_AT_ONCE).every(({ changes }) => changes[0]?.verb === 'add');
      const jobs = this.#jobs.splice(0, onlyAdds ? ADDS_AT_ONCE : Infinity);
      const changes = jobs.flatMap((job) => job.changes);
      const all = [...changes, ...this.#siblingsOf(changes)];
      const failures = await changeAddresses(this.#sockets.changes, all, this.#lifetimeSeconds, veto);
      for (const job of jobs) job.done(job.changes.map((change) => failures.get(change)).find(Boolean));
      // Lets the callers of these jobs continue before the next batch is sent.
      await Promise.resolve();
    }
    this.#running = false;
  }

  /** Deleting a subnet's primary IPv4 address also deletes its secondaries, so the same batch restores them. */
  #siblingsOf(changes: AddressChange[]): AddressChange[] {
    const inSubnet = ({ address, prefixLength }: Placed): boolean =>
      address.family === 'IPv4' && prefixLength < hostLength('IPv4');
    if (!changes.some((change) => change.verb === 'delete' && inSubnet(change))) return [];
    const added = new Set(changes.filter(({ verb }) => verb === 'add').map(placeKey));
    return [...this.#held.values()]
      .filter((entry) => inSubnet(entry) && (entry.confirmedAt !== undefined || added.has(placeKey(entry))))
      .map((entry) => ({ ...entry, verb: 'replace' }));
  }
}
