import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { apiVersionOf, type Kind } from '../api/kinds.ts';
import type { Metadata, Named, Resource } from '../api/kubernetes.ts';
import type { ApiRequest, Transport } from './transport.ts';
import { retryAfterMs, sleep } from '../lib/waiting.ts';

const REQUEST_TIMEOUT_MS = 15_000;
const PAGE_SIZE = 500;
/** After this many refusals with Retry-After, the caller's own backoff takes over. */
const THROTTLED_ATTEMPTS = 5;

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(`${status}: ${message}`);
    this.status = status;
  }
}

export const hasStatus = (error: unknown, ...statuses: number[]): boolean =>
  error instanceof ApiError && statuses.includes(error.status);

/** An object to be written. */
export interface Draft {
  metadata: Partial<Metadata> & Named;
  [field: string]: unknown;
}

export interface ClientOptions {
  signal?: AbortSignal;
  timeoutMs?: number;
  /** Called just before each write is sent. It throws to prevent the write. */
  beforeWrite?: () => void;
}

export function pathOf(kind: Kind, { namespace, name }: Partial<Named>, subresource?: string): string {
  const scope = namespace ? ['namespaces', namespace] : [];
  const rest = [...scope, kind.plural, name, subresource].flatMap((part) => (part ? encodeURIComponent(part) : []));
  return `/${kind.group ? 'apis' : 'api'}/${apiVersionOf(kind)}/${rest.join('/')}`;
}

export function errorOf(status: number, body: string): ApiError {
  try {
    return new ApiError(status, (JSON.parse(body) as { message?: string }).message ?? body);
  } catch {
    return new ApiError(status, body.slice(0, 200));
  }
}

/** Selects which objects of a kind are listed or watched. */
export interface Scope {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
  /** `'0'` lets the API server answer a list from its watch cache. */
  resourceVersion?: '0';
}

interface ListPage<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

export function collectionPath(
  kind: Kind,
  { namespace, ...selectors }: Scope,
  parameters: Record<string, string | undefined>,
): string {
  const query = Object.entries({ ...selectors, ...parameters }).filter((pair): pair is [string, string] => !!pair[1]);
  return `${pathOf(kind, { namespace })}?${new URLSearchParams(query).toString()}`;
}

/** The Kubernetes API, as plain JSON. Every failure throws. */
export class Client {
  readonly #transport: Transport;
  readonly #options: ClientOptions;

  constructor(transport: Transport, options: ClientOptions = {}) {
    this.#transport = transport;
    this.#options = options;
  }

  /** Sends a request, retries it as Retry-After asks, and returns a successful response with its body unread. */
  async open(request: Omit<ApiRequest, 'timeoutMs'> & { timeoutMs?: number }): Promise<IncomingMessage> {
    const { signal, timeoutMs = REQUEST_TIMEOUT_MS, beforeWrite } = this.#options;
    for (let attempt = 1; ; attempt++) {
      if (request.method !== 'GET') beforeWrite?.();
      const response = await this.#transport.send({ signal, timeoutMs, ...request });
      const status = response.statusCode ?? 0;
      if (status >= 200 && status < 300) return response;
      const error = errorOf(status, await text(response));
      const wait = retryAfterMs(response);
      if (wait !== undefined) await sleep(wait, signal);
      if (wait === undefined || attempt === THROTTLED_ATTEMPTS) throw error;
    }
  }

  async json<T>(request: Omit<ApiRequest, 'timeoutMs'>): Promise<T> {
    return JSON.parse(await text(await this.open(request))) as T;
  }

  /** Reads an object from the API server, bypassing all caches. Returns undefined if it does not exist. */
  get<T extends Resource>(kind: Kind<T>, name: Named): Promise<T | undefined> {
    return unlessMissing(this.json<T>({ method: 'GET', path: pathOf(kind, name) }));
  }

  /** Lists page by page, and trims each object with `keep`, so that the untrimmed list is never in memory at once. */
  async list<T extends Resource>(kind: Kind<T>, scope: Scope = {}, keep = (object: T) => object): Promise<ListPage<T>> {
    const items: T[] = [];
    let page: ListPage<T> | undefined;
    do {
      const path = collectionPath(kind, scope, { limit: String(PAGE_SIZE), continue: page?.metadata.continue });
      page = await this.json<ListPage<T>>({ method: 'GET', path });
      items.push(...page.items.map(keep));
    } while (page.metadata.continue);
    return { items, metadata: page.metadata };
  }

  create<T extends Resource>(kind: Kind<T>, draft: Draft): Promise<T> {
    const path = pathOf(kind, { namespace: draft.metadata.namespace });
    return this.json({ method: 'POST', path, body: typed(kind, draft) });
  }

  /** Replaces an object or its status, if the draft's resourceVersion is still current. */
  replace<T extends Resource>(kind: Kind<T>, draft: Draft, subresource?: 'status'): Promise<T> {
    return this.json({ method: 'PUT', path: pathOf(kind, draft.metadata, subresource), body: typed(kind, draft) });
  }

  /** Sends a JSON merge patch. */
  patch<T extends Resource>(kind: Kind<T>, name: Named, body: object, subresource?: 'status'): Promise<T> {
    const contentType = 'application/merge-patch+json';
    return this.json({ method: 'PATCH', path: pathOf(kind, name, subresource), body, contentType });
  }

  /** Creates or overwrites an object by server-side apply, which RBAC can allow for a single name. */
  apply<T extends Resource>(kind: Kind<T>, draft: Draft): Promise<T> {
    const path = `${pathOf(kind, draft.metadata)}?fieldManager=berth&force=true`;
    return this.json({ method: 'PATCH', path, body: typed(kind, draft), contentType: 'application/apply-patch+yaml' });
  }

  /** Deletes an object, with its UID and resourceVersion as preconditions. */
  async delete(kind: Kind, { metadata }: Resource): Promise<void> {
    const body = { preconditions: { uid: metadata.uid, resourceVersion: metadata.resourceVersion } };
    await unlessMissing(this.json({ method: 'DELETE', path: pathOf(kind, metadata), body }));
  }

  /** Deletes an object by name, with no preconditions. Its dependents are deleted in the background. */
  async deleteNamed(kind: Kind, name: Named): Promise<void> {
    const body = { propagationPolicy: 'Background' };
    await unlessMissing(this.json({ method: 'DELETE', path: pathOf(kind, name), body }));
  }
}

const typed = (kind: Kind, draft: Draft): object => ({ ...draft, apiVersion: apiVersionOf(kind), kind: kind.kind });

async function unlessMissing<T>(request: Promise<T>): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    throw error;
  }
}
