/** Sends and receives DHCP messages on one link, by a packet socket, as the node's own DHCP client may have port 68. */
import type { Address } from '../../api/values/address.ts';
import { sleep } from '../../lib/waiting.ts';
import { FrameSockets } from '../linux/frame-sockets.ts';
import type { HostLink } from '../linux/inventory.ts';
import { PROTOCOLS } from '../linux/nftables/sets.ts';
import { type FrameTest, hasEtherType, openPacketSocket } from '../linux/packet-socket.ts';
import { BPF, type RawSocket } from '../linux/socket.ts';
import { PORTS, type DhcpRequest, questionFrame, readReply, type DhcpReply } from './frames.ts';

const LONGEST_FRAME = 1514;
const FOR_CLIENTS: FrameTest[] = [
  hasEtherType('IPv4'),
  [BPF.loadByte, 23, PROTOCOLS.UDP],
  [BPF.loadShort, 36, PORTS.client],
];
const POLL_MS = 25;
/** A flood must not keep the agent from its other work. */
const MOST_FRAMES_AT_ONCE = 200;
/** The first retransmission delay of RFC 2131. A server that first pings the address takes three seconds. */
const RESEND_MS = 4000;
const PROBES = { count: 3, everyMs: 200 };

const open = ({ index }: HostLink): RawSocket => openPacketSocket(index, [FOR_CLIENTS], LONGEST_FRAME);

/** Sends a message that gets no reply: a DHCPDECLINE or a DHCPRELEASE. */
export function tell(link: HostLink, question: DhcpRequest): void {
  const socket = open(link);
  socket.send(questionFrame(question, link.mac));
  socket.close();
}

/** Sends a message, and retransmits it until a reply is `wanted` or the time is up. */
export async function ask(
  link: HostLink,
  question: DhcpRequest,
  wanted: (reply: DhcpReply) => boolean,
  waitMs: number,
): Promise<DhcpReply | undefined> {
  const [socket, started] = [open(link), performance.now()];
  try {
    for (let elapsed = 0, sendAt = 0; elapsed < waitMs; elapsed = performance.now() - started) {
      if (elapsed >= sendAt) {
        socket.send(questionFrame({ ...question, seconds: Math.floor(elapsed / 1000) }, link.mac));
        sendAt = 2 * elapsed + RESEND_MS + (Math.random() - 0.5) * 1000;
      }
      await sleep(POLL_MS);
      for (let count = 0, frame; count < MOST_FRAMES_AT_ONCE && (frame = socket.receive()); count++) {
        const reply = readReply(frame);
        if (reply?.id === question.id && reply.mac === question.client.mac && wanted(reply)) return reply;
      }
    }
    return undefined;
  } finally {
    socket.close();
  }
}

/** Sends ARP probes for an address, and returns the MAC of any other machine that answers. */
export async function findUser(link: HostLink, address: Address): Promise<string | undefined> {
  const sockets = new FrameSockets();
  let user: string | undefined;
  sockets.configure([link], [link.mac], [address]);
  for (let count = 0; count < PROBES.count && !user; count++) {
    sockets.send({ do: 'probe', link: link.index, address });
    await sleep(PROBES.everyMs);
    sockets.drain((frame) => frame.address && (user = frame.mac));
  }
  sockets.close();
  return user;
}
