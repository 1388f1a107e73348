/** This many rewrites of a status that Berth had already set, each soon after the last, show another controller. */
const STRIKES = 3;
const WINDOW_MS = 60_000;
const PAUSE_MS = { first: 10_000, most: 300_000 };

interface Record {
  written: string;
  strikes: number;
  pausedUntil: number;
}

/** Notices when another controller keeps undoing a Service's status, so that the two do not flood the API server. */
export class Rivals {
  readonly #records = new Map<string, Record>();

  /** How long the Service's status is still left alone. */
  pauseMs(service: string, now: number): number {
    return Math.max(0, (this.#records.get(service)?.pausedUntil ?? 0) - now);
  }

  /** Notes a write of the addresses in a status, and returns whether it starts a pause. */
  wrote(service: string, written: string, now: number): boolean {
    const last = this.#records.get(service);
    const strikes = last?.written === written && now - last.pausedUntil < WINDOW_MS ? last.strikes + 1 : 0;
    const pause = strikes < STRIKES ? 0 : Math.min(PAUSE_MS.most, PAUSE_MS.first * 2 ** (strikes - STRIKES));
    this.#records.set(service, { written, strikes, pausedUntil: now + pause });
    return pause > 0;
  }

  forget(service: string): void {
    this.#records.delete(service);
  }
}
