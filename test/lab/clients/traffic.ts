/** Clients of the echo server. Those that take no host send from this process, which runs on the client host. */
import { createSocket } from 'node:dgram';
import { readFileSync } from 'node:fs';
import { connect, isIPv6 } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Lab } from '../lab.ts';
import { succeeds } from '../shell.ts';

/** No stream runs longer, even if its test forgets to stop it. */
const LONGEST_STREAM_MS = 15 * 60_000;
/** A server that had no CPU for a while sends all that it owes at once. */
const BACKLOG_BYTES = 1 << 22;
/** A stream's missing replies count as lost once none has come for this long. */
const QUIET_MS = 5000;

export type Protocol = 'tcp' | 'udp';

export interface Reply {
  pod: string;
  from: string;
  length: number;
  text: string;
  padding?: string;
}

export const echoCommand = (...args: (string | number)[]): string[] => [
  'node',
  '--eval',
  readFileSync(new URL('echo.cjs', import.meta.url), 'utf8'),
  ...args.map(String),
];

/** One TCP connection, or one UDP flow. */
export class Flow {
  readonly replies: (Reply & { at: number })[] = [];
  error?: Error;
  /** The other end has closed it. Node.js tells of a reset in this way too, if that arrives together with a reply. */
  hasEnded = false;
  sent = 0;
  readonly #send: (text: string) => void;
  readonly #close: () => void;
  #notify?: () => void;
  #timer?: NodeJS.Timeout;
  #isClosed = false;

