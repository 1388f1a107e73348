/** Works out a node's end of its session with one router. */
import { createHash } from 'node:crypto';
import { type Address, addressOf, contains, type Family, isLinkLocal, subnetOf } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import type { ParsedBgpPeer } from './peer.ts';

export const BFD_PORTS = { direct: 3784, multihop: 4784 };

export interface OwnAddress {
  address: Address;
  prefixLength: number;
  link: string;
}

/** A node's addresses and known routers, which its end of a session is chosen from. */
export interface Host {
  name: string;
  /** The addresses on interfaces of every kind, including the link-local ones. */
  own: OwnAddress[];
  internal: Address[];
  /** The link-local addresses that are known to be routers', by interface. */
  routersOn: (link: string) => Address[];
}

export interface Session {
  /** The BgpPeer's name. */
  name: string;
  peer: ParsedBgpPeer;
  password?: string;
  neighbour: Address;
  source: Address;
  routerId: Address;
  /** The interface that the router is on. Absent if the router is not directly connected. */
  link?: string;
  /** The next hop for each family that can be sent. IPv4 may have an IPv6 next hop (RFC 8950). */
  nextHops: Map<Family, Address>;
  /** The session carries no route yet, as it may have to be restarted with other settings. */
  isOnTrial?: boolean;
}

/** What a router's capabilities have shown it to be. It is `unknown` until the first session is up. */
export type RouterKind = 'FRR' | 'other' | 'unknown';

/**
 * Decides whether a session with BFD offers graceful restart by default. Many routers then keep a node's routes even
 * when its BFD fails, and so go on sending to a dead node. No BGP message tells which do. FRR lets BFD win, so it alone
 * gets the offer.
 */
export function suitedTo(kind: RouterKind | undefined, session: Session): Session {
  const { peer } = session;
  if (!peer.bfd || !peer.isRestartByDefault) return session;
  if (kind === 'unknown') return { ...session, isOnTrial: true };
  return kind === 'other'
    ? { ...session, peer: { ...peer, seconds: { ...peer.seconds, restart: undefined } } }
    : session;
}

/**
 * The default router ID: the IPv4 InternalIP, or else a hash of the node's name and address, which is stable and
 * unlikely to collide.
 */
export function routerIdOf({ name, internal }: Pick<Host, 'name' | 'internal'>): Address {
  const hash = createHash('sha256').update(`${name} ${internal[0]?.text}`).digest().readUInt32BE();
  return internal.find(({ family }) => family === 'IPv4') ?? addressOf('IPv4', BigInt(hash || 1));
}

function neighbourOf({ address, interface: link = '' }: ParsedBgpPeer, host: Host): Address | string {
  const [router, ...others] = address ? [address] : host.routersOn(link);
  if (!router) return `no router has advertised itself on ${link}; have it send router advertisements, or set address`;
  if (others.length === 0) return router;
  return `${link} has several routers, ${someOf([router, ...others].map(({ text }) => text))}; set address to one`;
}

function sourceOf(
  peer: ParsedBgpPeer,
  { family }: Address,
  near: OwnAddress | undefined,
  host: Host,
): Address | string {
  const { source, sourceInterface } = peer;
  const own = host.own.filter(({ address }) => address.family === family);
  if (source)
    return (
      own.find(({ address }) => contains(source, address))?.address ?? 'no address of the node is in sourceAddress'
    );
  if (sourceInterface) {
    const found = own.find(({ address, link }) => link === sourceInterface && !isLinkLocal(address));
    return found?.address ?? `${sourceInterface} has no ${family} address`;
  }
  const internal = host.internal.find((address) => address.family === family);
  return near?.address ?? internal ?? `the node has no ${family} InternalIP; set sourceAddress`;
}

/** An IPv6 route gets no IPv4-mapped next hop, which routers cannot use. */
function nextHopOf(family: Family, source: Address, link: string | undefined, host: Host): Address | undefined {
  if (family === source.family || isLinkLocal(source)) return source;
  const candidates = link ? host.own.flatMap((own) => (own.link === link ? own.address : [])) : host.internal;
  const found = candidates.find((address) => address.family === family && !isLinkLocal(address));
  return found ?? (family === 'IPv4' ? source : undefined);
}

/** The session, or why this node can have none. */
export function sessionOf(name: string, peer: ParsedBgpPeer, host: Host): Session | string {
  const onLink = host.own.filter(({ link }) => !peer.interface || link === peer.interface);
  if (peer.interface && onLink.length === 0) return `the node has no interface ${peer.interface} with an address`;
  const neighbour = neighbourOf(peer, host);
  if (typeof neighbour === 'string') return neighbour;
  if (onLink.some(({ address }) => address.text === neighbour.text)) return `${neighbour.text} is the node itself`;
  const near = onLink.find((own) => contains(subnetOf(own), neighbour));
  if (!near && (peer.interface || (!peer.multihop && peer.asn !== peer.localAsn)))
    return `${neighbour.text} is on no subnet of ${peer.interface ?? 'the node; set multihop, or a nodeSelector'}`;
  const source = sourceOf(peer, neighbour, near, host);
  if (typeof source === 'string') return source;
  const link = peer.multihop ? undefined : near?.link;
  const nextHops = peer.families.flatMap((family): [Family, Address][] => {
    const nextHop = nextHopOf(family, source, link, host);
    return nextHop ? [[family, nextHop]] : [];
  });
  if (nextHops.length === 0) return 'the node has no IPv6 address to give as the next hop';
  const routerId = peer.routerId ?? routerIdOf(host);
  return { name, peer, neighbour, source, routerId, link, nextHops: new Map(nextHops) };
}
