import http from 'node:http';
import https from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node';

/** Tokens and certificates rotate on disk, so they are read again this often. */
const CREDENTIALS_MS = 30_000;
/**
 * Idle connections close after this long. One may have been dropped silently, and reconnecting is cheaper than finding
 * out.
 */
const IDLE_CONNECTION_MS = 30_000;

export interface ApiRequest {
  method: string;
  path: string;
  body?: unknown;
  contentType?: string;
  accept?: string;
  signal?: AbortSignal;
  /** How long the connection may be silent, at any stage. */
  timeoutMs: number;
}

type RequestOptions = Omit<https.RequestOptions, 'headers'> & { headers: http.OutgoingHttpHeaders };

/** HTTP to the API server, over a pool of keep-alive connections. */
export class Transport {
  readonly #config: KubeConfig;
  readonly #server: URL;
  readonly #module: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #headers: http.OutgoingHttpHeaders;
  #credentials?: { options: Promise<https.RequestOptions>; readAt: number };

  /** `headers` go with every request. */
  constructor(config: KubeConfig, headers: http.OutgoingHttpHeaders = {}) {
    const server = config.getCurrentCluster()?.server;
    if (!server) throw new Error('the kubeconfig has no current cluster; set --kubeconfig or KUBECONFIG');
    this.#config = config;
    this.#headers = headers;
    this.#server = new URL(server);
    this.#module = this.#server.protocol === 'http:' ? http : https;
    this.#agent = new this.#module.Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
  }

  async send({
    method,
    path,
    body,
    contentType,
    accept,
    signal,
    timeoutMs,
  }: ApiRequest): Promise<http.IncomingMessage> {
    const { url, options: common } = await this.destinationOf(path);
    const payload = body === undefined ? '' : JSON.stringify(body);
    const headers = {
      ...common.headers,
      accept: accept ?? 'application/json',
      'content-type': contentType ?? 'application/json',
      // Without a length, Node.js sends a DELETE's body unframed, and the server reads it as the next request.
      'content-length': Buffer.byteLength(payload),
    };
    const agent = this.#config.getCurrentCluster()?.proxyUrl ? common.agent : this.#agent;
    return new Promise((resolve, reject) => {
      const options = { ...common, method, headers, agent, signal, timeout: timeoutMs };
      const request = this.#module.request(url, options, (response) => {
        if (response.statusCode === 401) this.#credentials = undefined;
        resolve(response);
      });
      request.on('timeout', () => {
        request.destroy(new Error(`the API server was silent for ${timeoutMs} ms`));
        // Close the idle connections too: they use the same network path, and would each time out in turn.
        for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
      });
      request.on('error', reject);
      request.end(payload);
    });
  }

  /** The URL of an API path, and request options with the credentials. The options do not use the connection pool. */
  async destinationOf(path: string): Promise<{ url: string; options: RequestOptions }> {
    const credentials = await this.#readCredentials();
    const headers = { ...(credentials.headers as http.OutgoingHttpHeaders), ...this.#headers, 'user-agent': 'berth' };
    return { url: this.#server.href.replace(/\/$/, '') + path, options: { ...credentials, headers } };
  }

  close(): void {
    this.#agent.destroy();
  }

  #readCredentials(): Promise<https.RequestOptions> {
    if (!this.#credentials || performance.now() - this.#credentials.readAt > CREDENTIALS_MS) {
      const options: https.RequestOptions = { headers: {} };
      const read = this.#config.applyToHTTPSOptions(options).then(() => options);
      read.catch(() => (this.#credentials = undefined));
      this.#credentials = { options: read, readAt: performance.now() };
    }
    return this.#credentials.options;
  }
}