  constructor(protocol: Protocol, host: string, port: number, localAddress?: string, localPort?: number) {
    const take = (line: Buffer | string): void => {
      this.replies.push({ ...(JSON.parse(line.toString()) as Reply), at: performance.now() });
      this.#notify?.();
    };
    const fail = (error: Error): void => {
      this.error = error;
      this.#notify?.();
    };
    if (protocol === 'udp') {
      const socket = createSocket({ type: isIPv6(host) ? 'udp6' : 'udp4', recvBufferSize: BACKLOG_BYTES });
      socket.on('error', fail);
      if (localAddress ?? localPort) socket.bind(localPort ?? 0, localAddress);
      socket.on('message', (message, peer) => peer.address === host && peer.port === port && take(message));
      [this.#send, this.#close] = [(text) => socket.send(text, port, host), () => void socket.close()];
    } else {
      const socket = connect({ port, host, localAddress, localPort, noDelay: true }).on('error', fail);
      socket.on('end', () => (this.hasEnded = true));
      createInterface({ input: socket }).on('line', take).on('error', fail);
      [this.#send, this.#close] = [(text) => void socket.write(`${text}\n`), () => void socket.destroy()];
    }
  }

  /** Sends one message, and waits for the next reply. */
  async ask(text = 'hello', timeoutMs = 3000): Promise<Reply & { at: number }> {
    const count = this.replies.length;
    await new Promise<void>((resolve) => {
      this.#notify = resolve;
      setTimeout(resolve, timeoutMs).unref();
      this.#send(text);
    });
    if (this.replies.length === count) throw this.error ?? new Error(`no reply in ${timeoutMs} ms`);
    return this.replies.at(-1)!;
  }

  /** Sends numbered messages, or this text, until `stop`. */
  stream(everyMs = 20, text?: string): this {
    const next = (number: number): void => this.#send(text ?? String(number));
    this.#timer = setInterval(
      () => (this.sent * everyMs < LONGEST_STREAM_MS ? next(this.sent++) : this.close()),
      everyMs,
    );
    return this;
  }

  /** Ends the stream, waits for late replies, and returns how many never came. */
  async stop(): Promise<number> {
    clearInterval(this.#timer);
    // The reply to an `ask` has no number, and must not stand in for a lost one.
    const numbered = (): string[] => this.replies.map(({ text }) => text).filter((text) => /^\d+$/.test(text));
    const lost = (): number => this.sent - new Set(numbered()).size;
    const stoppedAt = performance.now();
    const quietMs = (): number => performance.now() - Math.max(stoppedAt, this.replies.at(-1)?.at ?? 0);
    while (lost() > 0 && quietMs() < QUIET_MS) await sleep(50);
    this.close();
    return lost();
  }

  close(): void {
    clearInterval(this.#timer);
    if (!this.#isClosed) this.#close();
    this.#isClosed = true;
  }
}

export async function ask(
  protocol: Protocol,
  host: string,
  port: number,
  text?: string,
  timeoutMs?: number,
): Promise<Reply & { at: number }> {
  const flow = new Flow(protocol, host, port);
  return flow.ask(text, timeoutMs).finally(() => flow.close());
}

/** Sends one datagram from each of that many source ports. */
export async function openUdpFlows(host: string, port: number, count: number): Promise<void> {
  for (let source = 10_000; source < 10_000 + count; source++) {
    const socket = createSocket(isIPv6(host) ? 'udp6' : 'udp4');
    await new Promise((done) => socket.on('error', done).bind(source, () => socket.send('hello', port, host, done)));
    socket.close();
  }
}

export async function countUdpFlows(lab: Lab, node: string, host: string, port: number): Promise<number> {
  const filter = ['-f', isIPv6(host) ? 'ipv6' : 'ipv4', '-p', 'udp', '-d', host, '--dport', `${port}`];
  return (await lab.on(node, ['conntrack', '-L', ...filter])).split('\n').filter(Boolean).length;
}

/** Whether anything at all accepts a TCP connection. */
export function accepts(host: string, port: number, timeoutMs = 500): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect({ host, port, timeout: timeoutMs });
    const end = (accepted: boolean) => (): void => {
      socket.destroy();
      resolve(accepted);
    };
    socket.on('connect', end(true)).on('error', end(false));
    // After a pause of this process, timers run before the news of a connection is read.
    socket.on('timeout', () => setImmediate(end(false)));
  });
}

/** Asks from another host of the lab, or from a pod, written `pod/<name>`. */
export async function askFrom(
  lab: Lab,
  where: string,
  question: [Protocol, string, number, string?],
  waitMs = 5000,
): Promise<Reply> {
  const command = ['env', `WAIT_MS=${waitMs}`, ...echoCommand(...question.map((part) => part ?? 'hello'))];
  return JSON.parse(
    await (where.startsWith('pod/') ? lab.kubectl('exec', where, '--', ...command) : lab.on(where, command)),
  ) as Reply;
}

/** A client with a cached MAC is served by kube-proxy even when nobody holds the address, so this makes it ask again. */
export function keepForgetting(lab: Lab, addresses: string[]): () => void {
  const forget = (): void =>
    void succeeds(lab.ip('client', ...addresses.map((address) => `neighbour flush to ${address}`)));
  const timer = setInterval(forget, 500).unref();
  return () => clearInterval(timer);
}

/**
 * The same for a stream that must lose nothing, as deleting a neighbour entry drops the packet that is using it. The
 * client keeps sending while it asks, and loses packets once nobody has answered for 2.4 s.
 */
export async function keepProbing(lab: Lab, addresses: string[]): Promise<() => Promise<unknown>> {
  const setRetry = (ms: number): Promise<string> =>
    lab.ip(
      'client',
      ...['arp_cache', 'ndisc_cache'].map((name) => `ntable change name ${name} dev eth0 retrans ${ms}`),
    );
  await setRetry(400);
  const probe = (address: string): void =>
    void succeeds(lab.ip('client', `neighbour change ${address} dev eth0 nud probe`));
  const timer = setInterval(() => addresses.forEach(probe), 500).unref();
  return () => (clearInterval(timer), setRetry(1000));
}

/** The MAC that the client has for an address. */
export async function cachedMac(lab: Lab, address: string): Promise<string | undefined> {
  return (JSON.parse(await lab.on('client', ['ip', '-json', 'neighbour', 'show', address])) as { lladdr?: string }[])[0]
    ?.lladdr;
}
