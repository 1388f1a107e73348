/** Builds and parses heartbeats, pings, `PathProver`'s test frames and their answers. See docs/failover-protocol.md. */
import { type Address, FAMILIES, toHex } from '../../api/values/address.ts';
import type { WatcherFinding } from '../../core/l2/types.ts';
import { checksum } from './checksum.ts';
import { sourceMacOf } from './neighbours.ts';
import { PROTOCOLS } from './nftables/sets.ts';
import { ETHER_TYPE, type FrameTest, hasEtherType } from './packet-socket.ts';
import { BPF } from './socket.ts';

/** A heartbeat goes to the port of the discard service. */
export const DISCARD_PORT = 9;
/** A router lowers the hop limit, so only a packet from the same segment can arrive with 255. */
export const HEARTBEAT_HOP_LIMIT = 255;

/** A heartbeat's source port. A node may run a static and a cluster agent, and neither may answer for the other. */
export const heartbeatPortOf = ({ isStatic }: { isStatic?: boolean }): number => (isStatic ? 9643 : 9642);

/** A heartbeat's TCP window field carries a finding, as its index in this list. */
const FINDINGS = [undefined, 'silent', 'back'] as const;
const [SYN, RST] = [0x02, 0x04];
/** DSCP class selector 6, for network control, so that a switch with a full queue drops heartbeats last. */
const CS6 = 0xc0;

/** Each family's field offsets in a frame with no IP options, and its ICMP protocol and echo types. */
const LAYOUT = {
  IPv4: { protocol: 23, source: 26, destination: 30, transport: 34, icmp: PROTOCOLS.ICMP, echo: 8, echoReply: 0 },
  IPv6: { protocol: 20, source: 22, destination: 38, transport: 54, icmp: PROTOCOLS.ICMPv6, echo: 128, echoReply: 129 },
} as const;

export interface Envelope {
  fromMac: string;
  toMac: string;
  source: Address;
  destination: Address;
}

/**
 * Socket filters for the heartbeats from `port`, the resets that answer them, and echo replies with that identifier.
 */
export const heartbeatKinds = (port: number): FrameTest[][] =>
  FAMILIES.flatMap((family): FrameTest[][] => {
    const { protocol, transport, icmp, echoReply } = LAYOUT[family];
    const ports = [(port << 16) | DISCARD_PORT, (DISCARD_PORT << 16) | port];
    return [
      [hasEtherType(family), [BPF.loadWord, transport, ...ports], [BPF.loadByte, protocol, PROTOCOLS.TCP]],
      [
        hasEtherType(family),
        [BPF.loadByte, protocol, icmp],
        [BPF.loadByte, transport, echoReply],
        [BPF.loadShort, transport + 4, port],
      ],
    ];
  });

const familyOf = (frame: Buffer): Address['family'] => (frame.readUInt16BE(12) === ETHER_TYPE.IPv4 ? 'IPv4' : 'IPv6');

const NO_BYTES = Buffer.alloc(0);
const hex = (value: number, bytes: number): string => value.toString(16).padStart(2 * bytes, '0');

/** Builds an IP frame. `payload` is in hex, with zeros at `checksumAt`, where its checksum goes. */
function ipFrame(envelope: Envelope, protocol: number, payload: string, checksumAt: number): Buffer {
  const { fromMac, toMac, source, destination } = envelope;
  const [{ family }, length] = [destination, payload.length / 2];
  const header =
    family === 'IPv4'
      ? `45${hex(CS6, 1)}${hex(20 + length, 2)}00004000${hex(HEARTBEAT_HOP_LIMIT, 1)}${hex(protocol, 1)}0000`
      : `6${hex(CS6, 1)}00000${hex(length, 2)}${hex(protocol, 1)}${hex(HEARTBEAT_HOP_LIMIT, 1)}`;
  const ethernet = `${toMac}${fromMac}`.replaceAll(':', '') + hex(ETHER_TYPE[family], 2);
  const frame = Buffer.from(`${ethernet}${header}${toHex(source)}${toHex(destination)}${payload}`, 'hex');
  const at = LAYOUT[family];
  // The addresses lie just before the payload, so only the rest of the pseudo header has to be added.
  const sum =
    protocol === PROTOCOLS.ICMP
      ? checksum(frame.subarray(at.transport))
      : checksum(frame.subarray(at.source), protocol + length);
  frame.writeUInt16BE(sum, at.transport + checksumAt);
  if (family === 'IPv4') frame.writeUInt16BE(checksum(frame.subarray(14, at.transport)), 24);
  return frame;
}

