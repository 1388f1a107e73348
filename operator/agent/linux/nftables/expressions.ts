/** The parts of nftables rules, as the kernel's expressions. Most constants are from linux/netfilter/nf_tables.h. */
import { type Address, addressOf, type Family, hostLength } from '../../../api/values/address.ts';
import type { Interval } from '../../../lib/intervals.ts';
import { aligned, attribute, nested, NFPROTO, numeric } from '../netlink.ts';
import {
  type DataType,
  type Element,
  elementOf,
  lengthOf,
  u64Attribute,
  RANGE_END,
  type SetType,
  Type,
  type Value,
  type NftVerdict,
  verdictData,
} from './sets.ts';

/** An anonymous set, which is written into a rule as `{ a, b }` is. */
export interface AnonymousSet {
  type: SetType;
  elements: Element[];
}

export interface Expression {
  name: string;
  attributes: Buffer[];
  /** The anonymous set of a lookup. The set gets its name when the rule is written. */
  literal?: AnonymousSet;
  /**
   * The expression uses the IP header. In a table of both families, `nft` prints it only after a test of the family.
   */
  usesIpHeader?: boolean;
  /** What replaces this expression on a kernel with no `fib`. */
  withoutFib?: Rule;
}

/** A test, an action, or a whole rule. */
export type Rule = Expression[];

/** A value that a rule can load into a register, such as a header field or a conntrack key. */
export interface Field {
  type: DataType;
  load: (register: number) => Rule;
}

/** Data registers hold 32 bits each. A value starts in NFT_REG32_00, and a longer one continues in the next. */
const [NFT_REG_VERDICT, NFT_REG32_00] = [0, 8];

