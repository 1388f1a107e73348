/** Reads and deletes the kernel's flows. */
import type { Address, Family } from '../../api/values/address.ts';
import { addressFrom } from './addresses.ts';
import { attribute, attributesOf, type Message, nested, NFPROTO, words } from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';
import { type Bytes, PROTOCOLS, Type } from './nftables/sets.ts';

const [LIST, DELETE, STATISTICS] = [0x101, 0x102, 0x104];
const INSERT_FAILED = 9;
const CTA = { original: 1, reply: 2, status: 3, protocolInfo: 4, timeout: 7, id: 12, zone: 18, filter: 25 };
const TUPLE = { addresses: 1, ports: 2 };
const ADDRESS = { IPv4: { source: 1, destination: 2 }, IPv6: { source: 3, destination: 4 } };
/** A ping has an identifier, by its family, in place of both ports. */
const PORT = { protocol: 1, source: 2, destination: 3, IPv4: 4, IPv6: 7 };
const [IPS_DST_NAT, CTA_PROTOINFO_TCP, CTA_PROTOINFO_TCP_STATE, TCP_CONNTRACK_LAST_ACK] = [0x20, 1, 1, 6];
const IPS_SEEN_REPLY = 0x2;
const FILTER_BY_PROTOCOL = 1 << 3;
/** With its refusals, this many fit a socket's buffers. */
const BATCH = 1000;

export interface FlowKind {
  family: Family;
  protocol: 'TCP' | 'UDP';
}

/** An address and a port, as `deleteFlows` gives them. */
export const endpointKey = (address: Address, port: number): Bytes =>
  Type[address.family].encode(address) + Type.port.encode(port);

function endpointOf(
  tuple: Buffer | undefined,
  { family, protocol }: FlowKind,
  end: 'source' | 'destination',
): string | undefined {
  const parts = attributesOf(tuple);
  const ports = attributesOf(parts[TUPLE.ports]);
  if (ports[PORT.protocol]?.[0] !== PROTOCOLS[protocol]) return undefined;
  const address = attributesOf(parts[TUPLE.addresses])[ADDRESS[family][end]];
  return address && address.toString('latin1') + ports[PORT[end]]?.toString('latin1');
}

const headOf = (family: Family): Buffer => Buffer.of(NFPROTO[family], 0, 0, 0);

/** With the id, a newer flow between the same ports is left alone. */
function deletionOf(family: Family, flow: ReturnType<typeof attributesOf>): Message {
  const identity = [CTA.zone, CTA.id].flatMap((type) => (flow[type] ? attribute(type, flow[type]) : []));
  return {
    type: DELETE,
    body: Buffer.concat([headOf(family), nested(CTA.original, flow[CTA.original]!), ...identity]),
  };
}

/**
 * Deletes the flows that `isStale` picks, given where each was sent and where it leads. The table is read once, and
 * each flow is then deleted by its own key, so the cost is the table's size plus what is deleted.
 */
