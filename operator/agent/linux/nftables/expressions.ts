/** The parts of nftables rules, as the kernel's expressions. The attributes are those of linux/netfilter/nf_tables.h. */
import { type Address, addressOf, type Family, hostLength } from '../../../api/values/address.ts';
import type { Interval } from '../../../lib/intervals.ts';
import { aligned, attribute, nested, NFPROTO, numeric } from '../netlink.ts';
import {
  type DataType,
  type Element,
  elementOf,
  lengthOf,
  quad,
  RANGE_END,
  type SetType,
  Type,
  type Value,
  type Verdict,
  verdictData,
} from './sets.ts';

/** A set that is written into a rule, as `{ a, b }` is. */
export interface Literal {
  type: SetType;
  elements: Element[];
}

export interface Expression {
  name: string;
  attributes: Buffer[];
  /** For a lookup. It gets its name when the rule is written. */
  literal?: Literal;
  /** In a table of both families, `nft` can print it only after a test of the family. */
  usesIpHeader?: boolean;
  /** What a kernel with no `fib` gets in its place. */
  withoutFib?: Rule;
}

/** A test, an action, or a whole rule. */
export type Rule = Expression[];

/** Something of a packet that a rule can look at. */
export interface Field {
  type: DataType;
  load: (register: number) => Rule;
}

/** Registers hold one word each, and a value starts in the first. */
const [VERDICT, FIRST] = [0, 8];
const OPERATORS = { '==': 0, '!=': 1, '<': 2, '<=': 3, '>': 4, '>=': 5 };
const HEADERS = { link: 0, network: 1, transport: 2 };

const expression = (name: string, ...attributes: Buffer[]): Expression => ({ name, attributes });
const data = (type: number, bytes: Buffer): Buffer => nested(type, attribute(1, bytes));
const bytesOf = (type: DataType, value: Value): Buffer => Buffer.from(type.encode(value), 'latin1');

/** Each of these expressions takes its register as the first attribute. */
const field = (type: DataType, name: string, ...attributes: Buffer[]): Field => ({
  type,
  load: (register) => [expression(name, numeric(1, register), ...attributes)],
});

export function payload(header: keyof typeof HEADERS, offset: number, type: DataType): Field {
  const bare = field(type, 'payload', numeric(2, HEADERS[header]), numeric(3, offset), numeric(4, type.bytes));
  return {
    type,
    load: (register) => bare.load(register).map((each) => ({ ...each, usesIpHeader: header === 'network' })),
  };
}

const IPPROTO_FRAGMENT = 44;

/** A field of the header that only a fragment of IPv6 has. */
export const inFragmentHeader = (offset: number, type: DataType): Field =>
  field(type, 'exthdr', attribute(2, Buffer.of(IPPROTO_FRAGMENT)), numeric(3, offset), numeric(4, type.bytes));

export const meta = (key: number, type: DataType): Field => field(type, 'meta', numeric(2, key));

export const ct = (key: number, type: DataType): Field => field(type, 'ct', numeric(2, key));

/** Of the connection's first packet. */
export const ctOriginal = (key: number, type: DataType): Field =>
  field(type, 'ct', numeric(2, key), attribute(3, Buffer.of(0)));

/** Of the packets that answer it. */
export const ctReply = (key: number, type: DataType): Field =>
  field(type, 'ct', numeric(2, key), attribute(3, Buffer.of(1)));

export const literal = (type: DataType, value: Value): Field => field(type, 'immediate', data(2, bytesOf(type, value)));
export const constant = (address: Address): Field => literal(Type[address.family], address);

/** The router that a packet is about to be sent to, or its destination if that is on the link. */
export const nextHopOf = (family: Family): Field => field(Type[family], 'rt', numeric(2, family === 'IPv4' ? 1 : 2));

function load(fields: Field[], register = FIRST): Rule {
  return fields.flatMap(({ type, load: into }) => {
    register += aligned(type.bytes) / 4;
    return into(register - aligned(type.bytes) / 4);
  });
}

export const hashOf = (fields: Field[], modulus: number, seed = 1, offset = 0): Field => ({
  type: Type.word,
  load: (register) => [
    ...load(fields, register),
    expression(
      'hash',
      ...[register, register, lengthOf(fields.map(({ type }) => type)), modulus, seed, offset].map((value, index) =>
        numeric(index + 1, value),
      ),
    ),
  ],
});

