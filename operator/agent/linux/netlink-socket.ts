import { getSystemErrorName } from 'node:util';
import pLimit from 'p-limit';
import { AF_NETLINK, attributesOf, decode, encode, Flag, HEADER, type Message, textOf } from './netlink.ts';
import { RawSocket } from './socket.ts';

const [ERROR, DONE] = [2, 3];
const DUMP_INTERRUPTED = 0x10;
const SOL_NETLINK = 270;
/** An error then quotes only the request's header, and may carry a text. */
const ERROR_OPTIONS = { capAck: 10, extendedAck: 11 };
const ADDRESS_BYTES = 12;
const LONGEST_DATAGRAM = 1 << 16;
const DUMP_ATTEMPTS = 10;
/** A short list and its end take this many datagrams. */
const SHORT_LIST = 2;

/** Why the kernel refused a message. */
export class KernelError extends Error {
  /** Such as `ENOENT`. */
  readonly code: string;

  constructor(code: string, text = '') {
    super(text || code);
    this.code = code;
  }
}

/** A socket that hears these multicast groups. */
export function openNetlink(protocol: number, groups = 0): RawSocket {
  const socket = new RawSocket(AF_NETLINK, protocol, LONGEST_DATAGRAM);
  const address = Buffer.alloc(ADDRESS_BYTES);
  address.writeUInt16LE(AF_NETLINK, 0);
  address.writeUInt32LE(groups, 8);
  socket.bind(address);
  return socket;
}

/** What is waiting on a socket. Each body is valid until the next. */
export function* messagesOf(socket: RawSocket): ReturnType<typeof decode> {
  for (let data = socket.receive(); data; data = socket.receive()) yield* decode(data);
}

/** Asks the kernel one thing at a time, on another thread. A job that must not wait for others has a socket of its own. */
export class NetlinkSocket {
  /** Notifications name the sender of a change by this. */
  readonly portId: number;
  readonly #socket: RawSocket;
  readonly #serial = pLimit(1);

  constructor(protocol: number) {
    this.#socket = openNetlink(protocol);
    this.portId = this.#socket.address(ADDRESS_BYTES).readUInt32LE(4);
    for (const option of Object.values(ERROR_OPTIONS)) this.#socket.setOption(SOL_NETLINK, option, 1);
  }

  /** The kernel carries changes out, or refuses them, before the send returns. Returns the refusals, by index. */
  send(messages: Message[]): Promise<Map<number, KernelError>> {
    // The kernel logs a complaint about an empty datagram.
    if (messages.length === 0) return Promise.resolve(new Map());
    return this.#serial(async () => this.#refusalsOf(messages, await this.#socket.sendAside(encode(messages))));
  }

  /** The same on this thread, which saves two waits for a busy CPU. Use it on a socket that does nothing else. */
  sendNow(messages: Message[]): Map<number, KernelError> {
    if (messages.length === 0) return new Map();
    return this.#refusalsOf(messages, this.#socket.send(encode(messages)));
  }

  /**
   * Reads a list, a datagram at a time, and keeps what `read` makes of each entry. `read` must copy the bytes that it
   * keeps. A list that changed meanwhile may lack entries, so it is read again, unless a `rough` one will do.
   */
  dump<T>(request: Message, read: (body: Buffer) => T | undefined, rough = false): Promise<T[]> {
    return this.#serial(async () => {
      for (let attempt = 0; attempt < DUMP_ATTEMPTS; attempt++) {
        const entries = await this.#dumpOnce(request, read, rough);
        if (entries) return entries;
      }
      throw new KernelError('EINTR', 'the list kept changing while it was read');
    });
  }

  /** A rough `dump` that is read on this thread while it is short, at a tenth of the cost. The kernel must need no lock for it. */
  peek<T>(request: Message, read: (body: Buffer) => T | undefined): Promise<T[]> {
    return this.#serial(async () => (await this.#dumpOnce(request, read, true, SHORT_LIST)) ?? []);
  }

  #refusalsOf(messages: Message[], wereSent: boolean): Map<number, KernelError> {
    const refusals = new Map<number, KernelError>();
    for (const { type, sequence, body } of messagesOf(this.#socket)) {
      const code = type === ERROR ? body.readInt32LE(0) : 0;
      if (code >= 0) continue;
      const text = textOf(attributesOf(body.subarray(4 + HEADER))[1]);
      refusals.set(sequence, new KernelError(getSystemErrorName(code), text));
    }
    if (wereSent && !this.#socket.overflowed) return refusals;
    while (this.#socket.receive());
    const unclear = new KernelError('ENOBUFS', 'the kernel gave no clear answer');
    return new Map(messages.map((_, index) => [index, refusals.get(index) ?? unclear]));
  }

  async #dumpOnce<T>(
    request: Message,
    read: (body: Buffer) => T | undefined,
    rough: boolean,
    datagramsHere = 0,
  ): Promise<T[] | undefined> {
    while (this.#socket.receive());
    const question = encode([{ ...request, flags: Flag.dump }]);
    if (datagramsHere > 0) this.#socket.send(question);
    else await this.#socket.sendAside(question);
    const next = async (): Promise<Buffer | undefined> =>
      datagramsHere-- > 0 ? this.#socket.receive() : this.#socket.receiveAside();
    const entries: T[] = [];
    let interrupted = false;
    for (let data = await next(); data; data = await next()) {
      for (const { type, flags, body } of decode(data)) {
        interrupted ||= !!(flags & DUMP_INTERRUPTED);
        if (type === ERROR || type === DONE) {
          if (body.readInt32LE(0) < 0) throw new KernelError(getSystemErrorName(body.readInt32LE(0)));
          return interrupted && !rough ? undefined : entries;
        }
        const entry = read(body);
        if (entry !== undefined) entries.push(entry);
      }
    }
    return undefined;
  }
}
