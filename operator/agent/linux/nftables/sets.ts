/** The types of nftables sets, and their elements as bytes. */
import { type Address, toHex } from '../../../api/values/address.ts';
import { aligned, attribute, nested, numeric, words } from '../netlink.ts';

/** An address, a number, a MAC or a link's name. */
export type Value = Address | number | string;
/** Bytes, one for each character, as only a string can be the key of a map. */
export type Bytes = string;

export type Verdict = 'accept' | 'drop' | 'return' | { jump: string } | { goto: string };

export interface DataType {
  /** The number by which `nft` knows how to print it. The kernel only stores it. */
  id: number;
  bytes: number;
  /** It is in the machine's byte order, and not the network's. */
  native?: boolean;
  encode: (value: Value) => Bytes;
}

export interface SetType {
  key: DataType[];
  value?: DataType[] | 'verdict';
  /** The keys come in pairs: a range's first value, and the one after its last, which has the value `RANGE_END`. */
  interval?: boolean;
  timeoutSeconds?: number;
  /** Rules fill the set, with at most this many elements. The agent writes none. */
  dynamicSize?: number;
  /** It stays in the kernel when the rest of the table is replaced, and so keeps what rules have put into it. */
  isKept?: boolean;
  /** How often the kernel goes through it for elements that have timed out. Default: every second. */
  sweepSeconds?: number;
  /** What `nft` needs to print the set's type, where the numbers of the types are not enough. */
  description?: Buffer;
}

/** A key, its value in a map or '' in a set, and its timeout if that is not the set's. */
export type Element = [key: Bytes, value: Bytes, timeoutMs?: number];

/** The value of an element that ends a range. */
export const RANGE_END: Bytes = '\x01';
export const PROTOCOLS = { ICMP: 1, TCP: 6, UDP: 17, ICMPv6: 58, SCTP: 132 };

/** The protocol of a listener, by its number. */
export const portProtocolOf = (number: number | undefined): 'TCP' | 'UDP' | 'SCTP' =>
  (['TCP', 'UDP'] as const).find((name) => PROTOCOLS[name] === number) ?? 'SCTP';

const fromHex = (hex: string): Bytes => Buffer.from(hex, 'hex').toString('latin1');
const mac = (value: Value): Bytes => fromHex((value as string).replaceAll(':', ''));

const IFNAMSIZ = 16;
const linkName = (value: Value): Bytes => (value as string).padEnd(IFNAMSIZ, '\0').slice(0, IFNAMSIZ);

/** Encodes a number with its bytes in this order. */
const integer =
  (...shifts: number[]) =>
  (value: Value): Bytes =>
    String.fromCharCode(...shifts.map((shift) => ((value as number) >>> shift) & 0xff));
const [byte, short, nativeShort, word] = [integer(0), integer(8, 0), integer(0, 8), integer(0, 8, 16, 24)];

/** A claim's elements mostly repeat a few addresses. */
const encoded = new WeakMap<Address, Bytes>();
function address(value: Value): Bytes {
  const key = value as Address;
  return encoded.get(key) ?? encoded.set(key, fromHex(toHex(key))).get(key)!;
}

export const Type = {
  byte: { id: 4, bytes: 1, encode: byte },
  short: { id: 4, bytes: 2, encode: short },
  long: { id: 4, bytes: 4, encode: integer(24, 16, 8, 0) },
  word: { id: 4, bytes: 4, native: true, encode: word },
  tcpFlags: { id: 15, bytes: 1, encode: byte },
  IPv4: { id: 7, bytes: 4, encode: address },
  IPv6: { id: 8, bytes: 16, encode: address },
  mac: { id: 9, bytes: 6, encode: mac },
  protocol: { id: 12, bytes: 1, encode: byte },
  port: { id: 13, bytes: 2, encode: short },
  icmpType: { id: 14, bytes: 1, encode: byte },
  mark: { id: 19, bytes: 4, native: true, encode: word },
  link: { id: 20, bytes: 4, native: true, encode: word },
  linkKind: { id: 21, bytes: 2, native: true, encode: nativeShort },
  icmpv6Type: { id: 29, bytes: 1, encode: byte },
  linkName: { id: 41, bytes: IFNAMSIZ, encode: linkName },
} satisfies Record<string, DataType>;

const VERDICTS = { drop: 0, accept: 1, jump: -3, goto: -4, return: -5 };
const INTERVAL_END = numeric(3, 1);
const VERDICT_TYPE = 0xffffff00;
const SET_FLAGS = { literal: 0x1 | 0x2, interval: 0x4, map: 0x8, timeout: 0x10, dynamic: 0x20 };

