import type { Finding } from '../../api/reasons.ts';

export const ANNOTATIONS_REMOVED: Finding = {
  reason: 'AnnotationsRemoved',
  message: "something keeps undoing Berth's annotations, so Berth backs off; the traffic is served all the same",
};

/** This many rewrites of the same value, each soon after the last, show that another controller is undoing it. */
const STRIKES = 3;
const WINDOW_MS = 60_000;
const PAUSE_MS = { first: 10_000, most: 300_000 };

interface LastWrite {
  written: string;
  strikes: number;
  pausedUntil: number;
}

/** Backs off when another controller keeps undoing Berth's writes, so that the two do not flood the API server. */
export class RewriteBackoff {
  readonly #lastWrites = new Map<string, LastWrite>();

  /** The time left until the object may be written again. Zero if `wanted` differs from the last value written. */
  pauseMs(key: string, now: number, wanted?: string): number {
    const last = this.#lastWrites.get(key);
    return last && last.written === (wanted ?? last.written) ? Math.max(0, last.pausedUntil - now) : 0;
  }

  /** Notes a write, and returns whether it starts the first of a series of pauses. */
  wrote(key: string, written: string, now: number): boolean {
    const last = this.#lastWrites.get(key);
    const strikes = last?.written === written && now - last.pausedUntil < WINDOW_MS ? last.strikes + 1 : 0;
    const pause = strikes < STRIKES ? 0 : Math.min(PAUSE_MS.most, PAUSE_MS.first * 2 ** (strikes - STRIKES));
    this.#lastWrites.set(key, { written, strikes, pausedUntil: now + pause });
    return strikes === STRIKES;
  }

  forget(key: string): void {
    this.#lastWrites.delete(key);
  }
}
