import type { Resource } from '../api/kubernetes.ts';
import { ApiError, type Client, hasStatus, pathOf } from './client.ts';
import { type Logger, messageOf } from './log.ts';
import type { Store } from './store.ts';
import { backoff, sleep } from './waiting.ts';

/** The server ends each watch after about this long, so a longer silence shows a dead connection. */
const WATCH_SECONDS = 30;
const SILENCE_MARGIN_MS = 5000;
const PAGE_SIZE = 500;
const RETRY_MS = { first: 250, most: 4000 };

export interface WatchScope {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

type WatchEvent<T> =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T }
  | { type: 'ERROR'; object: { code: number; message: string } };

/** Keeps a store current: lists, then watches, and starts again after any failure. */
export class Watch<T extends Resource> {
  readonly #client: Client;
  readonly #store: Store<T>;
  readonly #scope: WatchScope;
  #failures = 0;

  constructor(client: Client, store: Store<T>, scope: WatchScope) {
    this.#client = client;
    this.#store = store;
    this.#scope = scope;
  }

  /** Runs until the signal is aborted, and never rejects. */
  async run(log: Logger, signal: AbortSignal): Promise<void> {
    let listed = false;
    while (!signal.aborted) {
      try {
        if (!listed) await this.#list();
        listed = true;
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

  #path(parameters: Record<string, string | undefined>): string {
    const { namespace, ...selectors } = this.#scope;
    const query = Object.entries({ ...selectors, ...parameters }).filter((pair): pair is [string, string] => !!pair[1]);
    return `${pathOf(this.#store.kind, { namespace })}?${new URLSearchParams(query).toString()}`;
  }

  async #list(): Promise<void> {
    const objects: T[] = [];
    let page: Page<T> | undefined;
    do {
      const path = this.#path({ limit: String(PAGE_SIZE), continue: page?.metadata.continue });
      page = await this.#client.json<Page<T>>({ method: 'GET', path });
      objects.push(...page.items.map((object) => this.#store.trim(object)));
    } while (page.metadata.continue);
    this.#store.replace(objects, BigInt(page.metadata.resourceVersion));
  }

  async #follow(): Promise<void> {
    const started = performance.now();
    const seconds = WATCH_SECONDS - Math.floor(Math.random() * 5);
    const path = this.#path({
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
