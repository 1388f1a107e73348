/** Reads and deletes the kernel's flows. */
import type { Address, Family } from '../../api/values/address.ts';
import { attribute, attributesOf, type Message, nested, NFPROTO, words } from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';
import { type Bytes, PROTOCOLS, Type } from './nftables/sets.ts';

const [LIST, DELETE] = [0x101, 0x102];
const CTA = { original: 1, reply: 2, id: 12, zone: 18, filter: 25 };
const TUPLE = { addresses: 1, ports: 2 };
const ADDRESS = { IPv4: { source: 1, destination: 2 }, IPv6: { source: 3, destination: 4 } };
const PORT = { protocol: 1, source: 2, destination: 3 };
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

/**
 * Deletes the flows that `isStale` picks, given where each was sent and where it leads. The table is read once, and
 * each flow is then deleted by its own key, so the cost is the table's size plus what is deleted.
 */
export async function deleteFlows(
  socket: NetlinkSocket,
  kind: FlowKind,
  isStale: (sentTo: string, leadsTo: () => string | undefined) => boolean,
): Promise<void> {
  const head = Buffer.of(NFPROTO[kind.family], 0, 0, 0);
  const filter = [
    nested(CTA.original, nested(TUPLE.ports, attribute(PORT.protocol, Buffer.of(PROTOCOLS[kind.protocol])))),
    nested(CTA.filter, attribute(1, words(FILTER_BY_PROTOCOL)), attribute(2, words(0))),
  ];
  const deletions = await socket.dump(
    { type: LIST, body: Buffer.concat([head, ...filter]) },
    (body): Message | undefined => {
      const flow = attributesOf(body.subarray(4));
      const sentTo = endpointOf(flow[CTA.original], kind, 'destination');
      if (!sentTo || !isStale(sentTo, () => endpointOf(flow[CTA.reply], kind, 'source'))) return undefined;
      // With the id, a newer flow between the same ports is left alone.
      const identity = [CTA.zone, CTA.id].flatMap((type) => (flow[type] ? attribute(type, flow[type]) : []));
      return { type: DELETE, body: Buffer.concat([head, nested(CTA.original, flow[CTA.original]!), ...identity]) };
    },
  );
  for (let start = 0; start < deletions.length; start += BATCH) {
    for (const refusal of (await socket.send(deletions.slice(start, start + BATCH))).values())
      if (refusal.code !== 'ENOENT') throw refusal;
  }
}
