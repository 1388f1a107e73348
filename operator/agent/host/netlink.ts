/** Netlink's message format. Starting `ip` or `nft` costs some hundred times as much as a message does. */
import { getSystemErrorName } from 'node:util';
import { RawSocket } from './socket.ts';

export const AF_NETLINK = 16;
export const NETLINK_ROUTE = 0;
export const NETLINK_NETFILTER = 12;
export const NFPROTO = { IPv4: 2, IPv6: 10, both: 1 };
export const Flag = { dump: 0x300, replace: 0x100, exclusive: 0x200, create: 0x400 };

const HEADER = 16;
const REQUEST = 0x1;
const NESTED = 0x8000;
const ERROR = 2;
const SOL_NETLINK = 270;
/** An error then quotes only the request's header, and may carry a text. */
const ERROR_OPTIONS = { capAck: 10, extendedAck: 11 };

export interface Message {
  type: number;
  flags?: number;
  body: Buffer;
}

const aligned = (length: number): number => (length + 3) & ~3;

export function attribute(type: number, value: Buffer | string): Buffer {
  const data = typeof value === 'string' ? Buffer.from(`${value}\0`) : value;
  const encoded = Buffer.allocUnsafe(4 + aligned(data.length)).fill(0);
  encoded.writeUInt16LE(4 + data.length, 0);
  encoded.writeUInt16LE(type, 2);
  encoded.set(data, 4);
  return encoded;
}

export const nested = (type: number, ...children: Buffer[]): Buffer =>
  attribute(type | NESTED, Buffer.concat(children));

/** By type. They are valid as long as the data is. */
export function attributesOf(data: Buffer = Buffer.alloc(0)): Buffer[] {
  const found: Buffer[] = [];
  for (let at = 0; at + 4 <= data.length;) {
    const length = Math.max(4, data.readUInt16LE(at));
    found[data.readUInt16LE(at + 2) & 0x3fff] = data.subarray(at + 4, at + length);
    at += aligned(length);
  }
  return found;
}

export const textOf = (value: Buffer | undefined): string => value?.toString('utf8', 0, value.length - 1) ?? '';

/** Each message's sequence number is its index. */
export const encode = (messages: Message[]): Buffer =>
  Buffer.concat(
    messages.flatMap(({ type, flags = 0, body }, index) => {
      const header = Buffer.allocUnsafe(HEADER).fill(0);
      header.writeUInt32LE(HEADER + body.length, 0);
      header.writeUInt16LE(type, 4);
      header.writeUInt16LE(flags | REQUEST, 6);
      header.writeUInt32LE(index, 8);
      return [header, body];
    }),
  );

/** What is waiting on a socket. Each body is valid until the next. */
export function* messagesOf(socket: RawSocket): Generator<Message & { sequence: number }> {
  for (let data = socket.receive(); data; data = socket.receive()) {
    while (data.length >= HEADER) {
      const length = Math.max(HEADER, data.readUInt32LE(0));
      yield { type: data.readUInt16LE(4), sequence: data.readUInt32LE(8), body: data.subarray(HEADER, length) };
      data = data.subarray(aligned(length));
    }
  }
}

/** Sends changes to the kernel, one call at a time. It carries them out, or refuses, before the send returns. */
export class ChangeSocket {
  readonly #socket: RawSocket;

  constructor(protocol: number) {
    this.#socket = new RawSocket(AF_NETLINK, protocol, 4096);
    for (const option of Object.values(ERROR_OPTIONS)) this.#socket.setOption(SOL_NETLINK, option, 1);
  }

  /** Returns the kernel's reason for each message that it refused, by index. */
  async send(messages: Message[]): Promise<Map<number, string>> {
    const sent = await this.#socket.sendAside(encode(messages));
    const refusals = new Map<number, string>();
    for (const { type, sequence, body } of messagesOf(this.#socket)) {
      const code = type === ERROR ? body.readInt32LE(0) : 0;
      if (code < 0)
        refusals.set(sequence, textOf(attributesOf(body.subarray(4 + HEADER))[1]) || getSystemErrorName(code));
    }
    if (sent && !this.#socket.overflowed) return refusals;
    while (this.#socket.receive());
    return new Map(messages.map((_, index) => [index, refusals.get(index) ?? 'the kernel gave no clear answer']));
  }
}
