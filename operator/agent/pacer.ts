/** Work may take this share of the time, in the long run. */
const SHARE = 0.05;
/** What a quiet spell saves up, so that the few passes of a lone change never wait. */
const SAVED_MS = 4000;
/** kube-proxy takes as long over a change. */
const LONGEST_REST_MS = 1000;

/** Spaces out work that grows with the cluster, so that under churn each pass gathers many changes. */
export class Pacer {
  #restUntil = -Infinity;

  /** Does the work, or says how long to wait. */
  async pace(work: () => Promise<void>): Promise<void | { againInMs: number }> {
    const started = performance.now();
    if (started < this.#restUntil) return { againInMs: this.#restUntil - started };
    await work();
    const now = performance.now();
    const earned = Math.max(this.#restUntil, now - SAVED_MS) + (now - started) / SHARE;
    this.#restUntil = Math.min(earned, now + LONGEST_REST_MS);
  }

  /** Lets the next work start at once. */
  hurry(): void {
    this.#restUntil = -Infinity;
  }
}
