/** Shows the packets between one client and one VIP as they pass the node's interfaces, ahead of all rules. */
import { macsOf } from '../../api/agent-report.ts';
import type { Inspections, SeenPacket } from '../../api/traffic.ts';
import { type Address, parseAddress } from '../../api/values/address.ts';
import { sleep } from '../../lib/waiting.ts';
import { TCP } from '../dataplane/firewall/fields.ts';
import { bytesOf } from '../linux/addresses.ts';
import { macText } from '../linux/neighbours.ts';
import { portProtocolOf, PROTOCOLS } from '../linux/nftables/sets.ts';
import { type FrameTest, hasEtherType, openPacketSocket } from '../linux/packet-socket.ts';
import { BPF } from '../linux/socket.ts';
import type { Inspector } from './inspector.ts';
import { outcomeOf } from './trace.ts';

const ETHERNET_HEADER = 14;
/** The capture length: the Ethernet header, the longest IP header, and the TCP header up to its flags. */
const FRAME_BYTES = ETHERNET_HEADER + 60 + 14;
/** Every `ms`, at most `frames` are read from each link and `shown` are reported. A busier client is sampled. */
const SAMPLING = { ms: 100, frames: 1000, shown: 100 };
const MOST_REMEMBERED = 10_000;
const IP_AT = {
  IPv4: { source: 26, destination: 30, protocol: 23 },
  IPv6: { source: 22, destination: 38, protocol: 20 },
};

function hasAddress(at: number, address: Address): FrameTest[] {
  const bytes = bytesOf(address);
  return Array.from({ length: bytes.length / 4 }, (_, word) => [
    BPF.loadWord,
    at + 4 * word,
    bytes.readInt32BE(4 * word),
  ]);
}

function framesFrom(source: Address, destination: Address): FrameTest[] {
  const at = IP_AT[source.family];
  return [
    hasEtherType(source.family),
    ...hasAddress(at.source, source),
    ...hasAddress(at.destination, destination),
    [BPF.loadByte, at.protocol, PROTOCOLS.TCP, PROTOCOLS.UDP, PROTOCOLS.SCTP],
  ];
}

function kindOf(flags: number): SeenPacket['kind'] {
  if (flags & TCP.rst) return 'RST';
  if (flags & TCP.syn) return flags & TCP.ack ? 'SYN-ACK' : 'SYN';
  return flags & TCP.fin ? 'FIN' : 'segment';
}

function read(
  frame: Buffer,
  link: Inspector['rules']['links'][number],
  client: Address,
  vip: Address,
): SeenPacket | undefined {
  const [at, isIPv4] = [IP_AT[client.family], client.family === 'IPv4'];
  const transport = ETHERNET_HEADER + (isIPv4 ? 4 * (frame[ETHERNET_HEADER]! & 0xf) : 40);
  const isLaterFragment = isIPv4 && frame.readUInt16BE(ETHERNET_HEADER + 6) & 0x1fff;
  if (isLaterFragment || frame.length < transport + 4) return undefined;
  const protocol = portProtocolOf(frame[at.protocol]);
  const isReply = frame.subarray(at.source, at.destination).equals(bytesOf(vip));
  const ports = [frame.readUInt16BE(transport), frame.readUInt16BE(transport + 2)];
  const [clientPort, port = 0] = isReply ? ports.reverse() : ports;
  const [toMac, fromMac] = [macText(frame, 0, 6), macText(frame, 6, 12)];
  const isSent = macsOf(link).includes(fromMac);
  return {
    at: Date.now(),
    link: link.name,
    direction: isSent ? 'out' : 'in',
    mac: isSent ? toMac : fromMac,
    isReply,
    kind: protocol === 'TCP' ? kindOf(frame[transport + 13] ?? 0) : 'datagram',
    flow: { vip: vip.text, protocol, port, client: client.text, clientPort },
  };
}

/**
 * Yields the captured packets in batches. Every SYN, FIN and RST is shown. A plain segment or datagram is shown only if
 * it is the flow's first packet seen in that direction on that link.
 */
export async function* capture(
  inspector: Inspector,
  question: Inspections['packets']['question'],
  signal: AbortSignal,
): AsyncGenerator<SeenPacket[]> {
  const [client, vip] = [parseAddress(question.client)!, parseAddress(question.vip)!];
  const kinds = [framesFrom(client, vip), framesFrom(vip, client)];
  const [links, known] = [inspector.rules.links.filter(({ name }) => name), new Set<string>()];
  const sockets: ReturnType<typeof openPacketSocket>[] = [];
  const isNews = ({ link, direction, isReply, kind, flow }: SeenPacket): boolean => {
    if (known.size === MOST_REMEMBERED) known.clear();
    const isFirst = known.size < known.add(`${link} ${direction} ${isReply} ${JSON.stringify(flow)}`).size;
    return isFirst || (kind !== 'segment' && kind !== 'datagram');
  };
  try {
    for (const { index } of links) sockets.push(openPacketSocket(index, kinds, FRAME_BYTES, 'both ways'));
    for (yield []; !signal.aborted; await sleep(SAMPLING.ms, signal)) {
      const seen: SeenPacket[] = [];
      sockets.forEach((socket, index) => {
        for (let count = 0, frame; count < SAMPLING.frames && (frame = socket.receive()); count++) {
          const packet = read(frame, links[index]!, client, vip);
          if (!packet || seen.length === SAMPLING.shown || !isNews(packet)) continue;
          const isFirst = !packet.isReply && packet.direction === 'in' && ['SYN', 'datagram'].includes(packet.kind);
          seen.push(isFirst ? { ...packet, outcome: outcomeOf(inspector, packet.flow) } : packet);
        }
      });
      if (seen.length > 0) yield seen;
    }
  } finally {
    for (const socket of sockets) socket.close();
  }
}