export async function deleteFlows(
  socket: NetlinkSocket,
  kind: FlowKind,
  isStale: (sentTo: string, leadsTo: () => string | undefined, flow: () => TrackedFlow) => boolean,
): Promise<void> {
  const filter = [
    nested(CTA.original, nested(TUPLE.ports, attribute(PORT.protocol, Buffer.of(PROTOCOLS[kind.protocol])))),
    nested(CTA.filter, attribute(1, words(FILTER_BY_PROTOCOL)), attribute(2, words(0))),
  ];
  const deletions = await socket.dump(
    { type: LIST, body: Buffer.concat([headOf(kind.family), ...filter]) },
    (body): Message | undefined => {
      const flow = attributesOf(body.subarray(4));
      const sentTo = endpointOf(flow[CTA.original], kind, 'destination');
      const leadsTo = (): string | undefined => endpointOf(flow[CTA.reply], kind, 'source');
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
  /** For `sendDeletions`. */
  deletion: () => Message;
}

function tupleOf(tuple: Buffer | undefined, family: Family): Tuple {
  const parts = attributesOf(tuple);
  const [addresses, ports] = [attributesOf(parts[TUPLE.addresses]), attributesOf(parts[TUPLE.ports])];
  const addressAt = (end: 'source' | 'destination'): Address => addressFrom(addresses[ADDRESS[family][end]]!);
  const portAt = (end: 'source' | 'destination'): number =>
    (ports[PORT[end]] ?? ports[PORT[family]])?.readUInt16BE() ?? 0;
  return {
    protocol: ports[PORT.protocol]![0]!,
    source: addressAt('source'),
    destination: addressAt('destination'),
    sourcePort: portAt('source'),
    port: portAt('destination'),
  };
}

/** What `read` makes of each flow that one of these addresses has begun, or whose source was translated to one. It costs little for any other flow. */
export function readFlowsFrom<T>(
  socket: NetlinkSocket,
  family: Family,
  sources: Address[],
  read: (flow: Flow) => T | undefined,
): Promise<T[]> {
  const wanted = new Set(sources.map(Type[family].encode));
  return socket.dump({ type: LIST, body: headOf(family) }, (body) => {
    const flow = attributesOf(body.subarray(4));
    const isWanted = (tuple: Buffer | undefined, end: 'source' | 'destination'): boolean =>
      wanted.has(attributesOf(attributesOf(tuple)[TUPLE.addresses])[ADDRESS[family][end]]?.toString('latin1') ?? '');
    if (!isWanted(flow[CTA.original], 'source') && !isWanted(flow[CTA.reply], 'destination')) return undefined;
    const [original, reply] = [tupleOf(flow[CTA.original], family), tupleOf(flow[CTA.reply], family)];
    return read({ original, reply, deletion: () => deletionOf(family, flow) });
  });
}

/** A flow as its first packet had it. */
export interface TrackedFlow {
  source: Buffer;
  destination: Buffer;
  protocol: number;
  sourcePort: number;
  port: number;
  secondsLeft: number;
  isAnswered: boolean;
  /** Both ends have ended the TCP connection, or one has reset it. */
  isClosed: boolean;
}

function trackedFlowOf(flow: ReturnType<typeof attributesOf>, family: Family): TrackedFlow {
  const parts = attributesOf(flow[CTA.original]);
  const [addresses, ports] = [attributesOf(parts[TUPLE.addresses]), attributesOf(parts[TUPLE.ports])];
  const tcpState = attributesOf(attributesOf(flow[CTA.protocolInfo])[CTA_PROTOINFO_TCP])[CTA_PROTOINFO_TCP_STATE]?.[0];
  return {
    source: addresses[ADDRESS[family].source]!,
    destination: addresses[ADDRESS[family].destination]!,
    protocol: ports[PORT.protocol]![0]!,
    sourcePort: ports[PORT.source]?.readUInt16BE() ?? 0,
    port: ports[PORT.destination]?.readUInt16BE() ?? 0,
    secondsLeft: flow[CTA.timeout]?.readUInt32BE() ?? 0,
    isAnswered: !!((flow[CTA.status]?.readUInt32BE() ?? 0) & IPS_SEEN_REPLY),
    isClosed: (tcpState ?? 0) >= TCP_CONNTRACK_LAST_ACK,
  };
}

/** What `read` makes of each flow whose destination this node has translated. */
export function readTranslatedFlows<T>(
  socket: NetlinkSocket,
  family: Family,
  read: (flow: TrackedFlow) => T | undefined,
): Promise<T[]> {
  return socket.dump({ type: LIST, body: headOf(family) }, (body) => {
    const flow = attributesOf(body.subarray(4));
    return (flow[CTA.status]?.readUInt32BE() ?? 0) & IPS_DST_NAT ? read(trackedFlowOf(flow, family)) : undefined;
  });
}

/** How many packets the kernel has dropped as their new flow was the same as another, which a lack of ports causes. */
export async function readFailedInserts(socket: NetlinkSocket): Promise<number> {
  const byCpu = await socket.dump({ type: STATISTICS, body: Buffer.alloc(4) }, (body) =>
    attributesOf(body.subarray(4))[INSERT_FAILED]?.readUInt32BE(),
  );
  return byCpu.reduce((sum, count) => sum + count, 0);
}

export async function sendDeletions(socket: NetlinkSocket, deletions: Message[]): Promise<void> {
  for (let start = 0; start < deletions.length; start += BATCH) {
    for (const refusal of (await socket.send(deletions.slice(start, start + BATCH))).values())
      if (refusal.code !== 'ENOENT') throw refusal;
  }
}