export const compare = (subject: Field, operator: keyof typeof OPERATORS, value: Value): Rule => [
  ...load([subject]),
  expression('cmp', numeric(1, FIRST), numeric(2, OPERATORS[operator]), data(3, bytesOf(subject.type, value))),
];

/** The field, with only these bits left, and then those of `flipped` turned over. */
export function masked({ type, load: into }: Field, bits: Value, flipped: Value = 0): Field {
  const [mask, xor] = [data(4, bytesOf(type, bits)), data(5, bytesOf(type, flipped))];
  return {
    type,
    load: (register) => [
      ...into(register),
      expression('bitwise', numeric(1, register), numeric(2, register), numeric(3, type.bytes), mask, xor),
    ],
  };
}

/** An address, with only its first bits left. */
export function prefixOf(address: Field, family: Family, length: number): Field {
  const hostBits = BigInt(hostLength(family) - length);
  const mask = ((1n << BigInt(length)) - 1n) << hostBits;
  return hostBits === 0n ? address : masked(address, addressOf(family, mask), addressOf(family, 0n));
}

/** A field in the machine's byte order, turned into the network's, as the kernel compares sizes byte by byte. */
export const sortable = ({ load: into }: Field): Field => ({
  type: Type.long,
  load: (register) => [
    ...into(register),
    expression('byteorder', ...[register, register, 1, 4, 4].map((value, index) => numeric(index + 1, value))),
  ],
});

export const hasFlag = (subject: Field, flag: number): Rule => compare(masked(subject, flag), '!=', 0);

function lookupAt(register: number, fields: Field[], set: string | Literal, ...attributes: Buffer[]): Rule {
  const bare = expression('lookup', numeric(2, register), ...attributes);
  if (typeof set === 'string') bare.attributes.push(attribute(1, set));
  else bare.literal = set;
  return [...load(fields, register), bare];
}

const lookup = (fields: Field[], set: string | Literal, ...attributes: Buffer[]): Rule =>
  lookupAt(FIRST, fields, set, ...attributes);

/** What a map has for the fields. The rule ends here if it has nothing. */
export const valueIn = (fields: Field[], map: string | Literal, type: DataType): Field => ({
  type,
  load: (register) => lookupAt(register, fields, map, numeric(3, register)),
});

export const isIn = (fields: Field[], set: string | Literal): Rule => lookup(fields, set);
export const isNotIn = (fields: Field[], set: string | Literal): Rule => lookup(fields, set, numeric(5, 1));

function literalOf({ type: key }: Field, values: number[]): Literal {
  const type = { key: [key] };
  return { type, elements: values.map((value) => elementOf(type, [value])) };
}

export const isOneOf = (subject: Field, values: number[]): Rule => isIn([subject], literalOf(subject, values));

/** The ranges must not overlap. */
export function rangesOf(family: Family, ranges: Interval[]): Literal {
  const at = (value: bigint): string => Type[family].encode(addressOf(family, value));
  const elements = ranges.flatMap(({ first, last }): Element[] => {
    const start: Element = [at(first), ''];
    return (last + 1n) >> BigInt(hostLength(family)) ? [start] : [start, [at(last + 1n), RANGE_END]];
  });
  return { type: { key: [Type[family]], interval: true }, elements };
}

/** Maps ranges of marks to other marks. They must be in order. Look a mark up in it as `sortable`. */
export function markRanges(ranges: { first: number; last: number; mark: number }[]): Literal {
  const elements = ranges.flatMap(({ first, last, mark }, index): Element[] => {
    const start: Element = [Type.long.encode(first), Type.mark.encode(mark)];
    return ranges[index + 1]?.first === last + 1 ? [start] : [start, [Type.long.encode(last + 1), RANGE_END]];
  });
  return { type: { key: [Type.mark], value: [Type.mark], interval: true }, elements };
}

/** Takes the verdict that a map has for the fields. */
export const verdictFrom = (fields: Field[], map: string): Rule => lookup(fields, map, numeric(3, VERDICT));

export const verdict = (value: Verdict): Rule => [
  expression('immediate', numeric(1, VERDICT), nested(2, verdictData(value))),
];

export const count = (counter: string): Rule => [expression('objref', numeric(1, 1), attribute(2, counter))];

const IPV4_CHECKSUM_AT = 10;

