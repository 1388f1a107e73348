import { once } from 'node:events';
import { createServer, type RequestListener, type ServerResponse } from 'node:http';
import { register } from 'prom-client';
import { messageOf } from './log.ts';
import { metricsText } from './metrics.ts';

export interface HealthAddress {
  host?: string;
  port: number;
}

const reply = (response: ServerResponse, status: number, text: string, type = 'text/plain'): void =>
  void response.writeHead(status, { 'content-type': type }).end(text);

export interface HealthServer {
  close: () => void;
}

const LOOPBACK = '127.0.0.1';
const isLoopback = (address = ''): boolean => ['::1', LOOPBACK, `::ffff:${LOOPBACK}`].includes(address);

/**
 * Serves `/healthz`, which passes if the event loop runs, `/readyz`, which fails with its cause, and `/metrics`.
 * `serveLocally` gets all other requests that come from loopback, which is then listened on whatever `host` is.
 */
export async function serveHealth(
  { host, port }: HealthAddress,
  whyNotReady: () => string | undefined,
  serveLocally?: RequestListener,
): Promise<HealthServer> {
  const serve: RequestListener = (request, response) => {
    const { url, socket } = request;
    if (url === '/metrics') {
      return void metricsText().then(
        (text) => reply(response, 200, text, register.contentType),
        (error: unknown) => reply(response, 500, `${messageOf(error)}\n`),
      );
    }
    if (url !== '/healthz' && url !== '/readyz')
      return serveLocally && isLoopback(socket.remoteAddress)
        ? serveLocally(request, response)
        : reply(response, 404, '');
    const cause = url === '/readyz' ? whyNotReady() : undefined;
    reply(response, cause ? 503 : 200, `${cause ?? 'ok'}\n`);
  };
  const coversLoopback = [undefined, '0.0.0.0', '::', 'localhost', LOOPBACK].includes(host);
  const hosts = serveLocally && !coversLoopback ? [host, LOOPBACK] : [host];
  const servers = hosts.map((each) => createServer(serve).listen({ host: each, port }));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  return { close: () => servers.forEach((server) => server.close()) };
}
