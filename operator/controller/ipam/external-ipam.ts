import { EventEmitter } from 'node:events';
import { type Address, bindingName } from '../../api/values/address.ts';
import type { VipBinding } from '../../api/binding.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Ask, Inventory } from '../../core/ipam/inventory.ts';
import { isFinding } from '../../api/reasons.ts';
import { isPod, type ClaimState } from '../../core/ipam/claim-state.ts';
import { SYSTEM_NAMESPACE } from '../../api/names.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';
import type { ReservationRequest, Reservation } from './address-source.ts';
import { connect } from './connect.ts';
import { PoolSession, type SessionHooks } from './pool-session.ts';
import { detailsOf, keySuffixOf } from './requests.ts';

export type Orders = Map<string, { pool: string; request: ReservationRequest }>;

/** Connects the reconcilers to the external address sources, asynchronously, so that no reconciler waits for one. */
export class ExternalIpam {
  readonly #context: Context;
  readonly #sessions = new Map<string, PoolSession>();
  readonly #ordersOf = new Map<string, Orders>();
  /** By order key: `#waiting` has the claims that wait for the order, and `#offers` the address reserved for them. */
  readonly #waiting = new SetMap<string, string>();
  readonly #offers = new Map<string, Address>();
  readonly #events = new EventEmitter<{ answer: [string[]]; record: [Address[]]; source: [string] }>();
  readonly #bindingsByRecord: (poolAndId: string) => VipBinding[];

  constructor(context: Context) {
    this.#context = context;
    this.#bindingsByRecord = context.cluster.bindings.index(
      ({ spec }) => spec.record && `${spec.pool} ${spec.record.id}`,
    );
    context.term.signal.addEventListener('abort', () => this.#sessions.forEach((session) => session.close()));
  }

  /** The listener gets the keys of the claims whose orders have a new answer. */
  onAnswer(listener: (claims: string[]) => void): void {
    this.#events.on('answer', listener);
  }

  /** The listener gets the addresses whose external records have changed. */
  onRecord(listener: (addresses: Address[]) => void): void {
    this.#events.on('record', listener);
  }

  /** The listener is called when a pool's source has been listed, has failed or has recovered. */
  onSource(listener: (pool: string) => void): void {
    this.#events.on('source', listener);
  }

  /**
   * The session with a pool's external source. If the pool is gone or no longer external, the source in the
   * VipBinding's record is used.
   */
  sessionOf(pool: string, binding?: VipBinding): PoolSession | undefined {
    const { cluster, settings, log, term } = this.#context;
    const live = cluster.inventory.pools.named(pool);
    const known = this.#sessions.get(pool);
    const { netbox, provisioner, dhcp } = live?.spec ?? {};
    const own = live?.outside && !live.fault ? { netbox, provisioner, dhcp } : undefined;
    const source = own ?? (binding?.spec.record && (known?.settings.source ?? binding.spec.record.source));
    if (!source || term.signal.aborted) return undefined;
    if (known && same(known.settings.source, source)) return known;

    known?.close();
    const name = settings.clusterName ?? cluster.namespaces.get(SYSTEM_NAMESPACE)!.metadata.uid;
    const sessionSettings = { pool, source, cluster: name, auditMs: settings.auditSeconds * 1000 };
    const session = new PoolSession(sessionSettings, connect(pool, source, this.#context), this.#hooksFor(pool), log);
    this.#sessions.set(pool, session);
    return session;
  }

  /** The inventory for allocating one claim. Its requests to external pools are collected in `orders`. */
  inventoryFor(claimState: ClaimState, orders: Orders): Inventory {
    const { inventory } = this.#context.cluster;
    const answerTo: Inventory['answerTo'] = (ask) => {
      const session = this.sessionOf(ask.pool);
      if (!session) return undefined;
      const key = this.#keyOf(claimState, ask, session);
      const details = detailsOf([claimState], ask.family, inventory.pools.named(ask.pool));
      orders.set(key, {
        pool: ask.pool,
        request: { ...details, key, cluster: session.settings.cluster, address: ask.address },
      });
      return session.answerFor(key);
    };
    return { ...inventory, answerTo };
  }

  /** Replaces a claim's orders. Call it only after the claim's grants are in the allocation index. */
  place(claim: string, orders: Orders): void {
    for (const [key, { pool }] of this.#ordersOf.get(claim) ?? []) {
      if (orders.has(key)) continue;
      this.#waiting.delete(key, claim);
      if (this.#waiting.count(key) > 0) continue;
      this.#sessions.get(pool)?.cancel(key);
      this.#offer(key, pool, undefined);
    }
    for (const [key, { pool, request }] of orders) {
      this.#waiting.add(key, claim);
      this.#sessions.get(pool)?.order(request);
    }
    if (orders.size > 0) this.#ordersOf.set(claim, orders);
    else this.#ordersOf.delete(claim);
  }

  /** The key of a claim's order. Pods share one order: the pool's lowest-numbered key that no VipBinding has yet. */
  #keyOf(claimState: ClaimState, { family, address }: Ask, { keyPrefix }: PoolSession): string {
    if (!isPod(claimState)) return keyPrefix + keySuffixOf(claimState.uid, family, address?.text);
    const { allocations, bindings } = this.#context.cluster;
    const bound = new Set(allocations.podAddresses().map((each) => bindings.get(bindingName(each))?.spec.record?.key));
    for (let number = 0; ; number++) {
      const key = keyPrefix + keySuffixOf('pods', family, number);
      if (!bound.has(key)) return key;
    }
  }

  #offer(key: string, pool: string, address: Address | undefined): void {
    const { offered } = this.#context.cluster.allocations;
    offered.delete(this.#offers.get(key)?.text ?? '');
    this.#offers.delete(key);
    if (!address) return;
    this.#offers.set(key, address);
    offered.set(address.text, pool);
  }

  #needs(pool: string, { id, address }: Reservation): boolean {
    const { allocations, bindings } = this.#context.cluster;
    const binding = bindings.get(bindingName(address));
    if (binding) return binding.spec.pool === pool && (binding.spec.record?.id ?? id) === id;
    if (allocations.claimsOn(address).length > 0) return true;
    // A Service that shows the address may be about to get its claim, and a VipBinding's record may have been edited.
    return allocations.showing(address).length > 0 || this.#bindingsByRecord(`${pool} ${id}`).length > 0;
  }

  /** Closes a session whose external pool and addresses are all gone, once it has released its leftover records. */
  #retire(pool: string): void {
    const { inventory, allocations } = this.#context.cluster;
    const session = this.#sessions.get(pool);
    if (!session?.isEmpty || inventory.pools.named(pool)?.outside || allocations.drawnFrom(pool).length > 0) return;
    session.close();
    this.#sessions.delete(pool);
  }

  #hooksFor(pool: string): SessionHooks {
    const { cluster } = this.#context;
    return {
      needs: (reservation) => this.#needs(pool, reservation),
      onAnswer: (key) => {
        const answer = key && this.#sessions.get(pool)?.answerFor(key);
        if (key) this.#offer(key, pool, answer && !isFinding(answer) ? answer : undefined);
        this.#events.emit('answer', key ? this.#waiting.get(key) : [...this.#ordersOf.keys()]);
      },
      onRecord: (address) => {
        this.#events.emit('record', address ? [address] : cluster.allocations.drawnFrom(pool));
        if (address) return;
        this.#events.emit('source', pool);
        this.#retire(pool);
      },
    };
  }
}