const [NFT_CMP_EQ, NFT_CMP_NEQ, NFT_CMP_LT, NFT_CMP_LTE, NFT_CMP_GT, NFT_CMP_GTE] = [0, 1, 2, 3, 4, 5];
const [NFT_PAYLOAD_LL_HEADER, NFT_PAYLOAD_NETWORK_HEADER, NFT_PAYLOAD_TRANSPORT_HEADER] = [0, 1, 2];
const [NFTA_BITWISE_SREG, NFTA_BITWISE_DREG, NFTA_BITWISE_LEN, NFTA_BITWISE_MASK, NFTA_BITWISE_XOR] = [1, 2, 3, 4, 5];
const [NFTA_CMP_SREG, NFTA_CMP_OP, NFTA_CMP_DATA] = [1, 2, 3];
const [NFTA_CONNLIMIT_COUNT, NFTA_CONNLIMIT_FLAGS, NFT_CONNLIMIT_F_INV] = [1, 2, 1];
const [NFTA_CT_KEY, NFTA_CT_DIRECTION, NFTA_CT_SREG, NFT_CT_MARK] = [2, 3, 4, 3];
const [IP_CT_DIR_ORIGINAL, IP_CT_DIR_REPLY] = [0, 1];
const NFTA_DATA_VALUE = 1;
const NFTA_DUP_SREG_ADDR = 1;
const [NFTA_DYNSET_SET_NAME, NFTA_DYNSET_OP, NFTA_DYNSET_SREG_KEY, NFTA_DYNSET_SREG_DATA] = [1, 3, 4, 5];
const [NFTA_DYNSET_TIMEOUT, NFTA_DYNSET_EXPR] = [6, 7];
const [NFT_DYNSET_OP_ADD, NFT_DYNSET_OP_UPDATE, NFT_DYNSET_OP_DELETE] = [0, 1, 2];
const [NFTA_EXPR_NAME, NFTA_EXPR_DATA] = [1, 2];
const [NFTA_EXTHDR_TYPE, NFTA_EXTHDR_OFFSET, NFTA_EXTHDR_LEN, NFTA_EXTHDR_OP, NFTA_EXTHDR_SREG] = [2, 3, 4, 6, 7];
const [NFT_EXTHDR_OP_TCPOPT, TCPOPT_MAXSEG, IPPROTO_FRAGMENT] = [1, 2, 44];
const [NFTA_FIB_RESULT, NFTA_FIB_FLAGS, NFT_FIB_RESULT_ADDRTYPE, NFTA_FIB_F_DADDR] = [2, 3, 3, 2];
const [NFTA_FWD_SREG_DEV, NFTA_FWD_SREG_ADDR, NFTA_FWD_NFPROTO] = [1, 2, 3];
const [NFTA_IMMEDIATE_DREG, NFTA_IMMEDIATE_DATA] = [1, 2];
const [NFTA_LIMIT_RATE, NFTA_LIMIT_UNIT, NFTA_LIMIT_BURST, NFTA_LIMIT_TYPE, NFTA_LIMIT_FLAGS] = [1, 2, 3, 4, 5];
const [NFT_LIMIT_PKTS, NFT_LIMIT_F_INV] = [0, 1];
const [NFTA_LOOKUP_SET, NFTA_LOOKUP_SREG, NFTA_LOOKUP_DREG, NFTA_LOOKUP_FLAGS, NFT_LOOKUP_F_INV] = [1, 2, 3, 5, 1];
const [NFTA_MATCH_NAME, NFTA_MATCH_REV, NFTA_MATCH_INFO] = [1, 2, 3];
const [NFTA_META_KEY, NFTA_META_SREG, NFT_META_MARK] = [2, 3, 3];
const [NFTA_NAT_TYPE, NFTA_NAT_FAMILY, NFTA_NAT_REG_ADDR_MIN, NFTA_NAT_REG_PROTO_MIN] = [1, 2, 3, 5];
const [NFT_NAT_SNAT, NFT_NAT_DNAT] = [0, 1];
const [NFTA_OBJREF_IMM_TYPE, NFTA_OBJREF_IMM_NAME, NFT_OBJECT_COUNTER] = [1, 2, 1];
const [NFTA_PAYLOAD_BASE, NFTA_PAYLOAD_OFFSET, NFTA_PAYLOAD_LEN, NFTA_PAYLOAD_SREG] = [2, 3, 4, 5];
const [NFTA_PAYLOAD_CSUM_TYPE, NFTA_PAYLOAD_CSUM_OFFSET, NFTA_PAYLOAD_CSUM_FLAGS] = [6, 7, 8];
const [NFT_PAYLOAD_CSUM_INET, NFT_PAYLOAD_L4CSUM_PSEUDOHDR] = [1, 1];
const [NFTA_REJECT_TYPE, NFTA_REJECT_ICMP_CODE, NFT_REJECT_ICMP_UNREACH, NFT_REJECT_TCP_RST] = [1, 2, 0, 1];
const [ICMP_PORT_UNREACH, ICMPV6_PORT_UNREACH] = [3, 4];
const [NFTA_RT_KEY, NFT_RT_NEXTHOP4, NFT_RT_NEXTHOP6] = [2, 1, 2];
const NFT_BYTEORDER_HTON = 1;

const OPERATORS = {
  '==': NFT_CMP_EQ,
  '!=': NFT_CMP_NEQ,
  '<': NFT_CMP_LT,
  '<=': NFT_CMP_LTE,
  '>': NFT_CMP_GT,
  '>=': NFT_CMP_GTE,
};
const HEADERS = {
  link: NFT_PAYLOAD_LL_HEADER,
  network: NFT_PAYLOAD_NETWORK_HEADER,
  transport: NFT_PAYLOAD_TRANSPORT_HEADER,
};

const expression = (name: string, ...attributes: Buffer[]): Expression => ({ name, attributes });
const data = (type: number, bytes: Buffer): Buffer => nested(type, attribute(NFTA_DATA_VALUE, bytes));
const bytesOf = (type: DataType, value: Value): Buffer => Buffer.from(type.encode(value), 'latin1');

/** A field loaded by the expression `name`, whose attribute 1 must be its destination register (NFTA_*_DREG). */
const field = (type: DataType, name: string, ...attributes: Buffer[]): Field => ({
  type,
  load: (register) => [expression(name, numeric(1, register), ...attributes)],
});

