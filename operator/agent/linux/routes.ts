/** Reads the main table's default routes, and its routes to directly connected subnets. */
import { type Address, addressOf, type Prefixed } from '../../api/values/address.ts';
import { addressFrom } from './addresses.ts';
import { aligned, attributesOf, NFPROTO } from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';
import {
  RTPROT_KERNEL,
  RT_TABLE_MAIN,
  RTA_DST,
  RTA_GATEWAY,
  RTA_MULTIPATH,
  RTA_OIF,
  RTA_PRIORITY,
} from './route-fields.ts';

export interface KernelRoute {
  to: Required<Prefixed>;
  link: number;
  gateway?: Address;
  metric: number;
  /** The link has no carrier, and the kernel sends packets there all the same. */
  linkDown: boolean;
}

const RTM_GETROUTE = 26;
const [RTNH_F_DEAD, RTNH_F_LINKDOWN] = [0x1, 0x10];

const DUMP_REQUEST = { type: RTM_GETROUTE, body: Buffer.alloc(12) };

interface Hop {
  link?: number;
  flags: number;
  gateway?: Buffer;
}

function* hopsOf(multipath: Buffer): Generator<Hop> {
  for (let at = 0; at + 8 <= multipath.length; at += aligned(Math.max(8, multipath.readUInt16LE(at)))) {
    const gateway = attributesOf(multipath.subarray(at + 8, at + multipath.readUInt16LE(at)))[RTA_GATEWAY];
    yield { link: multipath.readUInt32LE(at + 4), flags: multipath[at + 2]!, gateway };
  }
}

function routesOf(body: Buffer): KernelRoute[] | undefined {
  const [family, prefixLength = 0, , , table, protocol] = body;
  if (family !== NFPROTO.IPv4 && family !== NFPROTO.IPv6) return undefined;
  if (table !== RT_TABLE_MAIN || (prefixLength > 0 && protocol !== RTPROT_KERNEL)) return undefined;
  const attributes = attributesOf(body.subarray(12));
  const [destination, multipath] = [attributes[RTA_DST], attributes[RTA_MULTIPATH]];
  const address = destination ? addressFrom(destination) : addressOf(family === NFPROTO.IPv4 ? 'IPv4' : 'IPv6', 0n);
  const hops: Hop[] = multipath
    ? [...hopsOf(multipath)]
    : [{ link: attributes[RTA_OIF]?.readUInt32LE(), flags: body.readUInt32LE(8), gateway: attributes[RTA_GATEWAY] }];
  return hops.map(({ link = 0, flags, gateway }) => ({
    to: { address, prefixLength },
    link,
    gateway: gateway && addressFrom(gateway),
    metric: attributes[RTA_PRIORITY]?.readUInt32LE() ?? 0,
    linkDown: (flags & (RTNH_F_DEAD | RTNH_F_LINKDOWN)) === RTNH_F_LINKDOWN,
  }));
}

/** Of several routes to one destination, the one that the kernel uses comes first. */
export const readRoutes = async (socket: NetlinkSocket): Promise<KernelRoute[]> =>
  (await socket.dump(DUMP_REQUEST, routesOf)).flat().sort((a, b) => a.metric - b.metric);