/** Each part of a concatenation fills whole words. */
export const lengthOf = (types: DataType[]): number =>
  types.length === 1 ? types[0]!.bytes : types.reduce((sum, { bytes }) => sum + aligned(bytes), 0);

export const encode = (types: DataType[], values: Value[]): Bytes =>
  types.length === 1
    ? types[0]!.encode(values[0]!)
    : types.map((type, index) => type.encode(values[index]!).padEnd(aligned(type.bytes), '\0')).join('');

export function verdictData(verdict: Verdict): Buffer {
  if (typeof verdict === 'string') return nested(2, numeric(1, VERDICTS[verdict]));
  const [code, chain] = 'jump' in verdict ? [VERDICTS.jump, verdict.jump] : [VERDICTS.goto, verdict.goto];
  return nested(2, numeric(1, code), attribute(2, chain));
}

/** An attribute with a number of 64 bits, as the kernel takes times and rates. */
export function quad(type: number, value: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt(value));
  return attribute(type, bytes);
}

/** An element of a set or a map of this type. */
export function elementOf(type: SetType, key: Value[], value?: Value[] | Verdict): Element {
  if (!value) return [encode(type.key, key), ''];
  const data = Array.isArray(value) ? encode(type.value as DataType[], value) : verdictData(value).toString('latin1');
  return [encode(type.key, key), data];
}

/** Room for the longest element: two IPv6 addresses and a chain's name, with their headers. */
const LONGEST_ELEMENT = 128;
const [PLAIN, NESTED] = [0, 0x8000];

/** A list of elements. It is written in place, as one claim can have tens of thousands. */
export function elementsBytes({ value: valueType }: SetType, elements: Element[]): Buffer {
  const bytes = Buffer.alloc(elements.length * LONGEST_ELEMENT);
  let at = 0;
  const header = (start: number, type: number, length: number): void => {
    bytes.writeUInt16LE(length, start);
    bytes.writeUInt16LE(type, start + 2);
  };
  const data = (type: number, content: Bytes, isAttribute: boolean): void => {
    const start = at;
    if (!isAttribute) header((at += 4), PLAIN | 1, 4 + content.length);
    at += 4 + aligned(bytes.write(content, at + 4, 'latin1'));
    header(start, NESTED | type, at - start);
  };
  for (const [key, value, timeoutMs] of elements) {
    const start = at;
    at += 4;
    data(1, key, false);
    if (value === RANGE_END) at += INTERVAL_END.copy(bytes, at);
    else if (value) data(2, value, valueType === 'verdict');
    if (timeoutMs) at += quad(4, timeoutMs).copy(bytes, at);
    header(start, NESTED | 1, at - start);
  }
  return bytes.subarray(0, at);
}

/** One entry of the notes that `nft` keeps with a set. Only kinds of note that version 1.0 knows may be written. */
export function note(kind: number, ...content: (Buffer | number)[]): Buffer {
  const data = Buffer.concat(content.map((part) => (typeof part === 'number' ? words(part) : part)));
  return Buffer.concat([Buffer.of(kind, data.length), data]);
}

/** The attributes that declare a set. A literal one is part of a rule: it cannot change, and goes with the rule. */
export function declarationOf(type: SetType, literal: boolean): Buffer[] {
  const { key, value, interval, timeoutSeconds, dynamicSize, sweepSeconds, description } = type;
  const idOf = (types: DataType[]): number => types.reduce((id, part) => (id << 6) | part.id, 0);
  const flags =
    (literal ? SET_FLAGS.literal : 0) |
    (interval ? SET_FLAGS.interval : 0) |
    (value ? SET_FLAGS.map : 0) |
    (timeoutSeconds ? SET_FLAGS.timeout : 0) |
    (dynamicSize ? SET_FLAGS.dynamic : 0);
  const byteOrder = (kind: number, types: DataType[]): Buffer =>
    note(kind, types.length > 1 ? 0 : types[0]!.native ? 1 : 2);
  const attributes = [numeric(3, flags), numeric(4, idOf(key)), numeric(5, lengthOf(key)), numeric(10, 0)];
  const notes = [byteOrder(0, key)];
  if (value === 'verdict') attributes.push(numeric(6, VERDICT_TYPE));
  else if (value) {
    attributes.push(numeric(6, idOf(value)), numeric(7, lengthOf(value)));
    notes.push(byteOrder(1, value));
  }
  if (timeoutSeconds) attributes.push(quad(11, timeoutSeconds * 1000));
  if (sweepSeconds) attributes.push(numeric(12, sweepSeconds * 1000));
  if (dynamicSize) attributes.push(nested(9, numeric(1, dynamicSize)));
  return [...attributes, attribute(13, Buffer.concat(description ? [...notes, description] : notes))];
}