export function payload(header: keyof typeof HEADERS, offset: number, type: DataType): Field {
  const bare = field(
    type,
    'payload',
    numeric(NFTA_PAYLOAD_BASE, HEADERS[header]),
    numeric(NFTA_PAYLOAD_OFFSET, offset),
    numeric(NFTA_PAYLOAD_LEN, type.bytes),
  );
  return {
    type,
    load: (register) => bare.load(register).map((each) => ({ ...each, usesIpHeader: header === 'network' })),
  };
}

/** A field of the IPv6 fragment header. */
export const inFragmentHeader = (offset: number, type: DataType): Field =>
  field(
    type,
    'exthdr',
    attribute(NFTA_EXTHDR_TYPE, Buffer.of(IPPROTO_FRAGMENT)),
    numeric(NFTA_EXTHDR_OFFSET, offset),
    numeric(NFTA_EXTHDR_LEN, type.bytes),
  );

export const meta = (key: number, type: DataType): Field => field(type, 'meta', numeric(NFTA_META_KEY, key));

export const ct = (key: number, type: DataType): Field => field(type, 'ct', numeric(NFTA_CT_KEY, key));

/** A conntrack key of the original direction. */
export const ctOriginal = (key: number, type: DataType): Field =>
  field(type, 'ct', numeric(NFTA_CT_KEY, key), attribute(NFTA_CT_DIRECTION, Buffer.of(IP_CT_DIR_ORIGINAL)));

/** A conntrack key of the reply direction. */
export const ctReply = (key: number, type: DataType): Field =>
  field(type, 'ct', numeric(NFTA_CT_KEY, key), attribute(NFTA_CT_DIRECTION, Buffer.of(IP_CT_DIR_REPLY)));

export const literal = (type: DataType, value: Value): Field =>
  field(type, 'immediate', data(NFTA_IMMEDIATE_DATA, bytesOf(type, value)));
export const constant = (address: Address): Field => literal(Type[address.family], address);

/** The router that a packet is about to be sent to, or its destination if that is on the link. */
export const nextHopOf = (family: Family): Field =>
  field(Type[family], 'rt', numeric(NFTA_RT_KEY, family === 'IPv4' ? NFT_RT_NEXTHOP4 : NFT_RT_NEXTHOP6));

function load(fields: Field[], register = NFT_REG32_00): Rule {
  return fields.flatMap(({ type, load: into }) => {
    register += aligned(type.bytes) / 4;
    return into(register - aligned(type.bytes) / 4);
  });
}

/** A `jhash` of the fields. Its attributes are NFTA_HASH_SREG, _DREG, _LEN, _MODULUS, _SEED and _OFFSET, in order. */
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
  expression(
    'cmp',
    numeric(NFTA_CMP_SREG, NFT_REG32_00),
    numeric(NFTA_CMP_OP, OPERATORS[operator]),
    data(NFTA_CMP_DATA, bytesOf(subject.type, value)),
  ),
];

/** The value `(field & bits) ^ flipped`. */
export function masked({ type, load: into }: Field, bits: Value, flipped: Value = 0): Field {
  const [mask, xor] = [data(NFTA_BITWISE_MASK, bytesOf(type, bits)), data(NFTA_BITWISE_XOR, bytesOf(type, flipped))];
  return {
    type,
    load: (register) => [
      ...into(register),
      expression(
        'bitwise',
        numeric(NFTA_BITWISE_SREG, register),
        numeric(NFTA_BITWISE_DREG, register),
        numeric(NFTA_BITWISE_LEN, type.bytes),
        mask,
        xor,
      ),
    ],
  };
}

/** An address, masked to a prefix of `length` bits. */
export function prefixOf(address: Field, family: Family, length: number): Field {
  const hostBits = BigInt(hostLength(family) - length);
  const mask = ((1n << BigInt(length)) - 1n) << hostBits;
  return hostBits === 0n ? address : masked(address, addressOf(family, mask), addressOf(family, 0n));
}

/** Converts a field from host to network byte order, as the kernel compares values byte by byte. */
export const sortable = ({ load: into }: Field): Field => ({
  type: Type.long,
  load: (register) => [
    ...into(register),
    expression(
      'byteorder',
      ...[register, register, NFT_BYTEORDER_HTON, 4, 4].map((value, index) => numeric(index + 1, value)),
    ),
  ],
});

