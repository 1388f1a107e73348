/** Works out which routes a node sends for an address. */
import { type Announce, type Routing, usesL2 } from '../../api/bgp.ts';
import type { Labels } from '../../api/kubernetes.ts';
import { type Address, addressOf, type Family, hostLength, subnetOf } from '../../api/values/address.ts';
import { matches } from '../placement/selector.ts';
import { parseCommunity } from './communities.ts';

/** How much the MED grows with each place down the VipBinding's list of nodes. */
const MED_STEP = 100;

export interface PathAttributes extends Pick<Routing['routes'][number], 'localPref' | 'med' | 'prepend' | 'origin'> {
  communities: number[][];
  weight?: number;
}

export interface BgpRoute extends PathAttributes {
  family: Family;
  /** In CIDR form. */
  prefix: string;
  /** The peers that get the route. Absent means all. */
  peers?: string[];
}

export interface BgpNode {
  name: string;
  labels: Labels;
}

/** Whether the pool lets an address's packets enter by a node. The node serves them even after its routes have gone. */
export const mayEnterBy = (routing: Routing | undefined, { labels }: Pick<BgpNode, 'labels'>): boolean =>
  !!routing && matches(routing.nodeSelector, labels);

/** The routes of an address that a node is meant to send. */
export function routesFor(routing: Routing | undefined, node: BgpNode): Routing['routes'] {
  const isListed = routing?.nodes?.some(({ name }) => name === node.name) ?? true;
  if (!routing || !isListed || !mayEnterBy(routing, node)) return [];
  return routing.routes.filter(({ nodeSelector }) => matches(nodeSelector, node.labels));
}

const prefixOf = (address: Address, prefixLength: number): string =>
  `${addressOf(address.family, subnetOf({ address, prefixLength }).first).text}/${prefixLength}`;

/** The aggregate prefixes that the address is advertised under, in CIDR form. */
export const aggregatesOf = (address: Address, routing: Routing | undefined): string[] =>
  routing?.routes.flatMap(({ prefixLength }) => (prefixLength ? prefixOf(address, prefixLength) : [])) ?? [];

/** Whether the address is announced only by BGP and has no backend here, so another site may serve it. */
export const isLeftToOthers = (vip: { announce?: Announce; routing?: Routing }): boolean =>
  !usesL2(vip) && !!vip.routing?.noBackends && vip.routing.routes.length > 0;

/** The routes that a node sends for an address. `nodes` is the VipBinding's list, which ranks the standbys. */
export function routesOf(
  { address, nodes, routing }: { address: Address; nodes: string[]; routing?: Routing },
  node: BgpNode,
): BgpRoute[] {
  const { family } = address;
  const rank = nodes.includes(node.name) ? nodes.indexOf(node.name) : nodes.length;
  const endpoints = routing?.nodes?.find(({ name }) => name === node.name)?.endpoints;
  return routesFor(routing, node).map((route) => {
    const { peers, localPref, med, prepend, origin, standbys, prefixLength = hostLength(family) } = route;
    return {
      family,
      prefix: prefixOf(address, prefixLength),
      peers,
      communities: (route.communities ?? []).map(parseCommunity).filter((community) => !!community),
      localPref,
      med: standbys === 'MED' ? Math.min(2 ** 32 - 1, (med ?? 0) + rank * MED_STEP) : med,
      prepend: standbys === 'Prepend' ? (prepend ?? 0) + rank : prepend,
      origin,
      weight: route.weighted ? endpoints : undefined,
    };
  });
}

const highest = (a?: number, b?: number): number | undefined => (a === undefined || (b ?? 0) > a ? (b ?? a) : a);

/** Merges two routes for one prefix, as a router takes only one. Order does not matter, so all nodes agree. */
function merge(a: PathAttributes, b: PathAttributes): PathAttributes {
  const communities = new Map([...a.communities, ...b.communities].map((each) => [each.join(), each]));
  return {
    communities: [...communities.keys()].sort().map((key) => communities.get(key)!),
    localPref: highest(a.localPref, b.localPref),
    med: highest(a.med, b.med),
    prepend: highest(a.prepend, b.prepend),
    origin: (a.origin ?? '') > (b.origin ?? '') ? a.origin : b.origin,
    weight: highest(a.weight, b.weight),
  };
}

/** The routes that one peer gets in one family, by prefix. */
export function tableFor(peer: string, family: Family, byAddress: Iterable<BgpRoute[]>): Map<string, PathAttributes> {
  const table = new Map<string, PathAttributes>();
  for (const routes of byAddress) {
    for (const route of routes) {
      if (route.family !== family || !(route.peers?.includes(peer) ?? true)) continue;
      const known = table.get(route.prefix);
      table.set(route.prefix, known ? merge(known, route) : route);
    }
  }
  return table;
}