/** Sets the TTL of IPv4, or the hop limit of IPv6. */
export function setHopLimit(family: Family, value: number): Rule {
  const write = (offset: number, length: number, ...checksum: Buffer[]): Expression => ({
    ...expression(
      'payload',
      numeric(5, FIRST),
      numeric(2, HEADERS.network),
      numeric(3, offset),
      numeric(4, length),
      ...checksum,
    ),
    usesIpHeader: true,
  });
  if (family === 'IPv6') return [expression('immediate', numeric(1, FIRST), data(2, Buffer.of(value))), write(7, 1)];
  // The kernel adjusts the checksum only for whole pairs of bytes, so the protocol is written along.
  const withProtocol = masked(payload('network', 8, Type.short), 0xff, value << 8);
  return [...load([withProtocol]), write(8, 2, numeric(6, 1), numeric(7, IPV4_CHECKSUM_AT))];
}

/** Sets both ports of a packet, and leaves its checksum as it is. */
export const overwritePorts = (source: number, destination: number): Rule => [
  expression('immediate', numeric(1, FIRST), data(2, bytesOf(Type.long, (source << 16) | destination))),
  expression('payload', numeric(5, FIRST), numeric(2, HEADERS.transport), numeric(3, 0), numeric(4, 4)),
];

const NFT_PAYLOAD_L4CSUM_PSEUDOHDR = 1;

/** Sets the source port of a datagram, and mends its checksum. */
export const setUdpSourcePort = (value: Field): Rule => [
  ...load([value]),
  expression(
    'payload',
    numeric(5, FIRST),
    numeric(2, HEADERS.transport),
    numeric(3, 0),
    numeric(4, 2),
    numeric(8, NFT_PAYLOAD_L4CSUM_PSEUDOHDR),
  ),
];

/** Matches the packets beyond that many a second, with a burst of as many. */
export function isOverRate(perSecond: number): Rule {
  return [expression('limit', quad(1, perSecond), quad(2, 1), numeric(3, perSecond), numeric(4, 0), numeric(5, 1))];
}

const NFT_CONNLIMIT_F_INV = 1;

/** Counts the connection, and matches if more than that many of those that it has counted are open. */
export const isOverCount = (most: number): Rule => [
  expression('connlimit', numeric(1, most), numeric(2, NFT_CONNLIMIT_F_INV)),
];

/** Drops the packet, and answers it with a TCP reset. */
export const resetTcp: Rule = [expression('reject', numeric(1, 1))];

/** Drops the packet, and answers it with the ICMP error "port unreachable". */
export const rejectPort = (family: Family): Rule => [
  expression('reject', numeric(1, 0), attribute(2, Buffer.of(family === 'IPv4' ? 3 : 4))),
];

/** Lowers the largest segment that a SYN offers. The kernel never raises it. */
export const clampMss = (bytes: number): Rule => [
  expression('immediate', numeric(1, FIRST), data(2, bytesOf(Type.short, bytes))),
  expression('exthdr', numeric(7, FIRST), attribute(2, Buffer.of(2)), numeric(3, 2), numeric(4, 2), numeric(6, 1)),
];

export const [packetMark, flowMark] = [meta(3, Type.mark), ct(3, Type.word)];

export const setMark = (value: Field): Rule => [...load([value]), expression('meta', numeric(2, 3), numeric(3, FIRST))];

/** Gives the bits of `mask` this value in the packet's mark, and leaves the others alone. */
export const markPacket = (mask: number, value: number): Rule => setMark(masked(packetMark, ~mask, value));

/** The same in the connection's mark. */
export const markFlow = (mask: number, value: number): Rule => [
  ...load([masked(flowMark, ~mask, value)]),
  expression('ct', numeric(2, 3), numeric(4, FIRST)),
];

/** Translates the source to an address, and to a port or an ICMP identifier of this range. */
export function snatTo(address: Address, ports: [first: number, last: number]): Rule {
  const registers = [FIRST + 4, FIRST + 8];
  return [
    ...load([constant(address)]),
    ...ports.map((port, end) =>
      expression('immediate', numeric(1, registers[end]!), data(2, bytesOf(Type.port, port))),
    ),
    expression(
      'nat',
      numeric(1, 0),
      numeric(2, NFPROTO[address.family]),
      numeric(3, FIRST),
      ...registers.map((register, end) => numeric(5 + end, register)),
    ),
  ];
}

