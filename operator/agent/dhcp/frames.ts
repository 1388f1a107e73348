/** DHCP messages (RFC 2131 and 2132), in whole Ethernet frames. */
import { type Address, addressOf } from '../../api/values/address.ts';
import { printable } from '../../api/values/text.ts';
import { addressFrom, bytesOf } from '../linux/addresses.ts';
import { checksum } from '../linux/checksum.ts';
import { macBytes, macText } from '../linux/neighbours.ts';

export const MESSAGE = { discover: 1, offer: 2, request: 3, decline: 4, ack: 5, nak: 6, release: 7 } as const;
export const PORTS = { server: 67, client: 68 };
const OPTION = {
  pad: 0,
  hostname: 12,
  requestedAddress: 50,
  lease: 51,
  overload: 52,
  type: 53,
  server: 54,
  parameterList: 55,
  message: 56,
  renew: 58,
  rebind: 59,
  client: 61,
  end: 255,
};
const AT = {
  xid: 4,
  secs: 8,
  flags: 10,
  ciaddr: 12,
  yiaddr: 16,
  chaddr: 28,
  sname: 44,
  file: 108,
  cookie: 236,
  options: 240,
};
const [ETHERNET_BYTES, IP_BYTES, UDP_BYTES] = [14, 20, 8];
const MAGIC_COOKIE = 0x63825363;
/** The minimum size of a BOOTP message. Relays drop shorter ones. */
const LEAST_BYTES = 300;
const [INADDR_ANY, INADDR_BROADCAST] = [addressOf('IPv4', 0n), addressOf('IPv4', 0xffffffffn)];

export interface DhcpRequest {
  type: 'discover' | 'request' | 'decline' | 'release';
  id: number;
  seconds?: number;
  client: { mac: string; hostname: string };
  wanted?: Address;
  server?: Address;
  /** Set for a DHCPRELEASE, the only message that is unicast from the leased address to the server. */
  direct?: { from: Address; via: string };
}

export interface DhcpReply {
  type: number;
  id: number;
  mac: string;
  address: Address;
  server: Address;
  /** The frame's source MAC: that of the server or of a relay. */
  via: string;
  leaseSeconds?: number;
  renewSeconds?: number;
  rebindSeconds?: number;
  text?: string;
}

function messageOf({ type, id, seconds = 0, client, wanted, server, direct }: DhcpRequest): Buffer {
  const head = Buffer.alloc(AT.options);
  const isAnswered = type === 'discover' || type === 'request';
  head.set([1, 1, 6]);
  head.writeUInt32BE(id, AT.xid);
  head.writeUInt16BE(seconds, AT.secs);
  // No interface has the client's MAC, so the answer must be a broadcast.
  head.writeUInt16BE(isAnswered ? 0x8000 : 0, AT.flags);
  head.set(bytesOf(direct?.from ?? INADDR_ANY), AT.ciaddr);
  head.set(macBytes(client.mac), AT.chaddr);
  head.writeUInt32BE(MAGIC_COOKIE, AT.cookie);
  const options: [number, Buffer | undefined | false][] = [
    [OPTION.type, Buffer.of(MESSAGE[type])],
    [OPTION.client, Buffer.concat([Buffer.of(1), macBytes(client.mac)])],
    [OPTION.requestedAddress, wanted && bytesOf(wanted)],
    [OPTION.server, server && bytesOf(server)],
    [OPTION.hostname, isAnswered && Buffer.from(client.hostname, 'ascii')],
    [OPTION.parameterList, isAnswered && Buffer.of(1, OPTION.lease, OPTION.renew, OPTION.rebind)],
  ];
  const parts = [
    head,
    ...options.flatMap(([code, value]) => (value ? [Buffer.of(code, value.length), value] : [])),
    Buffer.of(OPTION.end),
  ];
  return Buffer.concat(parts, Math.max(LEAST_BYTES, Buffer.concat(parts).length));
}

/** Builds a client's frame. `from` is the interface's own MAC, as a switch or a hypervisor may drop any other. */
export function questionFrame(question: DhcpRequest, from: string): Buffer {
  const { direct, server } = question;
  const message = messageOf(question);
  const udp = Buffer.from(Uint16Array.of(PORTS.client, PORTS.server, UDP_BYTES + message.length, 0).buffer).swap16();
  const ends = direct && server ? [direct.from, server] : [INADDR_ANY, INADDR_BROADCAST];
  const ip = Buffer.concat([Buffer.from('450000000000000040110000', 'hex'), ...ends.map(bytesOf)]);
  ip.writeUInt16BE(IP_BYTES + UDP_BYTES + message.length, 2);
  ip.writeUInt16BE(checksum(ip), 10);
  return Buffer.concat([
    macBytes(direct?.via ?? 'ff:ff:ff:ff:ff:ff'),
    macBytes(from),
    Buffer.of(8, 0),
    ip,
    udp,
    message,
  ]);
}

function readOptions(bytes: Buffer, options: Map<number, Buffer>): void {
  for (
    let at = 0;
    at + 1 < bytes.length && bytes[at] !== OPTION.end;
    at += bytes[at] === OPTION.pad ? 1 : 2 + bytes[at + 1]!
  ) {
    if (bytes[at] !== OPTION.pad) options.set(bytes[at]!, bytes.subarray(at + 2, at + 2 + bytes[at + 1]!));
  }
}

/** Parses a server's frame. Returns undefined for anything but a complete DHCP reply. */
export function readReply(frame: Buffer): DhcpReply | undefined {
  const message = frame.subarray(ETHERNET_BYTES + ((frame[ETHERNET_BYTES] ?? 0) & 0xf) * 4 + UDP_BYTES);
  if (message.length < AT.options || message[0] !== 2 || message.readUInt32BE(AT.cookie) !== MAGIC_COOKIE)
    return undefined;
  const options = new Map<number, Buffer>();
  readOptions(message.subarray(AT.options), options);
  const overload = options.get(OPTION.overload)?.[0] ?? 0;
  if (overload & 1) readOptions(message.subarray(AT.file, AT.cookie), options);
  if (overload & 2) readOptions(message.subarray(AT.sname, AT.file), options);
  const word = (code: number): Buffer | undefined => (options.get(code)?.length === 4 ? options.get(code) : undefined);
  const [type, server, text] = [options.get(OPTION.type)?.[0], word(OPTION.server), options.get(OPTION.message)];
  if (!type || !server) return undefined;
  return {
    type,
    id: message.readUInt32BE(AT.xid),
    mac: macText(message, AT.chaddr, AT.chaddr + 6),
    address: addressFrom(message.subarray(AT.yiaddr, AT.yiaddr + 4)),
    server: addressFrom(server),
    via: macText(frame, 6, 12),
    leaseSeconds: word(OPTION.lease)?.readUInt32BE(),
    renewSeconds: word(OPTION.renew)?.readUInt32BE(),
    rebindSeconds: word(OPTION.rebind)?.readUInt32BE(),
    text: text && printable(text.toString('latin1')),
  };
}
