import type { Resource } from '../api/kubernetes.ts';
import { ApiError, type Client, collectionPath, hasStatus, type Scope } from './client.ts';
import { type Logger, messageOf } from '../lib/log.ts';
import { cacheAge } from '../lib/metrics.ts';
import type { Store } from './store.ts';
import { backoff, sleep } from '../lib/waiting.ts';

/** The server ends each watch after about this long, so a longer silence shows a dead connection. */
const WATCH_SECONDS = 30;
const SILENCE_MARGIN_MS = 5000;
/** How often to check whether the CRD of a missing optional kind has been installed. */
const ABSENT_MS = 10_000;
const RETRY_MS = { first: 250, most: 4000 };

type WatchEvent<T> =
  | { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T }
  | { type: 'ERROR'; object: { code: number; message: string; details?: { retryAfterSeconds?: number } } };

/** Whether a watch can resume from the store's resourceVersion: yes, only after asking the server, or no. */
type Position = 'good' | 'doubtful' | 'lost';

function positionAfter(error: unknown, before: Position): Position {
  if (before === 'lost' || hasStatus(error, 404, 410)) return 'lost';
  // A 429 does not invalidate the resourceVersion, and a relist would add load to a server that is throttling.
  return hasStatus(error, 429) ? before : 'doubtful';
}

/** Handles one object's change. Complete lists and bookmarks bypass it, and go straight to the store. */
export type OnWatchEvent<T> = (type: 'ADDED' | 'MODIFIED' | 'DELETED', object: T) => Promise<void> | void;

/** Keeps a store current: lists, then watches. After a failure it resumes if it can, and otherwise lists again. */
export class Watch<T extends Resource> {
  readonly #client: Client;
  readonly #store: Store<T>;
  readonly #scope: Scope;
  readonly #onEvent: OnWatchEvent<T>;
  #failures = 0;
  /** The `retryAfterSeconds` of the error that ended the watch, in milliseconds. */
  #pauseMs = 0;
  #currentAt = performance.now();

  constructor(client: Client, store: Store<T>, scope: Scope, onEvent: OnWatchEvent<T>) {
    this.#onEvent = onEvent;
    this.#client = client;
    this.#store = store;
    this.#scope = scope;
  }

  /** Runs until the signal is aborted, and never rejects. */
  async run(log: Logger, signal: AbortSignal): Promise<void> {
    const labels = {
      kind: this.#store.kind.plural,
      selector: this.#scope.labelSelector ?? this.#scope.fieldSelector ?? '',
    };
    cacheAge.from(() => [[labels, (performance.now() - this.#currentAt) / 1000]], signal);
    let position: Position = 'lost';
    while (!signal.aborted) {
      const resumes = position !== 'lost';
      try {
        if (position === 'doubtful' && (await this.#serverWentBack())) position = 'lost';
        if (position === 'lost') await this.#list();
        position = 'good';
        await this.#follow();
      } catch (error) {
        if (signal.aborted) return;
        position = positionAfter(error, position);
        if (this.#store.kind.isOptional && hasStatus(error, 404)) {
          await this.#awaitKind(signal);
          continue;
        }
        const expired = hasStatus(error, 410);
        const details = { kind: this.#store.kind.plural, error: messageOf(error) };
        log.log(expired ? 'debug' : 'warn', 'watch failed, and will start again', details);
        // A 410 on resuming shows that the server is back, so the backoff from its outage must not delay the list.
        if (expired && resumes) this.#failures = 0;
        await sleep(Math.max(this.#pauseMs, backoff(++this.#failures, RETRY_MS.first, RETRY_MS.most)), signal);
        this.#pauseMs = 0;
      }
    }
  }

  async #awaitKind(signal: AbortSignal): Promise<void> {
    this.#store.isAbsent = true;
    this.#store.replace([], this.#store.version);
    this.#currentAt = performance.now();
    await sleep(ABSENT_MS, signal);
  }

  /**
   * Whether the server's resourceVersion is below the store's, as after etcd was restored from a backup. Such a server
   * accepts a watch from the future version, and then sends nothing.
   */
  async #serverWentBack(): Promise<boolean> {
    // Keep the field selector: an RBAC rule for a single name covers only requests that select that name.
    const path = collectionPath(this.#store.kind, { ...this.#scope, labelSelector: undefined }, { limit: '1' });
    const { metadata } = await this.#client.json<Resource>({ method: 'GET', path });
    return BigInt(metadata.resourceVersion) < this.#store.version;
  }

  async #list(): Promise<void> {
    const { items, metadata } = await this.#client.list(this.#store.kind, this.#scope, (object) =>
      this.#store.trim(object),
    );
    this.#store.isAbsent = false;
    this.#store.replace(items, BigInt(metadata.resourceVersion));
    this.#currentAt = performance.now();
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
    this.#currentAt = performance.now();
    let partial = '';
    for await (const chunk of stream.setEncoding('utf8')) {
      const lines = (partial + (chunk as string)).split('\n');
      partial = lines.pop() ?? '';
      for (const line of lines) await this.#handleEvent(JSON.parse(line) as WatchEvent<T>);
      this.#currentAt = performance.now();
    }
    // Deleting a CRD ends its watches at once, which is not a failure for an optional kind.
    if (performance.now() - started < 1000 && this.#store.kind.isOptional) return sleep(1000);
    if (performance.now() - started < 1000) throw new Error('the server closed the watch at once');
    this.#failures = 0;
  }

  #handleEvent(event: WatchEvent<T>): Promise<void> | void {
    if (event.type === 'ERROR') {
      this.#pauseMs = (event.object.details?.retryAfterSeconds ?? 0) * 1000;
      throw new ApiError(event.object.code, event.object.message);
    }
    if (event.type !== 'BOOKMARK') return this.#onEvent(event.type, event.object);
    this.#store.version = BigInt(event.object.metadata.resourceVersion);
  }
}
