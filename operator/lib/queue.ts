import { type Logger, messageOf } from './log.ts';
import { queueDepth, reconcileErrors, reconcileSeconds } from './metrics.ts';
import { backoff } from './waiting.ts';

const RETRY_MS = { first: 50, most: 10_000 };

/** A reconciler returns nothing when it is done, or when to look again. It throws to be retried. */
export type Outcome = void | { againInMs: number };

/** A work queue of keys, reconciled in order of arrival. A key is queued at most once, and never runs concurrently. */
export class Queue {
  readonly #name: string;
  readonly #workers: number;
  readonly #log: Logger;
  readonly #waiting = new Set<string>();
  readonly #running = new Set<string>();
  readonly #failures = new Map<string, number>();
  readonly #timers = new Map<string, { timer: NodeJS.Timeout; dueAt: number }>();
  #reconcile?: (key: string) => Promise<Outcome>;
  #scheduled = false;

  constructor(name: string, workers: number, log: Logger) {
    this.#name = name;
    this.#workers = workers;
    this.#log = log;
  }

  /** Starts the work. Keys added earlier wait until then. */
  start(reconcile: (key: string) => Promise<Outcome>, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#reconcile = reconcile;
    queueDepth.from(() => [[{ queue: this.#name }, this.#waiting.size]], signal);
    signal.addEventListener('abort', () => (this.#reconcile = undefined));
    this.#schedule();
  }

  add(key: string): void {
    this.#waiting.add(key);
    this.#schedule();
  }

  addAll(keys: Iterable<string>): void {
    for (const key of keys) this.add(key);
  }

  /** Queues the keys at the end in this order, including those that are already waiting. */
  moveToEnd(keys: string[]): void {
    for (const key of keys) this.#waiting.delete(key);
    this.addAll(keys);
  }

  /** Adds the key after a delay, unless it is due by then. Many calls in that time make one run. */
  addLater(key: string, ms: number): void {
    const [known, dueAt] = [this.#timers.get(key), performance.now() + ms];
    if (known && known.dueAt <= dueAt) return;
    clearTimeout(known?.timer);
    const due = (): void => {
      this.#timers.delete(key);
      this.add(key);
    };
    this.#timers.set(key, { timer: setTimeout(due, ms).unref(), dueAt });
  }

  addEvery(key: string, ms: number, signal: AbortSignal): void {
    const timer = setInterval(() => this.add(key), ms);
    signal.addEventListener('abort', () => clearInterval(timer));
  }

  // Never runs a reconciler inside the caller, which may be halfway through updating a cache.
  #schedule(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      for (const key of this.#waiting) {
        if (!this.#reconcile || this.#running.size >= this.#workers) return;
        if (!this.#running.has(key)) void this.#run(key, this.#reconcile);
      }
    });
  }

  async #run(key: string, reconcile: (key: string) => Promise<Outcome>): Promise<void> {
    this.#waiting.delete(key);
    this.#running.add(key);
    clearTimeout(this.#timers.get(key)?.timer);
    this.#timers.delete(key);
    const started = performance.now();

    try {
      const outcome = await reconcile(key);
      this.#failures.delete(key);
      if (outcome) this.addLater(key, outcome.againInMs);
    } catch (error) {
      if (this.#reconcile) this.#retry(key, error);
    }
    reconcileSeconds.observe({ queue: this.#name }, (performance.now() - started) / 1000);
    this.#running.delete(key);
    this.#schedule();
  }

  #retry(key: string, error: unknown): void {
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    // A slightly stale cache causes 404 and 409, and the retry fixes them.
    const routine = [404, 409].includes((error as { status?: number }).status ?? 0) && failures < 5;
    if (!routine) reconcileErrors.inc({ queue: this.#name });
    const details = { queue: this.#name, key, failures, error: messageOf(error) };
    this.#log.log(routine ? 'debug' : 'warn', 'reconcile failed, and will be retried', details);
    this.addLater(key, backoff(failures, RETRY_MS.first, RETRY_MS.most));
  }
}
