import type { Finding } from '../../api/reasons.ts';
import { type Logger, messageOf } from '../../lib/log.ts';
import type { Outcome } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { backoff, sleep } from '../../lib/waiting.ts';
import { SourceError } from './address-source.ts';

const RETRY_MS = { first: 250, most: 30_000 };

interface Task {
  run: () => Promise<Outcome>;
  dueAt: number;
  failures: number;
  failure?: Finding;
}

/**
 * Runs the calls to one source one at a time, so that a list, a reservation and a release never overtake each other.
 * Each call is retried separately, and a fault of the whole source pauses them all.
 */
export class SerialRetryQueue {
  /** Why the source cannot be used at all. */
  fault?: Finding;
  readonly #tasks = new Map<string, Task>();
  readonly #onNews: (task: string | undefined) => void;
  readonly #log: Logger;
  #wake = new AbortController();
  #faults = 0;
  #pausedUntil = 0;

  /** `onNews` gets the name of a task whose failure has changed, or undefined when `fault` has changed. */
  constructor(onNews: (task: string | undefined) => void, log: Logger) {
    this.#onNews = onNews;
    this.#log = log;
  }

  /**
   * Adds a task. One that is already queued keeps the earlier due time, but a failing one keeps its backoff unless
   * `urgency` is given.
   */
  add(name: string, run: Task['run'], delayMs = 0, urgency?: 'even if failing'): void {
    const dueAt = performance.now() + delayMs;
    const known = this.#tasks.get(name);
    if (!known) this.#tasks.set(name, { run, dueAt, failures: 0 });
    else
      Object.assign(known, { run, dueAt: known.failures > 0 && !urgency ? known.dueAt : Math.min(known.dueAt, dueAt) });
    this.#wake.abort();
  }

  remove(name: string): void {
    this.#tasks.delete(name);
  }

  failureOf(name: string): Finding | undefined {
    return this.#tasks.get(name)?.failure;
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#wake.abort());
    while (!signal.aborted) {
      let next: [string, Task] | undefined;
      for (const entry of this.#tasks) if (!next || entry[1].dueAt < next[1].dueAt) next = entry;
      const wait = Math.max(next?.[1].dueAt ?? Infinity, this.#pausedUntil) - performance.now();
      if (next && wait <= 0) await this.#attempt(...next);
      else await sleep(Math.min(wait, RETRY_MS.most), (this.#wake = new AbortController()).signal);
    }
  }

  async #attempt(name: string, task: Task): Promise<void> {
    const before = { fault: this.fault, failure: task.failure };
    // The task will not run again, unless it is added again while it runs, asks for another run, or fails.
    task.dueAt = Infinity;
    try {
      const outcome = await task.run();
      task.dueAt = Math.min(task.dueAt, performance.now() + (outcome?.againInMs ?? Infinity));
      Object.assign(task, { failures: 0, failure: undefined });
      if (task.dueAt === Infinity && this.#tasks.get(name) === task) this.#tasks.delete(name);
      [this.fault, this.#faults] = [undefined, 0];
    } catch (thrown) {
      const error = thrown instanceof SourceError ? thrown : new SourceError('SourceUnavailable', messageOf(thrown), 0);
      const delay = (failures: number): number => backoff(failures, RETRY_MS.first, RETRY_MS.most);
      const general = error.pauseMs !== undefined;
      task.dueAt = performance.now() + delay(++task.failures);
      [task.failure, this.fault] = general ? [undefined, error.finding] : [error.finding, undefined];
      if (general) this.#pausedUntil = performance.now() + Math.max(error.pauseMs, delay(++this.#faults));
      const isNews = !same(before, { fault: this.fault, failure: task.failure });
      this.#log.log(
        isNews && error.finding.reason !== 'Reserving' ? 'warn' : 'debug',
        'an outside call failed, and will be retried',
        {
          task: name,
          error: error.message,
        },
      );
    }
    if (!same(before.fault, this.fault)) this.#onNews(undefined);
    if (!same(before.failure, task.failure)) this.#onNews(name);
  }
}
