import { once } from 'node:events';
import { createServer, type Server } from 'node:http';

export interface HealthAddress {
  host?: string;
  port: number;
}

/** Serves `/healthz`, which asks only that the event loop turns, and `/readyz`, which fails with its cause. */
export async function serveHealth(address: HealthAddress, whyNotReady: () => string | undefined): Promise<Server> {
  const server = createServer((request, response) => {
    if (request.url !== '/healthz' && request.url !== '/readyz') return void response.writeHead(404).end();
    const cause = request.url === '/readyz' ? whyNotReady() : undefined;
    response.writeHead(cause ? 503 : 200, { 'content-type': 'text/plain' }).end(`${cause ?? 'ok'}\n`);
  });
  await once(server.listen(address), 'listening');
  return server;
}