export const hasFlag = (subject: Field, flag: number): Rule => compare(masked(subject, flag), '!=', 0);

function lookupAt(register: number, fields: Field[], set: string | AnonymousSet, ...attributes: Buffer[]): Rule {
  const bare = expression('lookup', numeric(NFTA_LOOKUP_SREG, register), ...attributes);
  if (typeof set === 'string') bare.attributes.push(attribute(NFTA_LOOKUP_SET, set));
  else bare.literal = set;
  return [...load(fields, register), bare];
}

const lookup = (fields: Field[], set: string | AnonymousSet, ...attributes: Buffer[]): Rule =>
  lookupAt(NFT_REG32_00, fields, set, ...attributes);

/** The value that a map has for the fields. The rule ends here if the map has no such key. */
export const valueIn = (fields: Field[], map: string | AnonymousSet, type: DataType): Field => ({
  type,
  load: (register) => lookupAt(register, fields, map, numeric(NFTA_LOOKUP_DREG, register)),
});

export const isIn = (fields: Field[], set: string | AnonymousSet): Rule => lookup(fields, set);
export const isNotIn = (fields: Field[], set: string | AnonymousSet): Rule =>
  lookup(fields, set, numeric(NFTA_LOOKUP_FLAGS, NFT_LOOKUP_F_INV));

function literalOf({ type: key }: Field, values: number[]): AnonymousSet {
  const type = { key: [key] };
  return { type, elements: values.map((value) => elementOf(type, [value])) };
}

export const isOneOf = (subject: Field, values: number[]): Rule => isIn([subject], literalOf(subject, values));

/** An anonymous interval set of address ranges, which must not overlap. */
export function rangesOf(family: Family, ranges: Interval[]): AnonymousSet {
  const at = (value: bigint): string => Type[family].encode(addressOf(family, value));
  const elements = ranges.flatMap(({ first, last }): Element[] => {
    const start: Element = [at(first), ''];
    return (last + 1n) >> BigInt(hostLength(family)) ? [start] : [start, [at(last + 1n), RANGE_END]];
  });
  return { type: { key: [Type[family]], interval: true }, elements };
}

/** An anonymous map from ranges of marks to marks. The ranges must be sorted, and a lookup must use `sortable`. */
export function markRanges(ranges: { first: number; last: number; mark: number }[]): AnonymousSet {
  const elements = ranges.flatMap(({ first, last, mark }, index): Element[] => {
    const start: Element = [Type.long.encode(first), Type.mark.encode(mark)];
    return ranges[index + 1]?.first === last + 1 ? [start] : [start, [Type.long.encode(last + 1), RANGE_END]];
  });
  return { type: { key: [Type.mark], value: [Type.mark], interval: true }, elements };
}

/** Takes the verdict that a map has for the fields. */
export const verdictFrom = (fields: Field[], map: string): Rule =>
  lookup(fields, map, numeric(NFTA_LOOKUP_DREG, NFT_REG_VERDICT));

export const verdict = (value: NftVerdict): Rule => [
  expression(
    'immediate',
    numeric(NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT),
    nested(NFTA_IMMEDIATE_DATA, verdictData(value)),
  ),
];

export const count = (counter: string): Rule => [
  expression('objref', numeric(NFTA_OBJREF_IMM_TYPE, NFT_OBJECT_COUNTER), attribute(NFTA_OBJREF_IMM_NAME, counter)),
];

const IPV4_CHECKSUM_AT = 10;

