/** A TCP connection to a pod's loopback address, through the API server and the kubelet (port forwarding). */
import { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { type ClientOptions, WebSocket } from 'ws';
import { Kinds } from '../api/kinds.ts';
import type { Named } from '../api/kubernetes.ts';
import { errorOf, pathOf } from './client.ts';
import type { Transport } from './transport.ts';

/** In this WebSocket subprotocol, each message begins with a channel byte, and a channel's data with the port. */
const PROTOCOL = 'v4.channel.k8s.io';
const [DATA_CHANNEL, PORT_BYTES] = [0, 2];

function streamOver(socket: WebSocket): Duplex {
  const stream = new Duplex({
    read: () => undefined,
    write: (chunk: Buffer, _, done) => socket.send(Buffer.concat([Buffer.of(DATA_CHANNEL), chunk]), done),
    destroy: (error, done) => (socket.terminate(), done(error)),
  });
  const begun = new Set<number | undefined>();
  socket.on('message', (message: Buffer) => {
    const data = message.subarray(begun.has(message[0]) ? 1 : 1 + PORT_BYTES);
    begun.add(message[0]);
    if (data.length === 0) return;
    if (message[0] === DATA_CHANNEL) stream.push(data);
    else stream.destroy(new Error(data.toString()));
  });
  socket.on('close', () => stream.push(null)).on('error', (error) => stream.destroy(error));
  return stream;
}

/** Connects to a pod's port. Throws an `ApiError` if the API server refuses. The signal aborts at any stage. */
export async function forwardPort(
  transport: Transport,
  pod: Named,
  port: number,
  signal: AbortSignal,
): Promise<Duplex> {
  const { url, options } = await transport.destinationOf(`${pathOf(Kinds.pod, pod, 'portforward')}?ports=${port}`);
  signal.throwIfAborted();
  const socket = new WebSocket(url.replace(/^http/, 'ws'), PROTOCOL, options as ClientOptions);
  const end = (): void => socket.terminate();
  signal.addEventListener('abort', end);
  socket.on('close', () => signal.removeEventListener('abort', end));
  return new Promise((resolve, reject) => {
    socket.on('error', reject).on('open', () => resolve(streamOver(socket)));
    socket.on('unexpected-response', (_, response) => {
      void text(response)
        .then((body) => reject(errorOf(response.statusCode ?? 0, body)), reject)
        .finally(end);
    });
  });
}
