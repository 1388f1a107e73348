/** ARP (RFC 826, RFC 5227) and neighbour discovery (RFC 4861) frames, as bytes. */
import { type Address, toHex } from '../../api/values/address.ts';
import type { AddressByFamily, ArpAction, Frame } from '../../core/l2/types.ts';
import { checksum } from './checksum.ts';
import { macText } from './neighbours.ts';
import { ETHER_TYPE, type FrameTest, hasEtherType } from './packet-socket.ts';
import { BPF } from './socket.ts';

const IPPROTO_ICMPV6 = 58;
const [ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT] = [135, 136];
const BROADCAST = 'ffffffffffff';
const ALL_NODES = 'ff020000000000000000000000000001';
const SOLICITED_FLAG = 0x40;

export const ARP_KINDS: FrameTest[][] = [
  [hasEtherType('ARP')],
  [
    hasEtherType('IPv6'),
    [BPF.loadByte, 20, IPPROTO_ICMPV6],
    [BPF.loadByte, 54, ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT],
  ],
];

export interface Sender {
  mac: string;
  /** An IPv6 address of the interface that is not a VIP, for neighbour advertisements to come back to. */
  source?: Address;
  /** The sender addresses for an `ask`. Without one for its family, an `ask` is sent as a probe. */
  senders?: AddressByFamily;
}

const macHex = (mac: string): string => mac.replaceAll(':', '');

function arp(mac: string, to: string | undefined, from: string, about: string): Buffer {
  const header = `${to ? macHex(to) : BROADCAST}${macHex(mac)}0806`;
  return Buffer.from(`${header}0001080006040001${macHex(mac)}${from}000000000000${about}`.padEnd(120, '0'), 'hex');
}

/**
 * Builds a neighbour discovery frame from a `message` of 32 bytes, in hex. The IPv6 destination stays the multicast
 * group even when the frame goes to one MAC.
 */
function discoveryFrame(
  mac: string,
  to: string | undefined,
  addresses: { source: string; group: string },
  message: string,
): Buffer {
  const { source, group } = addresses;
  const ethernet = `${to ? macHex(to) : `3333${group.slice(-8)}`}${macHex(mac)}86dd`;
  const frame = Buffer.from(`${ethernet}6000000000203aff${source}${group}${message}`, 'hex');
  frame.writeUInt16BE(checksum(Buffer.from(`${source}${group}0020003a${message}`, 'hex')), 56);
  return frame;
}

/**
 * Builds an ARP or neighbour discovery frame. A probe asks who has the address, and changes no neighbour entry for it.
 */
export function arpFrame({ mac, source, senders }: Sender, { do: kind, address, to }: ArpAction): Buffer {
  const target = toHex(address);
  const sender = kind === 'ask' ? senders?.[address.family] : undefined;
  if (address.family === 'IPv4')
    return arp(mac, to, kind === 'announce' ? target : sender ? toHex(sender) : '00000000', target);
  if (kind === 'announce')
    return discoveryFrame(mac, to, { source: target, group: ALL_NODES }, `8800000020000000${target}0201${macHex(mac)}`);
  const own = sender ?? source;
  const from = own ? toHex(own) : `fe80${'0'.repeat(16)}${macHex(mac)}`;
  const group = `ff0200000000000000000001ff${target.slice(-6)}`;
  return discoveryFrame(mac, to, { source: from, group }, `8700000000000000${target}0101${macHex(mac)}`);
}

/** Whether a frame that has passed the socket's filter is of the `ARP_KINDS`. */
export function isArpFrame(frame: Buffer): boolean {
  const type = frame.readUInt16BE(12);
  const isDiscovery = frame[20] === IPPROTO_ICMPV6 && frame[54]! >= ND_NEIGHBOR_SOLICIT;
  return type === ETHER_TYPE.ARP || (type === ETHER_TYPE.IPv6 && isDiscovery);
}

/**
 * Parses a frame. `about` is the address that the sender claims, and `target` the one that it asks for, both in hex.
 */
export function readArpFrame(
  frame: Buffer,
): (Pick<Frame, 'family' | 'mac' | 'kind' | 'isBroadcast'> & { about: string; target?: string }) | undefined {
  const hex = (start: number, length: number): string => frame.toString('hex', start, start + length);
  const isBroadcast = !!(frame[0]! & 1);
  if (frame.length >= 42 && frame.readUInt16BE(12) === ETHER_TYPE.ARP) {
    const [about, target] = [hex(28, 4), hex(38, 4)];
    const kind = about === target ? 'announcement' : frame[21] === 2 ? 'answer' : 'question';
    return {
      family: 'IPv4',
      mac: macText(frame, 22, 28),
      kind,
      about,
      target: kind === 'question' ? target : undefined,
      isBroadcast,
    };
  }
  // A packet with a hop limit below 255 has crossed a router.
  if (frame.length < 78 || frame[21] !== 255) return undefined;
  const sender = { family: 'IPv6', mac: macText(frame, 6, 12), isBroadcast } as const;
  if (frame[54] === ND_NEIGHBOR_SOLICIT)
    return { ...sender, kind: 'question', about: hex(22, 16), target: hex(62, 16) };
  return { ...sender, kind: frame[58]! & SOLICITED_FLAG ? 'answer' : 'announcement', about: hex(62, 16) };
}