/** Sets the TTL of IPv4, or the hop limit of IPv6. */
export function setHopLimit(family: Family, value: number): Rule {
  const write = (offset: number, length: number, ...checksum: Buffer[]): Expression => ({
    ...expression(
      'payload',
      numeric(NFTA_PAYLOAD_SREG, NFT_REG32_00),
      numeric(NFTA_PAYLOAD_BASE, HEADERS.network),
      numeric(NFTA_PAYLOAD_OFFSET, offset),
      numeric(NFTA_PAYLOAD_LEN, length),
      ...checksum,
    ),
    usesIpHeader: true,
  });
  if (family === 'IPv6')
    return [
      expression('immediate', numeric(NFTA_IMMEDIATE_DREG, NFT_REG32_00), data(NFTA_IMMEDIATE_DATA, Buffer.of(value))),
      write(7, 1),
    ];
  // The kernel adjusts the checksum only for whole 16-bit words, so the protocol byte is rewritten with the TTL.
  const withProtocol = masked(payload('network', 8, Type.short), 0xff, value << 8);
  return [
    ...load([withProtocol]),
    write(
      8,
      2,
      numeric(NFTA_PAYLOAD_CSUM_TYPE, NFT_PAYLOAD_CSUM_INET),
      numeric(NFTA_PAYLOAD_CSUM_OFFSET, IPV4_CHECKSUM_AT),
    ),
  ];
}

/** Sets both ports of a packet, and leaves its checksum as it is. */
export const overwritePorts = (source: number, destination: number): Rule => [
  expression(
    'immediate',
    numeric(NFTA_IMMEDIATE_DREG, NFT_REG32_00),
    data(NFTA_IMMEDIATE_DATA, bytesOf(Type.long, (source << 16) | destination)),
  ),
  expression(
    'payload',
    numeric(NFTA_PAYLOAD_SREG, NFT_REG32_00),
    numeric(NFTA_PAYLOAD_BASE, HEADERS.transport),
    numeric(NFTA_PAYLOAD_OFFSET, 0),
    numeric(NFTA_PAYLOAD_LEN, 4),
  ),
];

/** Sets the source port of a UDP datagram, and updates its checksum. */
export const setUdpSourcePort = (value: Field): Rule => [
  ...load([value]),
  expression(
    'payload',
    numeric(NFTA_PAYLOAD_SREG, NFT_REG32_00),
    numeric(NFTA_PAYLOAD_BASE, HEADERS.transport),
    numeric(NFTA_PAYLOAD_OFFSET, 0),
    numeric(NFTA_PAYLOAD_LEN, 2),
    numeric(NFTA_PAYLOAD_CSUM_FLAGS, NFT_PAYLOAD_L4CSUM_PSEUDOHDR),
  ),
];

/** Matches the packets that exceed `perSecond`, with a burst of the same size. */
export function isOverRate(perSecond: number): Rule {
  return [
    expression(
      'limit',
      u64Attribute(NFTA_LIMIT_RATE, perSecond),
      u64Attribute(NFTA_LIMIT_UNIT, 1),
      numeric(NFTA_LIMIT_BURST, perSecond),
      numeric(NFTA_LIMIT_TYPE, NFT_LIMIT_PKTS),
      numeric(NFTA_LIMIT_FLAGS, NFT_LIMIT_F_INV),
    ),
  ];
}

/** Counts the connection, and matches if more than `most` of the counted connections are open. */
export const isOverCount = (most: number): Rule => [
  expression('connlimit', numeric(NFTA_CONNLIMIT_COUNT, most), numeric(NFTA_CONNLIMIT_FLAGS, NFT_CONNLIMIT_F_INV)),
];

/** Drops the packet, and answers it with a TCP reset. */
export const resetTcp: Rule = [expression('reject', numeric(NFTA_REJECT_TYPE, NFT_REJECT_TCP_RST))];

/** Drops the packet, and answers it with the ICMP error "port unreachable". */
export const rejectPort = (family: Family): Rule => [
  expression(
    'reject',
    numeric(NFTA_REJECT_TYPE, NFT_REJECT_ICMP_UNREACH),
    attribute(NFTA_REJECT_ICMP_CODE, Buffer.of(family === 'IPv4' ? ICMP_PORT_UNREACH : ICMPV6_PORT_UNREACH)),
  ),
];

