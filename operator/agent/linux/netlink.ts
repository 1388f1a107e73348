/** Netlink's message format. */

export const AF_NETLINK = 16;
export const NETLINK_ROUTE = 0;
export const NETLINK_NETFILTER = 12;
export const NFPROTO = { IPv4: 2, IPv6: 10, ARP: 3, inet: 1, netdev: 5 };
export const [NLM_F_REPLACE, NLM_F_EXCL, NLM_F_DUMP, NLM_F_CREATE, NLM_F_APPEND] = [0x100, 0x200, 0x300, 0x400, 0x800];

export const NLMSG_HDRLEN = 16;
const NLM_F_REQUEST = 0x1;
const NLA_F_NESTED = 0x8000;
/** The 16-bit attribute type without its two flag bits. */
const NLA_TYPE_MASK = 0x3fff;

export interface Message {
  type: number;
  flags?: number;
  body: Buffer;
}

export const aligned = (length: number): number => (length + 3) & ~3;

export function attribute(type: number, value: Buffer | string): Buffer {
  const data = typeof value === 'string' ? Buffer.from(`${value}\0`) : value;
  const encoded = Buffer.allocUnsafe(4 + aligned(data.length)).fill(0);
  encoded.writeUInt16LE(4 + data.length, 0);
  encoded.writeUInt16LE(type, 2);
  encoded.set(data, 4);
  return encoded;
}

/** 32-bit numbers in the machine's own byte order, as routing messages and registers hold them. */
export const words = (...values: number[]): Buffer => Buffer.from(Uint32Array.from(values).buffer);

/** A 32-bit attribute of netfilter, which is big-endian. */
export const numeric = (type: number, value: number): Buffer => attribute(type, words(value).swap32());

export const nested = (type: number, ...children: Buffer[]): Buffer =>
  attribute(type | NLA_F_NESTED, Buffer.concat(children));

/** Each attribute's type and value, in order. The values are views of `data`, and not copies. */
export function* listOf(data: Buffer = Buffer.alloc(0)): Generator<[type: number, value: Buffer]> {
  for (let at = 0; at + 4 <= data.length;) {
    const length = Math.max(4, data.readUInt16LE(at));
    yield [data.readUInt16LE(at + 2) & NLA_TYPE_MASK, data.subarray(at + 4, at + length)];
    at += aligned(length);
  }
}

/** The attributes' values, indexed by attribute type. */
export function attributesOf(data?: Buffer): (Buffer | undefined)[] {
  const found: Buffer[] = [];
  for (const [type, value] of listOf(data)) found[type] = value;
  return found;
}

/** Where the value of a nested attribute begins and ends. It allocates no buffers, which matters in very long dumps. */
export function spanOf(data: Buffer, ...types: number[]): [start: number, end: number] | undefined {
  let [start, end] = [0, data.length];
  for (const type of types) {
    while (start < end && (data.readUInt16LE(start + 2) & NLA_TYPE_MASK) !== type)
      start += aligned(Math.max(4, data.readUInt16LE(start)));
    if (start >= end) return undefined;
    [start, end] = [start + 4, start + data.readUInt16LE(start)];
  }
  return [start, end];
}

export const textOf = (value: Buffer | undefined): string => value?.toString('utf8', 0, value.length - 1) ?? '';

/** Encodes messages as one datagram. Each message's sequence number is its index. */
export const encode = (messages: Message[]): Buffer =>
  Buffer.concat(
    messages.flatMap(({ type, flags = 0, body }, index) => {
      const header = Buffer.allocUnsafe(NLMSG_HDRLEN).fill(0);
      header.writeUInt32LE(NLMSG_HDRLEN + body.length, 0);
      header.writeUInt16LE(type, 4);
      header.writeUInt16LE(flags | NLM_F_REQUEST, 6);
      header.writeUInt32LE(index, 8);
      return [header, body];
    }),
  );

/** The messages of one datagram. */
export function* decode(data: Buffer): Generator<Required<Message> & { sequence: number }> {
  for (let at = 0; at + NLMSG_HDRLEN <= data.length;) {
    const length = Math.max(NLMSG_HDRLEN, data.readUInt32LE(at));
    const body = data.subarray(at + NLMSG_HDRLEN, at + length);
    yield {
      type: data.readUInt16LE(at + 4),
      flags: data.readUInt16LE(at + 6),
      sequence: data.readUInt32LE(at + 8),
      body,
    };
    at += aligned(length);
  }
}
