import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type * as z from 'zod/mini';
import { type Family, parsePrefixed, type Prefixed } from '../../api/values/address.ts';
import { quote } from '../../api/values/text.ts';
import { messageOf } from '../../lib/log.ts';
import { retryAfterMs } from '../../lib/waiting.ts';
import { SourceError } from './address-source.ts';

/** Covers the whole request and reply, so that a reply that trickles in times out too. */
const TIMEOUT_MS = 10_000;
const MOST_BYTES = 4 << 20;
const LONGEST_PAUSE_MS = 3_600_000;

export interface Credentials {
  token?: string;
  ca?: string;
}

export interface HttpEndpoint {
  /** The endpoint's name in error messages. */
  title: string;
  url: string;
  credentials: () => Promise<Credentials>;
  /** Throws in a leader that has been deposed. */
  beforeWrite: () => void;
}

export interface HttpReply {
  status: number;
  /** The start of the body, for a message. */
  excerpt: string;
  read: <T>(schema: z.ZodMiniType<T>) => T;
}

export interface Call {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Record<string, string | number | undefined>;
  body?: object;
  /** Statuses besides 2xx that the caller deals with. */
  expected?: number[];
}

/** A JSON client for an address source. It follows no redirects, and redacts the token from replies. */
export class Http {
  readonly title: string;
  readonly #endpoint: HttpEndpoint;
  readonly #scheme: (token: string) => string;

  constructor(endpoint: HttpEndpoint, scheme: (token: string) => string) {
    this.title = endpoint.title;
    this.#endpoint = endpoint;
    this.#scheme = scheme;
  }

  async call(call: Call): Promise<HttpReply> {
    const credentials = await this.#endpoint.credentials();
    if (call.method !== 'GET') this.#endpoint.beforeWrite();
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const { response, body } = await this.#exchange(call, credentials, signal).catch((error: unknown) => {
      if (error instanceof SourceError) throw error;
      const cause = signal.aborted ? `no reply in ${TIMEOUT_MS / 1000} s` : messageOf(error);
      throw new SourceError('SourceUnavailable', `${this.title} cannot be reached: ${cause}`, 0);
    });
    // Redact each dot-separated part of the token, as a reply may quote all of it or only its secret half.
    const secrets = (credentials.token?.split('.') ?? []).filter(({ length }) => length >= 8);
    const text = secrets.reduce((rest, secret) => rest.replaceAll(secret, '[token]'), body);
    const status = response.statusCode ?? 0;
    const excerpt = JSON.stringify(text.slice(0, 200).replaceAll('"', "'").trim());
    const said = `${this.title} answered ${status}`;
    if (status === 401 || status === 403)
      throw new SourceError('TokenRefused', `${said} ${excerpt}; check the token and its permissions`, 0);
    if (status === 429 || status >= 500)
      throw new SourceError('SourceUnavailable', said, Math.min(LONGEST_PAUSE_MS, retryAfterMs(response) ?? 0));
    if (status >= 300 && status < 400)
      throw new SourceError('SourceRefused', `${said}, and Berth follows no redirect; set url to the final address`, 0);
    if (status >= 400 && !call.expected?.includes(status)) throw new SourceError('SourceRefused', `${said} ${excerpt}`);
    return { status, excerpt, read: (schema) => this.#read(text, excerpt, schema) };
  }

  /** Parses an address from a reply. Throws if it is invalid, or of another family than `family`. */
  addressIn(text: string, family?: Family): Prefixed {
    const found = parsePrefixed(text);
    if (found && found.prefixLength !== 0 && (family ?? found.address.family) === found.address.family) return found;
    throw new SourceError('BadReply', `${this.title} gave ${quote(text)}, which is not an ${family ?? 'IP'} address`);
  }

  #read<T>(text: string, excerpt: string, schema: z.ZodMiniType<T>): T {
    let value: unknown;
    try {
      value = JSON.parse(text);
    } catch {
      throw new SourceError('BadReply', `${this.title} sent a reply that is not JSON: ${excerpt}`);
    }
    const result = schema.safeParse(value);
    if (result.success) return result.data;
    const fields = result.error.issues.slice(0, 3).map(({ path }) => path.join('.') || 'the whole');
    throw new SourceError(
      'BadReply',
      `${this.title} sent a reply in which ${fields.join(', ')} is missing or malformed`,
    );
  }

  async #exchange(
    { method, path, query = {}, body }: Call,
    { token, ca }: Credentials,
    signal: AbortSignal,
  ): Promise<{ response: http.IncomingMessage; body: string }> {
    const url = new URL(this.#endpoint.url.replace(/\/+$/, '') + path);
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) url.searchParams.set(name, String(value));
    const payload = body ? JSON.stringify(body) : '';
    const headers = {
      accept: 'application/json',
      'content-type': 'application/json',
      'content-length': Buffer.byteLength(payload),
      'user-agent': 'berth',
      ...(token && { authorization: `${this.#scheme(token)} ${token}` }),
    };
    const request = (url.protocol === 'https:' ? https : http).request(url, {
      method,
      headers,
      ca,
      signal,
      agent: false,
    });
    const [response] = (await once(request.on('error', () => undefined).end(payload), 'response')) as [
      http.IncomingMessage,
    ];
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of response as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > MOST_BYTES)
        throw new SourceError('BadReply', `${this.title} sent a reply of more than ${MOST_BYTES >> 20} MiB`);
      chunks.push(chunk);
    }
    return { response, body: Buffer.concat(chunks).toString() };
  }
}
