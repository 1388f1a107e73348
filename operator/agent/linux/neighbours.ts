/** Reads and writes the kernel's neighbour tables, and a VXLAN device's forwarding database (FDB). */
import type { Address, Family } from '../../api/values/address.ts';
import { addressFrom, bytesOf } from './addresses.ts';
import {
  attribute,
  attributesOf,
  NLM_F_APPEND,
  NLM_F_CREATE,
  NLM_F_REPLACE,
  type Message,
  NFPROTO,
  words,
} from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';

const [RTM_NEWNEIGH, RTM_DELNEIGH, RTM_GETNEIGH] = [28, 29, 30];
const [NDA_DST, NDA_LLADDR] = [1, 2];
const [NUD_FAILED, NUD_PERMANENT] = [0x20, 0x80];
const [NTF_SELF, NTF_ROUTER] = [0x2, 0x80];
const AF_BRIDGE = 7;
/** The MAC of the FDB entries that list where a VXLAN device sends broadcasts. */
export const ALL_REMOTES = '00:00:00:00:00:00';

export interface Neighbour {
  link: number;
  mac: string;
  address?: Address;
}

export const macBytes = (mac: string): Buffer => Buffer.from(mac.replaceAll(':', ''), 'hex');

export const macText = (bytes: Buffer, start = 0, end = bytes.length): string =>
  bytes.toString('hex', start, end).replace(/..(?!$)/g, '$&:');

const recentMacs = new Map<number, string>();
const MOST_RECENT_MACS = 4096;

/** The source MAC of an Ethernet frame. The strings are interned, which makes them fast as map keys. */
export function sourceMacOf(frame: Buffer): string {
  const number = frame.readUIntBE(6, 6);
  const known = recentMacs.get(number);
  if (known) return known;
  if (recentMacs.size === MOST_RECENT_MACS) recentMacs.clear();
  return recentMacs.set(number, macText(frame, 6, 12)).get(number)!;
}

function messageOf(verb: 'add' | 'delete', family: number, flags: number, { link, mac, address }: Neighbour): Message {
  const body = Buffer.concat([
    words(family, link),
    Buffer.of(NUD_PERMANENT, 0, flags, 0),
    attribute(NDA_LLADDR, macBytes(mac)),
    ...(address ? [attribute(NDA_DST, bytesOf(address))] : []),
  ]);
  const adding = NLM_F_CREATE | (mac === ALL_REMOTES ? NLM_F_APPEND : NLM_F_REPLACE);
  return { type: verb === 'add' ? RTM_NEWNEIGH : RTM_DELNEIGH, flags: verb === 'add' ? adding : 0, body };
}

/** Adds or deletes a permanent neighbour entry, from an address to its MAC. */
export const neighbourMessage = (verb: 'add' | 'delete', neighbour: Required<Neighbour>): Message =>
  messageOf(verb, NFPROTO[neighbour.address.family], 0, neighbour);

/**
 * Adds or deletes an FDB entry, from a MAC to its node's address. With no address, all the MAC's entries are deleted.
 */
export const fdbMessage = (verb: 'add' | 'delete', remote: Neighbour): Message =>
  messageOf(verb, AF_BRIDGE, NTF_SELF, remote);

/** The neighbours whose MAC is known. */
export const readNeighbours = (socket: NetlinkSocket, family: Family): Promise<Required<Neighbour>[]> =>
  socket.dump({ type: RTM_GETNEIGH, body: words(NFPROTO[family], 0, 0) }, (body) => {
    const { [NDA_DST]: address, [NDA_LLADDR]: mac } = attributesOf(body.subarray(12));
    return address && mac && { link: body.readUInt32LE(4), address: addressFrom(address), mac: macText(mac) };
  });

/** The IPv6 neighbours that have said that they are routers. */
export function readRouters(socket: NetlinkSocket): Promise<{ link: number; address: Address }[]> {
  const request = { type: RTM_GETNEIGH, body: words(NFPROTO.IPv6, 0, 0) };
  return socket.dump(request, (body) => {
    const bytes = attributesOf(body.subarray(12))[NDA_DST];
    const isRouter = body[10]! & NTF_ROUTER && !(body.readUInt16LE(8) & NUD_FAILED);
    return bytes && isRouter ? { link: body.readUInt32LE(4), address: addressFrom(bytes) } : undefined;
  });
}
