import type { Resource } from '../api/kubernetes.ts';
import { ApiError, type Client, collectionPath, hasStatus, type Scope } from './client.ts';
import { type Logger, messageOf } from './log.ts';
import { cacheAge } from './metrics.ts';
import type { Store } from './store.ts';
import { backoff, sleep } from './waiting.ts';

/** The server ends each watch after about this long, so a longer silence shows a dead connection. */
const WATCH_SECONDS = 30;
const SILENCE_MARGIN_MS = 5000;
const RETRY_MS = { first: 250, most: 4000 };

type WatchEvent<T> =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T }
  | { type: 'ERROR'; object: { code: number; message: string } };

/** Keeps a store current: lists, then watches, and starts again after any failure. */
export class Watch<T extends Resource> {
  readonly #client: Client;
  readonly #store: Store<T>;
  readonly #scope: Scope;
  #failures = 0;
  #currentAt = performance.now();

  constructor(client: Client, store: Store<T>, scope: Scope) {
    this.#client = client;
    this.#store = store;
    this.#scope = scope;
  }

  /** Runs until the signal is aborted, and never rejects. */
  async run(log: Logger, signal: AbortSignal): Promise<void> {
    const labels = { kind: this.#store.kind.plural, selector: this.#scope.labelSelector ?? '' };
    cacheAge.from(() => [[labels, (performance.now() - this.#currentAt) / 1000]], signal);
    let listed = false;
    while (!signal.aborted) {
      try {
        if (!listed) await this.#list();
        listed = true;
        this.#currentAt = performance.now();
        await this.#follow();
      } catch (error) {
        if (signal.aborted) return;
        // After an outage a list is also the only way to notice that the server has lost history.
        listed = false;
        const level = hasStatus(error, 410) ? 'debug' : 'warn';
        log.log(level, 'watch failed, and will start again', {
          kind: this.#store.kind.plural,
          error: messageOf(error),
        });
        await sleep(backoff(++this.#failures, RETRY_MS.first, RETRY_MS.most), signal);
      }
    }
  }

  async #list(): Promise<void> {
    const { items, metadata } = await this.#client.list(this.#store.kind, this.#scope, (object) =>
      this.#store.trim(object),
    );
    this.#store.replace(items, BigInt(metadata.resourceVersion));
  }

  async #follow(): Promise<void> {
    const started = performance.now();
    const seconds = WATCH_SECONDS - Math.floor(Math.random() * 5);
    const path = collectionPath(this.#store.kind, this.#scope, {
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: String(this.#store.version),
      timeoutSeconds: String(seconds),
    });
    const stream = await this.#client.open({ method: 'GET', path, timeoutMs: seconds * 1000 + SILENCE_MARGIN_MS });
    let partial = '';
    for await (const chunk of stream.setEncoding('utf8')) {
      const lines = (partial + (chunk as string)).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) this.#take(JSON.parse(line) as WatchEvent<T>);
      this.#currentAt = performance.now();
    }
    if (performance.now() - started < 1000) throw new Error('the server closed the watch at once');
    this.#failures = 0;
  }

  #take(event: WatchEvent<T>): void {
    if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.message);
    if (event.type === 'BOOKMARK') this.#store.version = BigInt(event.object.metadata.resourceVersion);
    else this.#store.apply(event.object, event.type === 'DELETED');
  }
}
