import type { Address } from '../../api/values/address.ts';
import type { OutsideRecord } from '../../api/binding.ts';
import type { Verdict } from '../../api/conditions.ts';
import type { OutsideSource } from '../../api/pool.ts';
import type { Finding } from '../../api/reasons.ts';
import type { Logger } from '../../lib/log.ts';
import type { Outcome } from '../../lib/queue.ts';
import { backoff } from '../../lib/waiting.ts';
import { type AddressSource, type ReservationRequest, type Reservation, SourceError } from './address-source.ts';
import { SerialRetryQueue } from './serial-retry-queue.ts';
import { ReservationCache } from './records.ts';
import { type Details, digestOf, keyPrefixOf } from './requests.ts';

/**
 * The delay before a cleanup audit. It lets a burst of leftovers share one list, and gives a request whose reply was
 * lost time to take effect.
 */
const CLEANUP_DELAY_MS = 2000;
/** The backoff for repeating an order whose address the cluster cannot use, in case the source has been fixed. */
const ASK_AGAIN_MS = { first: 5000, most: 60_000 };

export interface SessionSettings {
  pool: string;
  cluster: string;
  source: OutsideSource;
  auditMs: number;
}

export interface SessionHooks {
  /** Whether the cluster still needs a record. */
  needs: (reservation: Reservation) => boolean;
  /** Called when the answer to an order has changed. Without a key, any answer may have changed. */
  onAnswer: (key?: string) => void;
  /** Called when an address's record has changed. Without an address, any record may have changed. */
  onRecord: (address?: Address) => void;
}

/** Makes all calls to one pool's external source, and caches its records. The source stays the authority. */
export class PoolSession {
  readonly settings: SessionSettings;
  readonly keyPrefix: string;
  readonly #source: AddressSource;
  readonly #hooks: SessionHooks;
  readonly #tasks: SerialRetryQueue;
  readonly #stopping = new AbortController();
  /** The cached records. Undefined until the source has been listed. */
  #records?: ReservationCache;
  readonly #sent = new Map<string, string>();
  /** The open orders, by their request's key. */
  readonly #orders = new Map<string, { request: ReservationRequest; rounds: number; reservation?: Reservation }>();

