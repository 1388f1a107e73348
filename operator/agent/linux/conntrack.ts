/** Reads and deletes conntrack entries, by ctnetlink. */
import type { Address, Family } from '../../api/values/address.ts';
import { addressFrom } from './addresses.ts';
import { attribute, attributesOf, type Message, nested, NFPROTO, words } from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';
import { type Bytes, PROTOCOLS, Type } from './nftables/sets.ts';

const NFNL_SUBSYS_CTNETLINK = 1;
const [IPCTNL_MSG_CT_GET, IPCTNL_MSG_CT_DELETE, IPCTNL_MSG_CT_GET_STATS_CPU] = [1, 2, 4];
const CTA_STATS_INSERT_FAILED = 9;
const [CTA_TUPLE_ORIG, CTA_TUPLE_REPLY, CTA_STATUS, CTA_PROTOINFO] = [1, 2, 3, 4];
const [CTA_TIMEOUT, CTA_ID, CTA_ZONE, CTA_FILTER] = [7, 12, 18, 25];
const [CTA_TUPLE_IP, CTA_TUPLE_PROTO] = [1, 2];
const [CTA_IP_V4_SRC, CTA_IP_V4_DST, CTA_IP_V6_SRC, CTA_IP_V6_DST] = [1, 2, 3, 4];
const [CTA_PROTO_NUM, CTA_PROTO_SRC_PORT, CTA_PROTO_DST_PORT] = [1, 2, 3];
const [CTA_PROTO_ICMP_ID, CTA_PROTO_ICMPV6_ID] = [4, 7];
const [IPS_DST_NAT, CTA_PROTOINFO_TCP, CTA_PROTOINFO_TCP_STATE, TCP_CONNTRACK_LAST_ACK] = [0x20, 1, 1, 6];
const IPS_SEEN_REPLY = 0x2;
const [CTA_FILTER_ORIG_FLAGS, CTA_FILTER_REPLY_FLAGS] = [1, 2];
const CTA_FILTER_FLAG_CTA_PROTO_NUM = 1 << 3;

const ADDRESS = {
  IPv4: { source: CTA_IP_V4_SRC, destination: CTA_IP_V4_DST },
  IPv6: { source: CTA_IP_V6_SRC, destination: CTA_IP_V6_DST },
};
/** An ICMP echo has an identifier in place of both ports. */
const PORT = {
  source: CTA_PROTO_SRC_PORT,
  destination: CTA_PROTO_DST_PORT,
  IPv4: CTA_PROTO_ICMP_ID,
  IPv6: CTA_PROTO_ICMPV6_ID,
};
/** This many deletions, and their error replies, fit a socket's buffers. */
const BATCH = 1000;

export interface FlowKind {
  family: Family;
  protocol: 'TCP' | 'UDP';
}

/** Encodes an address and a port in the form that `deleteFlows` passes to `isStale`. */
export const endpointKey = (address: Address, port: number): Bytes =>
  Type[address.family].encode(address) + Type.port.encode(port);

function endpointOf(
  tuple: Buffer | undefined,
  { family, protocol }: FlowKind,
  end: 'source' | 'destination',
): string | undefined {
  const parts = attributesOf(tuple);
  const ports = attributesOf(parts[CTA_TUPLE_PROTO]);
  if (ports[CTA_PROTO_NUM]?.[0] !== PROTOCOLS[protocol]) return undefined;
  const address = attributesOf(parts[CTA_TUPLE_IP])[ADDRESS[family][end]];
  return address && address.toString('latin1') + ports[PORT[end]]?.toString('latin1');
}

const messageType = (type: number): number => (NFNL_SUBSYS_CTNETLINK << 8) | type;
const nfgenmsgOf = (family: Family): Buffer => Buffer.of(NFPROTO[family], 0, 0, 0);

/** The message that deletes a flow. It includes CTA_ID, so a newer flow with the same tuple is left alone. */
function deletionOf(family: Family, flow: ReturnType<typeof attributesOf>): Message {
  const identity = [CTA_ZONE, CTA_ID].flatMap((type) => (flow[type] ? attribute(type, flow[type]) : []));
  return {
    type: messageType(IPCTNL_MSG_CT_DELETE),
    body: Buffer.concat([nfgenmsgOf(family), nested(CTA_TUPLE_ORIG, flow[CTA_TUPLE_ORIG]!), ...identity]),
  };
}

/**
 * Deletes the flows that `isStale` picks, given each flow's destination before and after DNAT. The table is dumped
 * once, and each flow is then deleted by its own key, so the cost is the table's size plus what is deleted.
 */
export async function deleteFlows(
  socket: NetlinkSocket,
  kind: FlowKind,
  isStale: (sentTo: string, leadsTo: () => string | undefined, flow: () => TrackedFlow) => boolean,
): Promise<void> {
  const filter = [
    nested(CTA_TUPLE_ORIG, nested(CTA_TUPLE_PROTO, attribute(CTA_PROTO_NUM, Buffer.of(PROTOCOLS[kind.protocol])))),
    nested(
      CTA_FILTER,
      attribute(CTA_FILTER_ORIG_FLAGS, words(CTA_FILTER_FLAG_CTA_PROTO_NUM)),
      attribute(CTA_FILTER_REPLY_FLAGS, words(0)),
    ),
  ];
  const deletions = await socket.dump(
    { type: messageType(IPCTNL_MSG_CT_GET), body: Buffer.concat([nfgenmsgOf(kind.family), ...filter]) },
    (body): Message | undefined => {
      const flow = attributesOf(body.subarray(4));
      const sentTo = endpointOf(flow[CTA_TUPLE_ORIG], kind, 'destination');
      const leadsTo = (): string | undefined => endpointOf(flow[CTA_TUPLE_REPLY], kind, 'source');
      if (!sentTo || !isStale(sentTo, leadsTo, () => trackedFlowOf(flow, kind.family))) return undefined;
      return deletionOf(kind.family, flow);
    },
  );
  await sendDeletions(socket, deletions);
}

