/** The metrics that the controller and the agent share. */
import { Counter, Gauge, Histogram, register } from 'prom-client';

export type Reading = [labels: Record<string, string>, value: number];
type Read = () => Reading[] | Promise<Reading[]>;

/** A metric that is read at each scrape, from the sources that are alive then. */
export class Scraped {
  readonly #sources = new Set<Read>();

  /** Readings with equal labels are combined, by default into their sum. */
  constructor(name: string, help: string, labelNames: string[] = [], combine = (a: number, b: number) => a + b) {
    const type = name.endsWith('_total') ? 'counter' : 'gauge';
    const metric = new (type === 'counter' ? Counter : Gauge)({ name, help, labelNames });
    // Bypasses prom-client's store, which checks and hashes each series' labels: most of a large scrape's time.
    const get = async (): Promise<object> => {
      const readings = (await Promise.all([...this.#sources].map(async (read) => read()))).flat();
      const series = new Map<string, { labels: Reading[0]; value: number }>();
      for (const [labels, value] of readings) {
        const key = Object.values(labels).join('\n');
        series.set(key, { labels, value: series.has(key) ? combine(series.get(key)!.value, value) : value });
      }
      const isBlank = series.size + labelNames.length === 0;
      return { name, help, type, values: isBlank ? [{ labels: {}, value: 0 }] : [...series.values()] };
    };
    Object.assign(metric, { get });
  }

  from(read: Read, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#sources.add(read);
    // Node.js keeps a signal from `AbortSignal.any` for as long as it has a listener, and with it all that `read` uses.
    signal.addEventListener('abort', () => this.#sources.delete(read), { once: true });
  }
}

/** Functions that return whole metrics as exposition text, as prom-client takes 0.4 s to format 60,000 series. */
export const preformatted = new Set<() => Promise<string>>();

export const metricsText = async (): Promise<string> =>
  (await Promise.all([register.metrics(), ...[...preformatted].map((write) => write())])).join('');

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