  constructor(settings: SessionSettings, source: AddressSource, hooks: SessionHooks, log: Logger) {
    this.settings = settings;
    this.keyPrefix = keyPrefixOf(settings.cluster, settings.pool);
    this.#source = source;
    this.#hooks = hooks;
    const onNews = (task?: string): void => {
      hooks.onAnswer(task && this.#orders.has(task) ? task : undefined);
      if (!task || !this.#orders.has(task)) hooks.onRecord();
    };
    this.#tasks = new SerialRetryQueue(onNews, log.child({ pool: settings.pool }));
    this.#auditIn(0);
    source.watch?.((key) => this.#noteChange(key));
    void this.#tasks.run(this.#stopping.signal);
  }

  close(): void {
    this.#stopping.abort();
  }

  /** Whether no record is known to be left. Also true if the source has never been listed. */
  get isEmpty(): boolean {
    return !this.#records?.size;
  }

  /** The pool's Ready condition, once the source has been tried. */
  get verdict(): Verdict | undefined {
    const fault = this.#tasks.fault ?? this.#tasks.failureOf('audit');
    if (fault) return { ok: false, ...fault };
    return this.#records && { ok: true, reason: 'Valid', message: 'the pool is in use, and its source answers' };
  }

  answerFor(key: string): Address | Finding | undefined {
    return this.#orders.get(key)?.reservation?.address ?? this.#tasks.failureOf(key) ?? this.#tasks.fault;
  }

  /** Reserves an address under the request's key, until `cancel`. */
  order(request: ReservationRequest): void {
    const known = this.#orders.get(request.key);
    if (known) return void (known.request = request);
    this.#orders.set(request.key, { request, rounds: 0 });
    this.#tasks.add(request.key, () => this.#reserve(request.key));
  }

  cancel(key: string): void {
    const { reservation } = this.#orders.get(key) ?? {};
    this.#orders.delete(key);
    this.#tasks.remove(key);
    if (!reservation || !this.#hooks.needs(reservation)) this.#auditIn(CLEANUP_DELAY_MS);
  }

  /** Returns the `record` for an address's VipBinding, and queues an update at the source if `details` have changed. */
  track(address: Address, stored: OutsideRecord | undefined, details: Details): OutsideRecord | undefined {
    const { source, cluster } = this.settings;
    const found = this.#find(address, stored);
    // A record follows a source whose settings have changed, but not to another kind of source, which never had it.
    const isSameKind = !stored?.source.dhcp === !source.dhcp && !stored?.source.netbox === !source.netbox;
    if (found?.address.text !== address.text) return stored && isSameKind ? { ...stored, source } : stored;
    const { id, key, node, prefixLength } = found;
    const sent = this.#sent.get(id) ?? (stored?.id === id ? stored.sent : undefined);
    if (sent === digestOf(details)) this.#tasks.remove(`update ${id}`);
    else this.#tasks.add(`update ${id}`, () => this.#update(found, { ...details, key, cluster, address }));
    return { id, key, source, node, prefixLength, sent };
  }

  /** A VipBinding's Recorded condition, once the source has been listed. */
  verdictOn(address: Address, stored: OutsideRecord | undefined): Verdict | undefined {
    const { pool } = this.settings;
    const failure = this.#tasks.failureOf(`update ${stored?.id}`) ?? this.#tasks.failureOf(`release ${stored?.id}`);
    if (failure || !this.#records) return failure && { ok: false, ...failure };
    const found = this.#find(address, stored);
    if (found?.address.text === address.text)
      return found.warning
        ? { ok: false, ...found.warning }
        : { ok: true, reason: 'Recorded', message: `the source has it as record ${found.id}` };
    const [reason, what] = found
      ? ([
          'RecordChanged',
          `record ${found.id} in the source of pool ${pool} was changed to ${found.address.text}`,
        ] as const)
      : (['RecordMissing', `the source of pool ${pool} has no record of Berth's for it`] as const);
    return {
      ok: false,
      reason,
      message: `${address.text} keeps serving, but ${what}, so it may be given away; restore the record`,
    };
  }

  /**
   * Queues the release of an address's record, which goes ahead only while `unused` holds. Returns true once it is
   * gone.
   */
  release(address: Address, stored: OutsideRecord | undefined, unused: () => boolean): boolean {
    const found = this.#find(address, stored);
    if (found) this.#releaseIf(found, unused);
    return !!this.#records && !found;
  }

  #find(address: Address, stored: OutsideRecord | undefined): Reservation | undefined {
    const byId = stored && this.#records?.get(stored.id);
    if (byId && byId.key === stored?.key) return byId;
    return this.#records?.at(address);
  }

  #noteChange(key: string): void {
    this.#tasks.add('list', () => this.#list().then(() => undefined));
    this.#auditIn(CLEANUP_DELAY_MS);
    const order = this.#orders.get(key);
    if (!order) return;
    order.reservation = undefined;
    this.#tasks.add(key, () => this.#reserve(key), 0, 'even if failing');
  }

  #auditIn(delayMs: number): void {
    this.#tasks.add('audit', () => this.#audit(), delayMs);
  }

  async #list(): Promise<ReservationCache> {
    const listed = await this.#source.list(this.settings.cluster, this.keyPrefix);
    this.#records = new ReservationCache(listed);
    for (const id of this.#sent.keys()) if (!this.#records.get(id)) this.#sent.delete(id);
    this.#hooks.onRecord();
    return this.#records;
  }

  /** Lists the source to find external edits, and releases records that a crash or a lost reply has left behind. */
  async #audit(): Promise<Outcome> {
    for (const reservation of (await this.#list()).values()) {
      const unused = (): boolean => !this.#hooks.needs(reservation);
      if (unused()) this.#releaseIf(reservation, unused);
    }
    await this.#source.abandon?.((key) => this.#orders.has(key));
    await this.#source.check?.();
    return { againInMs: this.settings.auditMs };
  }

  async #reserve(key: string): Promise<Outcome> {
    const records = this.#records ?? (await this.#list());
    const order = this.#orders.get(key);
    if (!order) return;
    const { request } = order;
    // Reuse a record that has outlived its claim and VipBinding, as when Berth is reinstalled and the Service asks for
    // its address again.
    const leftover = request.address && this.#find(request.address, undefined);
    const reservation = leftover ?? (await this.#source.allocate(request));
    records.set(reservation.id, reservation);
    if (!leftover) this.#sent.set(reservation.id, digestOf(request));
    if (!this.#orders.has(key)) return this.#auditIn(CLEANUP_DELAY_MS);
    if (request.address && request.address.text !== reservation.address.text)
      throw new SourceError(
        'AddressNotInPool',
        `pool ${this.settings.pool} was given ${reservation.address.text} instead`,
      );
    order.reservation = reservation;
    this.#hooks.onAnswer(key);
    return { againInMs: backoff(++order.rounds, ASK_AGAIN_MS.first, ASK_AGAIN_MS.most) };
  }

  async #update({ id, address }: Reservation, request: ReservationRequest): Promise<void> {
    if (!this.#records?.get(id)) return;
    const updated = await this.#source.update(id, request);
    if (updated) this.#records.set(id, updated);
    else this.#records.delete(id);
    this.#sent.set(id, digestOf(request));
    this.#hooks.onRecord(address);
  }

  #releaseIf(reservation: Reservation, unused: () => boolean): void {
    const { id, key, address } = reservation;
    this.#tasks.add(`release ${id}`, async () => {
      const ordered = [...this.#orders].some(([each, order]) => each === key || order.reservation?.id === id);
      if (ordered || !unused() || this.#records?.get(id)?.key !== key) return;
      await this.#source.release(reservation);
      this.#records.delete(id);
      this.#hooks.onRecord(address);
    });
  }
}
