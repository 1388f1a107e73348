/** Works out what this node should serve, from a static agent's claims and the peers that answer. */
import { type Address, hostLength, type Prefixed } from '../../../api/values/address.ts';
import type { HostLink } from '../../linux/inventory.ts';
import { type StateContents, OWN_NODE, type PeerNode, type Vip } from '../../state/desired-state.ts';
import type { StaticClaim, StaticFileContents } from './claims-file.ts';
import type { PeerAddress, PeerDiscovery } from './peer-discovery.ts';

/** A static agent's name for its own node. Names are local to one agent, which names its peers by their MACs. */
export const SELF = 'self';

interface LocalVip extends Prefixed {
  link: HostLink;
  peers: Address[];
}

const isOn = (link: HostLink, { text }: Address): boolean =>
  link.addresses.some(({ address }) => address.text === text);

/** The VIPs that this node may hold, each with the link on which the node has one of the claim's peer addresses. */
export const localVipsOf = (claims: StaticClaim[], links: HostLink[]): LocalVip[] =>
  claims.flatMap(({ vips, peers: all }) =>
    vips.flatMap((vip) => {
      const peers = all.filter(({ family }) => family === vip.address.family);
      const link = links.find((each) => peers.some((peer) => isOn(each, peer)));
      return link ? { ...vip, link, peers } : [];
    }),
  );

export const otherPeersOf = (vips: LocalVip[]): PeerAddress[] =>
  vips.flatMap(({ link, peers }) => peers.filter((peer) => !isOn(link, peer)).map((address) => ({ address, link })));

function vipOf(
  { address, prefixLength = hostLength(address.family), link, peers }: LocalVip,
  found: PeerDiscovery,
): Vip {
  // A peer that is away goes last, or the standbys behind it would wait for it at every failover. It stays listed, as
  // its silence tells a node that is cut off that it is alone.
  const rank = (peer: Address): number => Number(!isOn(link, peer) && found.isAway(peer));
  const nodes = peers
    .toSorted((a, b) => rank(a) - rank(b))
    .flatMap((peer) => (isOn(link, peer) ? SELF : (found.macOf(peer) ?? [])));
  return { address, id: address.text, prefixLength, interface: link.name, nodes, epoch: 0, isHeld: false };
}

/** Overrides for a file with a BgpPeer: every node announces the address by BGP, and none holds it. */
const ROUTED: Partial<Vip> = { announce: ['BGP'], routing: { routes: [{}] }, interface: undefined, isHeld: true };

export function desiredOf(
  { claims, routers }: StaticFileContents,
  vips: LocalVip[],
  found: PeerDiscovery,
): StateContents {
  const peers = new Map<string, PeerNode>();
  for (const { address, link } of otherPeersOf(vips)) {
    const mac = found.macOf(address);
    if (!mac) continue;
    const others = peers.get(mac)?.links[0]!.addresses.filter((each) => each.address.text !== address.text) ?? [];
    const addresses = [...others, { address, prefixLength: hostLength(address.family) }];
    peers.set(mac, { links: [{ name: link.name, mac, carrier: true, addresses, gateways: [] }], proxy: true });
  }
  const own = vips.flatMap(({ link, peers: all }) => all.flatMap((peer) => (isOn(link, peer) ? peer.text : [])));
  return {
    vips: new Map(vips.map((vip) => [vip.address.text, { ...vipOf(vip, found), ...(routers.size > 0 && ROUTED) }])),
    faults: new Map(),
    claims: new Map(claims.map(({ name, status }) => [name, status])),
    denied: new Map(),
    peers,
    routers,
    self: new Map([[OWN_NODE, { labels: {}, addresses: [...new Set(own)] }]]),
    egress: new Map(),
  };
}