export const notrack: Rule = [expression('notrack')];

export const masquerade: Rule = [expression('masq')];

/** Translates the destination to the address and the port that a map has for the fields. */
export const dnatBy = (family: Family, fields: Field[], map: string): Rule => [
  ...lookup(fields, map, numeric(3, FIRST)),
  expression(
    'nat',
    numeric(1, 1),
    numeric(2, NFPROTO[family]),
    numeric(3, FIRST),
    numeric(5, FIRST + Type[family].bytes / 4),
  ),
];

/** The same with a map of bare addresses, for packets that have no port. */
export const dnatAddressBy = (family: Family, fields: Field[], map: string): Rule => [
  ...lookup(fields, map, numeric(3, FIRST)),
  expression('nat', numeric(1, 1), numeric(2, NFPROTO[family]), numeric(3, FIRST)),
];

/** The same with one map for the address and another for the port. */
export const dnatByPair = (family: Family, fields: Field[], addresses: string, ports: string): Rule => [
  ...load([valueIn(fields, addresses, Type[family]), valueIn(fields, ports, Type.port)]),
  expression(
    'nat',
    numeric(1, 1),
    numeric(2, NFPROTO[family]),
    numeric(3, FIRST),
    numeric(5, FIRST + Type[family].bytes / 4),
  ),
];

/** Sends a copy of the packet to a next hop, by the routing tables. */
export const dupTo = (address: Address): Rule => [...load([constant(address)]), expression('dup', numeric(1, FIRST))];

/** Sends the packet itself to a neighbour on a link, with its hop limit one lower. Only a `netdev` table can. */
export const fwdTo = (address: Address, link: number): Rule => [
  ...load([literal(Type.link, link), constant(address)]),
  expression('fwd', numeric(1, FIRST), numeric(2, FIRST + 1), numeric(3, NFPROTO[address.family])),
];

const DYNSET_OPERATIONS = { add: 0, update: 1, delete: 2 };

/**
 * Puts the fields into a dynamic set, or with a `value` into a map. An element that is there keeps its value, and only
 * `update` restarts its timeout. The rule ends here if the set is full.
 */
export function remember(
  how: keyof typeof DYNSET_OPERATIONS,
  set: string,
  key: Field[],
  { value, seconds }: { value?: Field; seconds?: number } = {},
): Rule {
  const valueAt = FIRST + aligned(lengthOf(key.map(({ type }) => type))) / 4;
  const attributes = [attribute(1, set), numeric(3, DYNSET_OPERATIONS[how]), numeric(4, FIRST)];
  if (value) attributes.push(numeric(5, valueAt));
  if (seconds) attributes.push(quad(6, seconds * 1000));
  return [...load(value ? [...key, value] : key), expression('dynset', ...attributes)];
}

/** The same, where each element has its own copy of a test with a state. The rule goes on only if that matches. */
export function meter(how: 'add' | 'update', set: string, key: Field[], [test]: Rule): Rule {
  const rule = remember(how, set, key);
  rule.at(-1)!.attributes.push(nested(7, attribute(1, test!.name), nested(2, ...test!.attributes)));
  return rule;
}

/** Counts the packet and its bytes in the element of a dynamic set that has these fields, and adds that if need be. */
export const tally = (set: string, key: Field[]): Rule => meter('add', set, key, [expression('counter')]);

export const forget = (set: string, key: Field[]): Rule => remember('delete', set, key);

const RTN_LOCAL = 2;
/** struct xt_addrtype_info_v1: the types of the source and of the destination, and flags. */
const ADDRTYPE_LOCAL = Buffer.of(0, 0, 1 << RTN_LOCAL, 0, 0, 0, 0, 0);

/** The destination is an address of this node. Without `fib` it uses `addrtype` of iptables, which kube-proxy needs too. */
export const isForThisNode: Rule = compare(field(Type.word, 'fib', numeric(2, 3), numeric(3, 2)), '==', RTN_LOCAL).map(
  (each) => ({
    ...each,
    withoutFib:
      each.name === 'fib'
        ? [expression('match', attribute(1, 'addrtype'), numeric(2, 1), attribute(3, ADDRTYPE_LOCAL))]
        : [],
  }),
);

export const forKernel = (rule: Rule, lacksFib = false): Rule =>
  lacksFib ? rule.flatMap((each) => each.withoutFib ?? each) : rule;
