/** The types of nftables sets, and their elements as bytes. */
import { type Address, toHex } from '../../../api/values/address.ts';
import { aligned, attribute, nested, numeric, words } from '../netlink.ts';

/** An address, a number, a MAC or a link's name. */
export type Value = Address | number | string;
/** Bytes as a latin1 string, since a Buffer cannot serve as the key of a Map. */
export type Bytes = string;

export type NftVerdict = 'accept' | 'drop' | 'return' | { jump: string } | { goto: string };

export interface DataType {
  /** The datatype number that tells `nft` how to print a value. The kernel only stores it. */
  id: number;
  bytes: number;
  /** The value is in host byte order, and not the network's. */
  native?: boolean;
  encode: (value: Value) => Bytes;
}

export interface SetType {
  key: DataType[];
  value?: DataType[] | 'verdict';
  /**
   * An interval set. Its keys come in pairs: a range's start, and the key after its end, with the value `RANGE_END`.
   */
  interval?: boolean;
  timeoutSeconds?: number;
  /** Rules fill the set, with at most this many elements. The agent writes none. */
  dynamicSize?: number;
  /** The set stays in the kernel when the rest of the table is replaced, and so keeps what rules have put into it. */
  isKept?: boolean;
  /** The kernel's garbage collection interval for expired elements. Default: every second. */
  sweepSeconds?: number;
  /** The userdata that `nft` needs to print the set's type, where the datatype numbers are not enough. */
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

/** A cache of encoded addresses, as a claim's elements mostly repeat a few. */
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

const [NF_DROP, NF_ACCEPT, NFT_JUMP, NFT_GOTO, NFT_RETURN] = [0, 1, -3, -4, -5];
const [NFTA_VERDICT_CODE, NFTA_VERDICT_CHAIN] = [1, 2];
const [NFTA_DATA_VALUE, NFTA_DATA_VERDICT] = [1, 2];
const NFT_DATA_VERDICT = 0xffffff00;
const [NFTA_SET_FLAGS, NFTA_SET_KEY_TYPE, NFTA_SET_KEY_LEN, NFTA_SET_DATA_TYPE] = [3, 4, 5, 6];
const [NFTA_SET_DATA_LEN, NFTA_SET_DESC, NFTA_SET_ID, NFTA_SET_TIMEOUT] = [7, 9, 10, 11];
const [NFTA_SET_GC_INTERVAL, NFTA_SET_USERDATA] = [12, 13];
const NFTA_SET_DESC_SIZE = 1;
const [NFT_SET_ANONYMOUS, NFT_SET_CONSTANT, NFT_SET_INTERVAL] = [0x1, 0x2, 0x4];
const [NFT_SET_MAP, NFT_SET_TIMEOUT, NFT_SET_EVAL] = [0x8, 0x10, 0x20];
const [NFTA_SET_ELEM_KEY, NFTA_SET_ELEM_DATA, NFTA_SET_ELEM_FLAGS, NFTA_SET_ELEM_TIMEOUT] = [1, 2, 3, 4];
const NFT_SET_ELEM_INTERVAL_END = 1;
const NFTA_LIST_ELEM = 1;
const NLA_F_NESTED = 0x8000;

const VERDICTS = { drop: NF_DROP, accept: NF_ACCEPT, jump: NFT_JUMP, goto: NFT_GOTO, return: NFT_RETURN };
const INTERVAL_END = numeric(NFTA_SET_ELEM_FLAGS, NFT_SET_ELEM_INTERVAL_END);

/** The length of a key or a value in bytes. Each part of a concatenation is padded to a multiple of 4. */
export const lengthOf = (types: DataType[]): number =>
  types.length === 1 ? types[0]!.bytes : types.reduce((sum, { bytes }) => sum + aligned(bytes), 0);

export const encode = (types: DataType[], values: Value[]): Bytes =>
  types.length === 1
    ? types[0]!.encode(values[0]!)
    : types.map((type, index) => type.encode(values[index]!).padEnd(aligned(type.bytes), '\0')).join('');

export function verdictData(verdict: NftVerdict): Buffer {
  if (typeof verdict === 'string') return nested(NFTA_DATA_VERDICT, numeric(NFTA_VERDICT_CODE, VERDICTS[verdict]));
  const [code, chain] = 'jump' in verdict ? [VERDICTS.jump, verdict.jump] : [VERDICTS.goto, verdict.goto];
  return nested(NFTA_DATA_VERDICT, numeric(NFTA_VERDICT_CODE, code), attribute(NFTA_VERDICT_CHAIN, chain));
}

/** An attribute with a number of 64 bits, as the kernel takes times and rates. */
export function u64Attribute(type: number, value: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64BE(BigInt(value));
  return attribute(type, bytes);
}

/** An element of a set or a map of this type. */
export function elementOf(type: SetType, key: Value[], value?: Value[] | NftVerdict): Element {
  if (!value) return [encode(type.key, key), ''];
  const data = Array.isArray(value) ? encode(type.value as DataType[], value) : verdictData(value).toString('latin1');
  return [encode(type.key, key), data];
}

/** Room for the longest element: two IPv6 addresses and a chain's name, with their headers. */
const LONGEST_ELEMENT = 128;

/** Encodes a list of elements straight into one buffer, as one claim can have tens of thousands. */
export function elementsBytes({ value: valueType }: SetType, elements: Element[]): Buffer {
  const bytes = Buffer.alloc(elements.length * LONGEST_ELEMENT);
  let at = 0;
  const header = (start: number, type: number, length: number): void => {
    bytes.writeUInt16LE(length, start);
    bytes.writeUInt16LE(type, start + 2);
  };
  const data = (type: number, content: Bytes, isAttribute: boolean): void => {
    const start = at;
    if (!isAttribute) header((at += 4), NFTA_DATA_VALUE, 4 + content.length);
    at += 4 + aligned(bytes.write(content, at + 4, 'latin1'));
    header(start, NLA_F_NESTED | type, at - start);
  };
  for (const [key, value, timeoutMs] of elements) {
    const start = at;
    at += 4;
    data(NFTA_SET_ELEM_KEY, key, false);
    if (value === RANGE_END) at += INTERVAL_END.copy(bytes, at);
    else if (value) data(NFTA_SET_ELEM_DATA, value, valueType === 'verdict');
    if (timeoutMs) at += u64Attribute(NFTA_SET_ELEM_TIMEOUT, timeoutMs).copy(bytes, at);
    header(start, NLA_F_NESTED | NFTA_LIST_ELEM, at - start);
  }
  return bytes.subarray(0, at);
}

/** One entry of the userdata that `nft` keeps with a set. Write only kinds of entry that nft 1.0 knows. */
export function note(kind: number, ...content: (Buffer | number)[]): Buffer {
  const data = Buffer.concat(content.map((part) => (typeof part === 'number' ? words(part) : part)));
  return Buffer.concat([Buffer.of(kind, data.length), data]);
}

/** The attributes that declare a set. A `literal` set is anonymous: it cannot change, and is deleted with its rule. */
export function declarationOf(type: SetType, literal: boolean): Buffer[] {
  const { key, value, interval, timeoutSeconds, dynamicSize, sweepSeconds, description } = type;
  const idOf = (types: DataType[]): number => types.reduce((id, part) => (id << 6) | part.id, 0);
  const flags =
    (literal ? NFT_SET_ANONYMOUS | NFT_SET_CONSTANT : 0) |
    (interval ? NFT_SET_INTERVAL : 0) |
    (value ? NFT_SET_MAP : 0) |
    (timeoutSeconds ? NFT_SET_TIMEOUT : 0) |
    (dynamicSize ? NFT_SET_EVAL : 0);
  const byteOrder = (kind: number, types: DataType[]): Buffer =>
    note(kind, types.length > 1 ? 0 : types[0]!.native ? 1 : 2);
  const attributes = [
    numeric(NFTA_SET_FLAGS, flags),
    numeric(NFTA_SET_KEY_TYPE, idOf(key)),
    numeric(NFTA_SET_KEY_LEN, lengthOf(key)),
    numeric(NFTA_SET_ID, 0),
  ];
  const notes = [byteOrder(0, key)];
  if (value === 'verdict') attributes.push(numeric(NFTA_SET_DATA_TYPE, NFT_DATA_VERDICT));
  else if (value) {
    attributes.push(numeric(NFTA_SET_DATA_TYPE, idOf(value)), numeric(NFTA_SET_DATA_LEN, lengthOf(value)));
    notes.push(byteOrder(1, value));
  }
  if (timeoutSeconds) attributes.push(u64Attribute(NFTA_SET_TIMEOUT, timeoutSeconds * 1000));
  if (sweepSeconds) attributes.push(numeric(NFTA_SET_GC_INTERVAL, sweepSeconds * 1000));
  if (dynamicSize) attributes.push(nested(NFTA_SET_DESC, numeric(NFTA_SET_DESC_SIZE, dynamicSize)));
  return [...attributes, attribute(NFTA_SET_USERDATA, Buffer.concat(description ? [...notes, description] : notes))];
}
