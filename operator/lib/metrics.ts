/** The metrics that the controller and the agent share. No label is ever a Service, a pod or an address. */
import { Counter, Gauge, Histogram } from 'prom-client';

export type Reading = [labels: Record<string, string>, value: number];

/** A metric that is read at each scrape, from the sources that are alive then. */
export class Scraped {
  readonly #sources = new Set<() => Reading[]>();

  /** Readings with equal labels are combined, by default into their sum. */
  constructor(name: string, help: string, labelNames: string[] = [], combine = (a: number, b: number) => a + b) {
    const collect = (): void => {
      metric.reset();
      const series = new Map<string, Reading>();
      for (const [labels, value] of [...this.#sources].flatMap((read) => read())) {
        const key = JSON.stringify(labels);
        series.set(key, [labels, series.has(key) ? combine(series.get(key)![1], value) : value]);
      }
      for (const [labels, value] of series.values()) metric.inc(labels, value);
    };
    const metric = new (name.endsWith('_total') ? Counter : Gauge)({ name, help, labelNames, collect });
  }

  from(read: () => Reading[], signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#sources.add(read);
    signal.addEventListener('abort', () => this.#sources.delete(read));
  }
}

export const queueDepth = new Scraped('berth_queue_depth', 'Keys that wait to be reconciled.', ['queue']);

export const cacheAge = new Scraped(
  'berth_cache_age_seconds',
  'Time since the API server last showed a cache to be current. It stays under 35 on a quiet cluster.',
  ['kind', 'selector'],
  Math.max,
);

export const reconcileSeconds = new Histogram({
  name: 'berth_reconcile_seconds',
  help: 'The time that one key takes, its requests included.',
  labelNames: ['queue'],
  buckets: [0.001, 0.01, 0.05, 0.25, 1, 5],
});

export const reconcileErrors = new Counter({
  name: 'berth_reconcile_errors_total',
  help: 'Failed attempts, but for the conflicts that a retry mends.',
  labelNames: ['queue'],
});
