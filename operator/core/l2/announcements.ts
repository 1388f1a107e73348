import type { Address } from '../../api/values/address.ts';
import type { LinkHealth } from './link-health.ts';
import type { Context } from './segment-context.ts';
import { ROUNDS, WAITS_MS } from './timings.ts';

/** The fractions of its multiples lie evenly between 0 and 1, however many there are. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

interface Series {
  address: Address;
  /** When each of the frames that are left is due. */
  times: number[];
  /** Clients wait for the next frame. */
  isUrgent: boolean;
}

/** Sends each address's announcement and its repeats, as fast as the link's budget allows. */
export class Announcements {
  readonly #context: Context;
  readonly #health: LinkHealth;
  readonly #series = new Map<string, Series>();
  /** Addresses whose announcement waits until the node can hear again, as it could not serve the clients that it draws. */
  readonly #muted = new Map<string, Address>();
  #spread = 0;

  constructor(context: Context, health: LinkHealth) {
    this.#context = context;
    this.#health = health;
  }

  isDueBefore(time: number): boolean {
    for (const { times } of this.#series.values()) if (times[0]! < time) return true;
    return false;
  }

  /** With `isBrief`, the repeats of the first second are left out. */
  start(address: Address, now: number, isBrief = false): void {
    const times = this.#timesFrom(now).filter((time) => !isBrief || time === now || time >= now + 1000);
    const series = { address, times, isUrgent: true };
    this.#series.set(address.text, series);
    this.#sendIfDue(series, now);
  }

  /** Adds one announcement that a client waits for, unless one is about to be sent. */
  addOne(address: Address, at: number): void {
    const series = this.#series.get(address.text) ?? { address, times: [], isUrgent: true };
    series.isUrgent = true;
    if ((series.times[0] ?? Infinity) > at) series.times.unshift(at);
    this.#series.set(address.text, series);
  }

  cancel(key: string): void {
    this.#series.delete(key);
    this.#muted.delete(key);
  }

  /** Returns the muted addresses. Another node has most likely served them meanwhile, and there is time to look for it. */
  unmute(now: number): Address[] {
    if (this.#muted.size === 0) return [];
    const addresses = [...this.#muted.values()];
    const start = now + (ROUNDS.confirm + 2) * this.#context.timings.retryMs;
    for (const address of addresses)
      this.#series.set(address.text, { address, times: this.#timesFrom(start), isUrgent: true });
    this.#muted.clear();
    return addresses;
  }

  round(now: number): void {
    for (const series of this.#series.values()) this.#sendIfDue(series, now);
  }

  /** From a node that is alone, or was a moment ago, a late repeat would draw clients away from the real holder. */
  #sendIfDue(series: Series, now: number): void {
    const { address, times, isUrgent } = series;
    const { link, arp } = this.#context;
    if (now < times[0]!) return;
    if (this.#health.isDeaf) {
      this.#series.delete(address.text);
      return void this.#muted.set(address.text, address);
    }
    const isSkipped = !isUrgent && times.length <= WAITS_MS.reminders.length && this.#health.wasAlone(now);
    if (!isSkipped && !arp.send({ do: 'announce', link, address }, isUrgent ? 'urgent' : 'spare', now)) return;
    // One frame stands for all that the budget has held up, but for the last.
    const later = times.filter((time, index) => index > 0 && (time > now || (isUrgent && index === times.length - 1)));
    Object.assign(series, { times: later, isUrgent: false });
    this.#series.delete(address.text);
    if (later.length > 0) this.#series.set(address.text, series);
  }

  /** Addresses that are announced together are not repeated together. */
  #timesFrom(start: number): number[] {
    this.#spread = (this.#spread + GOLDEN_RATIO) % 1;
    const reminders = WAITS_MS.reminders.map((ms) => ms * (1 + this.#spread));
    return [...WAITS_MS.announcements, ...reminders].map((delay) => start + delay);
  }
}
