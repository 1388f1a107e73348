import { type Address, type Family, parseAddress, parseAddresses } from '../../api/values/address.ts';
import { outerAddressOf, TUNNEL, type TunnelEnd, tunnelEndOf } from '../../core/forwarding/tunnel.ts';
import { isNear } from '../../core/placement/links.ts';
import { matches } from '../../core/placement/selector.ts';
import type { HostLink } from '../linux/inventory.ts';
import { type DesiredState, OWN_NODE, type OwnNode, type PeerNode, type Router } from '../state/desired-state.ts';
import { type LinkUse, type SecondLink, secondLinksOf } from './second-links.ts';

/**
 * The ends of the VXLAN tunnel. Once two nodes share no subnet, all nodes join it, so that all hear of a silent node.
 */
export interface TunnelPlan {
  own: TunnelEnd & { outer: Address };
  peers: (TunnelEnd & { outer: Address })[];
}

/** The node's links, the other nodes, and the routers. */
export interface LocalNetwork {
  links: HostLink[];
  /** The links that some VIP would be added to, and the `entries`. */
  usedLinks: HostLink[];
  /** The links on which a routed address's packets may arrive. */
  entries: HostLink[];
  peers: ReadonlyMap<string, PeerNode>;
  /** The families in which some claim has pods on several nodes, so that a silent node is worth evicting. */
  backendFamilies: Family[];
  self: OwnNode;
  /** The BgpPeers that select this node. */
  routers: ReadonlyMap<string, Router>;
  secondLinks: SecondLink[];
  /** Absent if the node needs no tunnel. */
  tunnel?: TunnelPlan;
}

/** What the node's addresses and claims ask of the network. */
export interface Uses {
  links: LinkUse[];
  hasRouted: boolean;
  /** Whether some routed address is forwarded directly. */
  handsOver: boolean;
  backendFamilies: Family[];
}

export const ownNodeIn = ({ self }: DesiredState['contents']): OwnNode =>
  self.get(OWN_NODE) ?? { labels: {}, addresses: [] };

function tunnelOf(
  name: string,
  own: Address[],
  links: HostLink[],
  peers: LocalNetwork['peers'],
): TunnelPlan | undefined {
  const outer = outerAddressOf(own);
  const ends = [...peers].flatMap(([node, peer]) => {
    const addresses = parseAddresses(peer.addresses ?? []).filter(({ family }) =>
      own.some((each) => each.family === family),
    );
    const theirs = addresses.find(({ family }) => family === outer?.family);
    return theirs ? { ...tunnelEndOf(node, addresses), outer: theirs } : [];
  });
  const isNeeded = ends.some(({ addresses }) => addresses.some((address) => !isNear(links, address)));
  return outer && isNeeded ? { own: { ...tunnelEndOf(name, own), outer }, peers: ends } : undefined;
}

function isEntry(link: HostLink, own: Address[], routers: LocalNetwork['routers']): boolean {
  const leadsTo = ({ spec }: Router): boolean => {
    const address = parseAddress(spec.address ?? '');
    return spec.interface ? spec.interface === link.name : !!address && isNear([link], address);
  };
  return (
    link.index === TUNNEL.index ||
    link.gateways.length > 0 ||
    link.addresses.some(({ address }) => own.some(({ text }) => text === address.text)) ||
    [...routers.values()].some(leadsTo)
  );
}

export function networkOf(
  { nodeName: name, isStatic }: { nodeName: string; isStatic?: boolean },
  links: HostLink[],
  contents: DesiredState['contents'],
  { uses, before }: { uses: Uses; before?: LocalNetwork },
): LocalNetwork {
  const [{ peers }, self] = [contents, ownNodeIn(contents)];
  const own = parseAddresses(self.addresses);
  const routers = new Map([...contents.routers].filter(([, { spec }]) => matches(spec.nodeSelector, self.labels)));
  const entries = links.filter((link) => (uses.hasRouted ? isEntry(link, own, routers) : link.index === TUNNEL.index));
  return {
    links,
    usedLinks: links.filter((link) => uses.links.some(({ index }) => index === link.index) || entries.includes(link)),
    entries,
    peers,
    backendFamilies: uses.backendFamilies,
    self,
    routers,
    secondLinks: secondLinksOf(uses.links, links, {
      peers: [...peers.values()],
      before: before?.secondLinks ?? [],
      isStatic,
    }),
    tunnel: uses.handsOver ? tunnelOf(name, own, links, peers) : undefined,
  };
}
