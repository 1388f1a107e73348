import type { Address } from '../../api/values/address.ts';
import type { LinkHealth } from './link-health.ts';
import type { SegmentContext } from './segment-context.ts';
import { ROUNDS, WAITS_MS } from './timings.ts';

/** Used for jitter: the fractional parts of its multiples are spread evenly between 0 and 1. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

interface AnnouncementSeries {
  address: Address;
  /** When each remaining announcement is due. */
  times: number[];
  /** Clients are waiting for the next announcement, so it has priority in the ARP budget. */
  isUrgent: boolean;
}

/** Sends each address's gratuitous ARP or unsolicited NA, and its repeats, as fast as the link's ARP budget allows. */
export class Announcements {
  readonly #context: SegmentContext;
  readonly #health: LinkHealth;
  readonly #series = new Map<string, AnnouncementSeries>();
  /** Addresses that are not announced while this node receives no frames, as it could not serve their clients. */
  readonly #muted = new Map<string, Address>();
  #jitter = 0;

  constructor(context: SegmentContext, health: LinkHealth) {
    this.#context = context;
    this.#health = health;
  }

  isDueBefore(time: number): boolean {
    for (const { times } of this.#series.values()) if (times[0]! < time) return true;
    return false;
  }

  /** Starts announcing an address. `isBrief` leaves out the repeats of the first second. */
  start(address: Address, now: number, isBrief = false): void {
    const times = this.#timesFrom(now).filter((time) => !isBrief || time === now || time >= now + 1000);
    const series = { address, times, isUrgent: true };
    this.#series.set(address.text, series);
    this.#sendIfDue(series, now);
  }

  /** Schedules one urgent announcement for `at`, unless one is due by then anyway. */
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

  /**
   * Resumes the muted addresses and returns them. Another node has most likely taken them meanwhile, so they are
   * announced after a delay that leaves time to look for it.
   */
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

  /** Skips the late repeats while this node is or was just cut off: they would draw clients from the real holder. */
  #sendIfDue(series: AnnouncementSeries, now: number): void {
    const { address, times, isUrgent } = series;
    const { link, arp } = this.#context;
    if (now < times[0]!) return;
    if (this.#health.receivesNothing) {
      this.#series.delete(address.text);
      return void this.#muted.set(address.text, address);
    }
    const isSkipped = !isUrgent && times.length <= WAITS_MS.reminders.length && this.#health.wasAlone(now);
    if (!isSkipped && !arp.send({ do: 'announce', link, address }, isUrgent ? 'urgent' : 'spare', now)) return;
    // One frame replaces all repeats that the budget has delayed, but an urgent series keeps its last repeat.
    const later = times.filter((time, index) => index > 0 && (time > now || (isUrgent && index === times.length - 1)));
    Object.assign(series, { times: later, isUrgent: false });
    this.#series.delete(address.text);
    if (later.length > 0) this.#series.set(address.text, series);
  }

  /** The times of an announcement and its repeats. The late repeats are jittered, so that they form no burst. */
  #timesFrom(start: number): number[] {
    this.#jitter = (this.#jitter + GOLDEN_RATIO) % 1;
    const reminders = WAITS_MS.reminders.map((ms) => ms * (1 + this.#jitter));
    return [...WAITS_MS.announcements, ...reminders].map((delay) => start + delay);
  }
}
