/** Work may take this share of a core, in the long run. */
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
    const before = process.cpuUsage();
    await work();
    const [now, { user, system }] = [performance.now(), process.cpuUsage(before)];
    const earned = Math.max(this.#restUntil, now - SAVED_MS) + (user + system) / 1000 / SHARE;
    this.#restUntil = Math.min(earned, now + LONGEST_REST_MS);
  }

  /** Lets the next work start at once. */
  hurry(): void {
    this.#restUntil = -Infinity;
  }
}