/** One direction of a flow. */
export interface Tuple {
  protocol: number;
  source: Address;
  destination: Address;
  sourcePort: number;
  port: number;
}

export interface Flow {
  original: Tuple;
  reply: Tuple;
  /** Builds the message that deletes this flow, for `sendDeletions`. */
  deletion: () => Message;
}

function tupleOf(tuple: Buffer | undefined, family: Family): Tuple {
  const parts = attributesOf(tuple);
  const [addresses, ports] = [attributesOf(parts[CTA_TUPLE_IP]), attributesOf(parts[CTA_TUPLE_PROTO])];
  const addressAt = (end: 'source' | 'destination'): Address => addressFrom(addresses[ADDRESS[family][end]]!);
  const portAt = (end: 'source' | 'destination'): number =>
    (ports[PORT[end]] ?? ports[PORT[family]])?.readUInt16BE() ?? 0;
  return {
    protocol: ports[CTA_PROTO_NUM]![0]!,
    source: addressAt('source'),
    destination: addressAt('destination'),
    sourcePort: portAt('source'),
    port: portAt('destination'),
  };
}

/** Maps `read` over the flows whose source, before or after SNAT, is in `sources`. Other flows cost little. */
export function readFlowsFrom<T>(
  socket: NetlinkSocket,
  family: Family,
  sources: Address[],
  read: (flow: Flow) => T | undefined,
): Promise<T[]> {
  const wanted = new Set(sources.map(Type[family].encode));
  return socket.dump({ type: messageType(IPCTNL_MSG_CT_GET), body: nfgenmsgOf(family) }, (body) => {
    const flow = attributesOf(body.subarray(4));
    const isWanted = (tuple: Buffer | undefined, end: 'source' | 'destination'): boolean =>
      wanted.has(attributesOf(attributesOf(tuple)[CTA_TUPLE_IP])[ADDRESS[family][end]]?.toString('latin1') ?? '');
    if (!isWanted(flow[CTA_TUPLE_ORIG], 'source') && !isWanted(flow[CTA_TUPLE_REPLY], 'destination')) return undefined;
    const [original, reply] = [tupleOf(flow[CTA_TUPLE_ORIG], family), tupleOf(flow[CTA_TUPLE_REPLY], family)];
    return read({ original, reply, deletion: () => deletionOf(family, flow) });
  });
}

/** A conntrack entry, with the tuple of its original direction. */
export interface TrackedFlow {
  source: Buffer;
  destination: Buffer;
  protocol: number;
  sourcePort: number;
  port: number;
  secondsLeft: number;
  isAnswered: boolean;
  /** Both ends have sent a FIN, or one has sent an RST. */
  isClosed: boolean;
}

function trackedFlowOf(flow: ReturnType<typeof attributesOf>, family: Family): TrackedFlow {
  const parts = attributesOf(flow[CTA_TUPLE_ORIG]);
  const [addresses, ports] = [attributesOf(parts[CTA_TUPLE_IP]), attributesOf(parts[CTA_TUPLE_PROTO])];
  const tcpState = attributesOf(attributesOf(flow[CTA_PROTOINFO])[CTA_PROTOINFO_TCP])[CTA_PROTOINFO_TCP_STATE]?.[0];
  return {
    source: addresses[ADDRESS[family].source]!,
    destination: addresses[ADDRESS[family].destination]!,
    protocol: ports[CTA_PROTO_NUM]![0]!,
    sourcePort: ports[PORT.source]?.readUInt16BE() ?? 0,
    port: ports[PORT.destination]?.readUInt16BE() ?? 0,
    secondsLeft: flow[CTA_TIMEOUT]?.readUInt32BE() ?? 0,
    isAnswered: !!((flow[CTA_STATUS]?.readUInt32BE() ?? 0) & IPS_SEEN_REPLY),
    isClosed: (tcpState ?? 0) >= TCP_CONNTRACK_LAST_ACK,
  };
}

/** Maps `read` over the flows that this node has DNATed. */
export function readTranslatedFlows<T>(
  socket: NetlinkSocket,
  family: Family,
  read: (flow: TrackedFlow) => T | undefined,
): Promise<T[]> {
  return socket.dump({ type: messageType(IPCTNL_MSG_CT_GET), body: nfgenmsgOf(family) }, (body) => {
    const flow = attributesOf(body.subarray(4));
    return (flow[CTA_STATUS]?.readUInt32BE() ?? 0) & IPS_DST_NAT ? read(trackedFlowOf(flow, family)) : undefined;
  });
}

/**
 * Conntrack's `insert_failed`: packets dropped as their new flow clashed with another, as when NAT runs out of ports.
 */
export async function readFailedInserts(socket: NetlinkSocket): Promise<number> {
  const byCpu = await socket.dump({ type: messageType(IPCTNL_MSG_CT_GET_STATS_CPU), body: Buffer.alloc(4) }, (body) =>
    attributesOf(body.subarray(4))[CTA_STATS_INSERT_FAILED]?.readUInt32BE(),
  );
  return byCpu.reduce((sum, count) => sum + count, 0);
}

export async function sendDeletions(socket: NetlinkSocket, deletions: Message[]): Promise<void> {
  for (let start = 0; start < deletions.length; start += BATCH) {
    for (const refusal of (await socket.send(deletions.slice(start, start + BATCH))).values())
      if (refusal.code !== 'ENOENT') throw refusal;
  }
}