/** Clamps the MSS option of a SYN. The kernel never raises it. */
export const clampMss = (bytes: number): Rule => [
  expression(
    'immediate',
    numeric(NFTA_IMMEDIATE_DREG, NFT_REG32_00),
    data(NFTA_IMMEDIATE_DATA, bytesOf(Type.short, bytes)),
  ),
  expression(
    'exthdr',
    numeric(NFTA_EXTHDR_SREG, NFT_REG32_00),
    attribute(NFTA_EXTHDR_TYPE, Buffer.of(TCPOPT_MAXSEG)),
    numeric(NFTA_EXTHDR_OFFSET, 2),
    numeric(NFTA_EXTHDR_LEN, 2),
    numeric(NFTA_EXTHDR_OP, NFT_EXTHDR_OP_TCPOPT),
  ),
];

export const [packetMark, flowMark] = [meta(NFT_META_MARK, Type.mark), ct(NFT_CT_MARK, Type.word)];

export const setMark = (value: Field): Rule => [
  ...load([value]),
  expression('meta', numeric(NFTA_META_KEY, NFT_META_MARK), numeric(NFTA_META_SREG, NFT_REG32_00)),
];

/** Gives the bits of `mask` this value in the packet's mark, and leaves the others alone. */
export const markPacket = (mask: number, value: number): Rule => setMark(masked(packetMark, ~mask, value));

/** Like `markPacket`, but for the conntrack mark. */
export const markFlow = (mask: number, value: number): Rule => [
  ...load([masked(flowMark, ~mask, value)]),
  expression('ct', numeric(NFTA_CT_KEY, NFT_CT_MARK), numeric(NFTA_CT_SREG, NFT_REG32_00)),
];

/** Translates the source to an address, and to a port or an ICMP identifier of this range. */
export function snatTo(address: Address, ports: [first: number, last: number]): Rule {
  const registers = [NFT_REG32_00 + 4, NFT_REG32_00 + 8];
  return [
    ...load([constant(address)]),
    ...ports.map((port, end) =>
      expression(
        'immediate',
        numeric(NFTA_IMMEDIATE_DREG, registers[end]!),
        data(NFTA_IMMEDIATE_DATA, bytesOf(Type.port, port)),
      ),
    ),
    expression(
      'nat',
      numeric(NFTA_NAT_TYPE, NFT_NAT_SNAT),
      numeric(NFTA_NAT_FAMILY, NFPROTO[address.family]),
      numeric(NFTA_NAT_REG_ADDR_MIN, NFT_REG32_00),
      ...registers.map((register, end) => numeric(NFTA_NAT_REG_PROTO_MIN + end, register)),
    ),
  ];
}

export const notrack: Rule = [expression('notrack')];

export const masquerade: Rule = [expression('masq')];

/** Translates the destination to the address and the port that a map has for the fields. */
export const dnatBy = (family: Family, fields: Field[], map: string): Rule => [
  ...lookup(fields, map, numeric(NFTA_LOOKUP_DREG, NFT_REG32_00)),
  expression(
    'nat',
    numeric(NFTA_NAT_TYPE, NFT_NAT_DNAT),
    numeric(NFTA_NAT_FAMILY, NFPROTO[family]),
    numeric(NFTA_NAT_REG_ADDR_MIN, NFT_REG32_00),
    numeric(NFTA_NAT_REG_PROTO_MIN, NFT_REG32_00 + Type[family].bytes / 4),
  ),
];

/** Like `dnatBy`, but with a map of bare addresses, for packets that have no port. */
export const dnatAddressBy = (family: Family, fields: Field[], map: string): Rule => [
  ...lookup(fields, map, numeric(NFTA_LOOKUP_DREG, NFT_REG32_00)),
  expression(
    'nat',
    numeric(NFTA_NAT_TYPE, NFT_NAT_DNAT),
    numeric(NFTA_NAT_FAMILY, NFPROTO[family]),
    numeric(NFTA_NAT_REG_ADDR_MIN, NFT_REG32_00),
  ),
];

