/** A rate limiter that allows a burst of `capacity`, and then one token every `everyMs`. */
export class TokenBucket {
  readonly #everyMs: number;
  readonly #burstMs: number;
  #nextAt = -Infinity;

  constructor(everyMs: number, capacity: number) {
    this.#everyMs = everyMs;
    this.#burstMs = everyMs * (capacity - 1);
  }

  /** Takes a token and returns 0, or returns how long to wait for one. */
  take(now: number): number {
    if (now < this.#nextAt) return this.#nextAt - now;
    this.#nextAt = Math.max(this.#nextAt, now - this.#burstMs) + this.#everyMs;
    return 0;
  }
}