/** A TCP SYN, with `token` as its sequence number. */
export function heartbeatFrame(envelope: Envelope, port: number, token: number, finding?: WatcherFinding): Buffer {
  const start = `${hex(port, 2)}${hex(DISCARD_PORT, 2)}${hex(token, 4)}00000000`;
  return ipFrame(envelope, PROTOCOLS.TCP, `${start}50${hex(SYN, 1)}${hex(FINDINGS.indexOf(finding), 2)}00000000`, 16);
}

/** Gives a heartbeat another token, which costs far less than making the frame anew. */
export function setToken(heartbeat: Buffer, family: Address['family'], token: number): void {
  const tokenAt = LAYOUT[family].transport + 4;
  const checksumAt = LAYOUT[family].transport + 16;
  const without = (at: number): number => ~heartbeat.readUInt16BE(at) & 0xffff;
  // Updates the checksum incrementally, as in RFC 1624.
  const sum = without(checksumAt) + without(tokenAt) + without(tokenAt + 2) + (token >>> 16) + (token & 0xffff);
  heartbeat.writeUInt32BE(token, tokenAt);
  heartbeat.writeUInt16BE(checksum(NO_BYTES, sum), checksumAt);
}

/** An echo request, with `port` as its identifier and `token` as its data. */
export function pingFrame(envelope: Envelope, port: number, token: number): Buffer {
  const { icmp, echo } = LAYOUT[envelope.destination.family];
  return ipFrame(envelope, icmp, `${hex(echo, 1)}000000${hex(port, 2)}0000${hex(token, 4)}`, 2);
}

const PROOF_PORTS = (9644 << 16) | DISCARD_PORT;

export const PROOF_KINDS: FrameTest[][] = FAMILIES.map((family) => [
  hasEtherType(family),
  [BPF.loadWord, LAYOUT[family].transport, PROOF_PORTS],
  [BPF.loadByte, LAYOUT[family].protocol, PROTOCOLS.TCP],
]);

interface Proof {
  token: number;
  isAnswer: boolean;
}

/**
 * A test frame of `PathProver`. It is a TCP RST, which no kernel answers or tracks, with the token as its sequence
 * number and a window of 1 if it is an answer.
 */
export function proofFrame(envelope: Envelope, { token, isAnswer }: Proof): Buffer {
  const start = `${hex(PROOF_PORTS, 4)}${hex(token, 4)}00000000`;
  return ipFrame(envelope, PROTOCOLS.TCP, `${start}50${hex(RST, 1)}${hex(Number(isAnswer), 2)}00000000`, 16);
}

export function readProof(frame: Buffer): (Proof & { family: Address['family']; mac: string }) | undefined {
  const family = familyOf(frame);
  const { transport } = LAYOUT[family];
  if (frame.length < transport + 20) return undefined;
  const [token, isAnswer] = [frame.readUInt32BE(transport + 4), frame.readUInt16BE(transport + 14) === 1];
  return { family, mac: sourceMacOf(frame), token, isAnswer };
}

export type HeartbeatReading = { family: Address['family']; mac: string } & (
  { kind: 'heartbeat'; target?: string; finding?: WatcherFinding } | { kind: 'vouch' | 'reset' | 'echo'; token: number }
);

/**
 * Parses a frame of the `heartbeatKinds`. Berth's rule swaps the ports before it rejects a heartbeat, which tells its
 * reset (`vouch`) from a closed port's (`reset`).
 */
export function readHeartbeat(frame: Buffer): HeartbeatReading | undefined {
  const family = familyOf(frame);
  const { protocol, destination, transport } = LAYOUT[family];
  const isTcp = frame[protocol] === PROTOCOLS.TCP;
  if (frame.length < transport + (isTcp ? 20 : 12)) return undefined;
  const mac = sourceMacOf(frame);
  if (!isTcp) return { family, mac, kind: 'echo', token: frame.readUInt32BE(transport + 8) };
  const flags = frame[transport + 13]!;
  const isToDiscard = frame.readUInt16BE(transport + 2) === DISCARD_PORT;
  if (flags & RST)
    return { family, mac, kind: isToDiscard ? 'vouch' : 'reset', token: (frame.readUInt32BE(transport + 8) - 1) >>> 0 };
  if (flags !== SYN || !isToDiscard) return undefined;
  const finding = FINDINGS[frame.readUInt16BE(transport + 14)];
  return { family, mac, kind: 'heartbeat', target: finding && frame.toString('hex', destination, transport), finding };
}