/** Like `dnatBy`, but with one map for the address and another for the port. */
export const dnatByPair = (family: Family, fields: Field[], addresses: string, ports: string): Rule => [
  ...load([valueIn(fields, addresses, Type[family]), valueIn(fields, ports, Type.port)]),
  expression(
    'nat',
    numeric(NFTA_NAT_TYPE, NFT_NAT_DNAT),
    numeric(NFTA_NAT_FAMILY, NFPROTO[family]),
    numeric(NFTA_NAT_REG_ADDR_MIN, NFT_REG32_00),
    numeric(NFTA_NAT_REG_PROTO_MIN, NFT_REG32_00 + Type[family].bytes / 4),
  ),
];

/** Sends a copy of the packet to a next hop, by the routing tables. */
export const dupTo = (address: Address): Rule => [
  ...load([constant(address)]),
  expression('dup', numeric(NFTA_DUP_SREG_ADDR, NFT_REG32_00)),
];

/** Sends the packet itself to a neighbour on a link, with its hop limit one lower. Only a `netdev` table can. */
export const fwdTo = (address: Address, link: number): Rule => [
  ...load([literal(Type.link, link), constant(address)]),
  expression(
    'fwd',
    numeric(NFTA_FWD_SREG_DEV, NFT_REG32_00),
    numeric(NFTA_FWD_SREG_ADDR, NFT_REG32_00 + 1),
    numeric(NFTA_FWD_NFPROTO, NFPROTO[address.family]),
  ),
];

const DYNSET_OPERATIONS = { add: NFT_DYNSET_OP_ADD, update: NFT_DYNSET_OP_UPDATE, delete: NFT_DYNSET_OP_DELETE };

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
  const valueAt = NFT_REG32_00 + aligned(lengthOf(key.map(({ type }) => type))) / 4;
  const attributes = [
    attribute(NFTA_DYNSET_SET_NAME, set),
    numeric(NFTA_DYNSET_OP, DYNSET_OPERATIONS[how]),
    numeric(NFTA_DYNSET_SREG_KEY, NFT_REG32_00),
  ];
  if (value) attributes.push(numeric(NFTA_DYNSET_SREG_DATA, valueAt));
  if (seconds) attributes.push(u64Attribute(NFTA_DYNSET_TIMEOUT, seconds * 1000));
  return [...load(value ? [...key, value] : key), expression('dynset', ...attributes)];
}

/** Like `remember`, but each element has its own copy of a stateful test. The rule goes on only if that matches. */
export function meter(how: 'add' | 'update', set: string, key: Field[], [test]: Rule): Rule {
  const rule = remember(how, set, key);
  rule
    .at(-1)!
    .attributes.push(
      nested(NFTA_DYNSET_EXPR, attribute(NFTA_EXPR_NAME, test!.name), nested(NFTA_EXPR_DATA, ...test!.attributes)),
    );
  return rule;
}

/** Counts the packet and its bytes in a dynamic set's element for `key`, and adds the element if it is missing. */
export const tally = (set: string, key: Field[]): Rule => meter('add', set, key, [expression('counter')]);

export const forget = (set: string, key: Field[]): Rule => remember('delete', set, key);

const RTN_LOCAL = 2;
/** struct xt_addrtype_info_v1: the types of the source and of the destination, and flags. */
const ADDRTYPE_LOCAL = Buffer.of(0, 0, 1 << RTN_LOCAL, 0, 0, 0, 0, 0);

/**
 * Matches if the destination is an address of this node. Without `fib` it uses the `addrtype` match of iptables, which
 * kube-proxy needs too.
 */
export const isForThisNode: Rule = compare(
  field(Type.word, 'fib', numeric(NFTA_FIB_RESULT, NFT_FIB_RESULT_ADDRTYPE), numeric(NFTA_FIB_FLAGS, NFTA_FIB_F_DADDR)),
  '==',
  RTN_LOCAL,
).map((each) => ({
  ...each,
  withoutFib:
    each.name === 'fib'
      ? [
          expression(
            'match',
            attribute(NFTA_MATCH_NAME, 'addrtype'),
            numeric(NFTA_MATCH_REV, 1),
            attribute(NFTA_MATCH_INFO, ADDRTYPE_LOCAL),
          ),
        ]
      : [],
}));

export const forKernel = (rule: Rule, lacksFib = false): Rule =>
  lacksFib ? rule.flatMap((each) => each.withoutFib ?? each) : rule;
