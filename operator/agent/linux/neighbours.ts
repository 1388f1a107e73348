/** Reads and writes the kernel's tables of neighbours. */
import type { Address, Family } from '../../api/values/address.ts';
import { addressFrom, bytesOf } from './addresses.ts';
import { attribute, attributesOf, Flag, type Message, NFPROTO, words } from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';

const RTM = { add: 28, delete: 29, list: 30 };
const NDA = { address: 1, mac: 2 };
const NUD = { failed: 0x20, permanent: 0x80 };
const NTF = { self: 0x2, router: 0x80 };
const AF_BRIDGE = 7;
/** In a VXLAN device's table, where broadcasts go. */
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

/** The source MAC of an Ethernet frame. One machine's frames all get the same string, which maps then find quickly. */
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
    Buffer.of(NUD.permanent, 0, flags, 0),
    attribute(NDA.mac, macBytes(mac)),
    ...(address ? [attribute(NDA.address, bytesOf(address))] : []),
  ]);
  const adding = Flag.create | (mac === ALL_REMOTES ? Flag.append : Flag.replace);
  return { type: RTM[verb], flags: verb === 'add' ? adding : 0, body };
}

/** A permanent entry, from an address to its MAC. */
export const neighbourMessage = (verb: 'add' | 'delete', neighbour: Required<Neighbour>): Message =>
  messageOf(verb, NFPROTO[neighbour.address.family], 0, neighbour);

/** An entry of a VXLAN device, from a MAC to the node that has it. With no address, all of a MAC's are deleted. */
export const remoteMessage = (verb: 'add' | 'delete', remote: Neighbour): Message =>
  messageOf(verb, AF_BRIDGE, NTF.self, remote);

/** The neighbours whose MAC is known. */
export const readNeighbours = (socket: NetlinkSocket, family: Family): Promise<Required<Neighbour>[]> =>
  socket.dump({ type: RTM.list, body: words(NFPROTO[family], 0, 0) }, (body) => {
    const { [NDA.address]: address, [NDA.mac]: mac } = attributesOf(body.subarray(12));
    return address && mac && { link: body.readUInt32LE(4), address: addressFrom(address), mac: macText(mac) };
  });

/** The IPv6 neighbours that have said that they are routers. */
export function readRouters(socket: NetlinkSocket): Promise<{ link: number; address: Address }[]> {
  const request = { type: RTM.list, body: words(NFPROTO.IPv6, 0, 0) };
  return socket.dump(request, (body) => {
    const bytes = attributesOf(body.subarray(12))[NDA.address];
    const isRouter = body[10]! & NTF.router && !(body.readUInt16LE(8) & NUD.failed);
    return bytes && isRouter ? { link: body.readUInt32LE(4), address: addressFrom(bytes) } : undefined;
  });
}
