import { getSystemErrorName } from 'node:util';
import pLimit from 'p-limit';
import { AF_NETLINK, attributesOf, decode, encode, NLM_F_DUMP, NLMSG_HDRLEN, type Message, textOf } from './netlink.ts';
import { RawSocket } from './socket.ts';

const [NLMSG_ERROR, NLMSG_DONE] = [2, 3];
const NLM_F_DUMP_INTR = 0x10;
const SOL_NETLINK = 270;
/** With these options, an error reply quotes only the request's header, and may carry a message. */
const [NETLINK_CAP_ACK, NETLINK_EXT_ACK] = [10, 11];
const NLMSGERR_ATTR_MSG = 1;
const SOCKADDR_NL_BYTES = 12;
const LONGEST_DATAGRAM = 1 << 16;
const DUMP_ATTEMPTS = 10;
/** A short dump takes this many datagrams, including its NLMSG_DONE. */
const SHORT_DUMP_DATAGRAMS = 2;

/** Why the kernel refused a message. */
export class KernelError extends Error {
  /** The errno name, such as `ENOENT`. */
  readonly code: string;

  constructor(code: string, text = '') {
    super(text || code);
    this.code = code;
  }
}

/** Opens a netlink socket that is subscribed to the multicast groups in the bit mask `groups`. */
export function openNetlink(protocol: number, groups = 0): RawSocket {
  const socket = new RawSocket(AF_NETLINK, protocol, LONGEST_DATAGRAM);
  const address = Buffer.alloc(SOCKADDR_NL_BYTES);
  address.writeUInt16LE(AF_NETLINK, 0);
  address.writeUInt32LE(groups, 8);
  socket.bind(address);
  return socket;
}

/** The messages waiting on a socket. Each body is valid only until the next message is read. */
export function* messagesOf(socket: RawSocket): ReturnType<typeof decode> {
  for (let data = socket.receive(); data; data = socket.receive()) yield* decode(data);
}

/** Sends one request at a time, on a pool thread. A job that must not wait for others needs its own socket. */
export class NetlinkSocket {
  /** The netlink port ID, by which notifications name the socket that made a change. */
  readonly portId: number;
  readonly #socket: RawSocket;
  readonly #serial = pLimit(1);

  constructor(protocol: number) {
    this.#socket = openNetlink(protocol);
    this.portId = this.#socket.address(SOCKADDR_NL_BYTES).readUInt32LE(4);
    for (const option of [NETLINK_CAP_ACK, NETLINK_EXT_ACK]) this.#socket.setOption(SOL_NETLINK, option, 1);
  }

  /** Sends changes, which the kernel applies or refuses before the call returns. Returns the errors, by index. */
  send(messages: Message[]): Promise<Map<number, KernelError>> {
    // The kernel logs a complaint about an empty datagram.
    if (messages.length === 0) return Promise.resolve(new Map());
    return this.#serial(async () => this.#refusalsOf(messages, await this.#socket.sendAsync(encode(messages))));
  }

  /**
   * Like `send`, but on this thread, which saves two waits for a busy CPU. Use it on a socket that does nothing else.
   */
  sendNow(messages: Message[]): Map<number, KernelError> {
    if (messages.length === 0) return new Map();
    return this.#refusalsOf(messages, this.#socket.send(encode(messages)));
  }

  /**
   * Dumps a list, a datagram at a time, and returns what `read` makes of each entry. `read` must copy the bytes that it
   * keeps. A dump that a change interrupted may lack entries, so it is repeated unless `allowInterrupted` is set.
   */
  dump<T>(request: Message, read: (body: Buffer) => T | undefined, allowInterrupted = false): Promise<T[]> {
    return this.#serial(async () => {
      for (let attempt = 0; attempt < DUMP_ATTEMPTS; attempt++) {
        const entries = await this.#dumpOnce(request, read, allowInterrupted);
        if (entries) return entries;
      }
      throw new KernelError('EINTR', 'the list kept changing while it was read');
    });
  }

  /**
   * Like `dump` with `allowInterrupted`, but reads the first datagrams on this thread, at a tenth of the cost. Use it
   * only for lists that the kernel dumps without taking a lock.
   */
  peek<T>(request: Message, read: (body: Buffer) => T | undefined): Promise<T[]> {
    return this.#serial(async () => (await this.#dumpOnce(request, read, true, SHORT_DUMP_DATAGRAMS)) ?? []);
  }

  #refusalsOf(messages: Message[], wereSent: boolean): Map<number, KernelError> {
    const refusals = new Map<number, KernelError>();
    for (const { type, sequence, body } of messagesOf(this.#socket)) {
      const code = type === NLMSG_ERROR ? body.readInt32LE(0) : 0;
      if (code >= 0) continue;
      const text = textOf(attributesOf(body.subarray(4 + NLMSG_HDRLEN))[NLMSGERR_ATTR_MSG]);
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
    allowInterrupted: boolean,
    datagramsOnThisThread = 0,
  ): Promise<T[] | undefined> {
    while (this.#socket.receive());
    const question = encode([{ ...request, flags: NLM_F_DUMP }]);
    if (datagramsOnThisThread > 0) this.#socket.send(question);
    else await this.#socket.sendAsync(question);
    const next = async (): Promise<Buffer | undefined> =>
      datagramsOnThisThread-- > 0 ? this.#socket.receive() : this.#socket.receiveAsync();
    const entries: T[] = [];
    let interrupted = false;
    for (let data = await next(); data; data = await next()) {
      for (const { type, flags, body } of decode(data)) {
        interrupted ||= !!(flags & NLM_F_DUMP_INTR);
        if (type === NLMSG_ERROR || type === NLMSG_DONE) {
          if (body.readInt32LE(0) < 0) throw new KernelError(getSystemErrorName(body.readInt32LE(0)));
          return interrupted && !allowInterrupted ? undefined : entries;
        }
        const entry = read(body);
        if (entry !== undefined) entries.push(entry);
      }
    }
    return undefined;
  }
}
