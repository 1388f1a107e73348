/** Decides what a VipBinding tells the nodes of a routed address. */
import { type Advertisement, isRouted, type Routing, type SessionReport } from '../../api/bgp.ts';
import type { Labels } from '../../api/kubernetes.ts';
import type { PoolSpec } from '../../api/pool.ts';
import { type Address, type Family, hostLength } from '../../api/values/address.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import type { Candidate, Needs } from '../placement/candidate.ts';
import { matches } from '../placement/selector.ts';
import { routesFor } from './routes.ts';

export const aggregationOf = (advertisement: Advertisement, family: Family): number =>
  (family === 'IPv4' ? advertisement.aggregationLength : advertisement.aggregationLengthV6) ?? hostLength(family);

export interface Demand extends Pick<Needs, 'address' | 'pin' | 'proxied' | 'local'> {
  /** The labels of the claim that owns the address. */
  labels?: Labels;
  /** Whether some claim on the address has a backend that takes traffic, or needs none. */
  hasBackends: boolean;
}

/**
 * The nodes with endpoints of every `Local` Service on the address. A Service with none on the nodes that suit the
 * earlier ones is passed over, and its own status says so.
 */
function nodesWithEndpoints({ local }: Demand, usable: string[]): string[] | undefined {
  let nodes: string[] | undefined;
  for (const { ready, terminating } of local) {
    const among = new Set(nodes ?? usable);
    nodes = [ready, terminating].map((names) => names.filter((name) => among.has(name))).find(([any]) => any) ?? nodes;
  }
  return nodes?.sort();
}

/** `usable` are the nodes that the pool selects and that Kubernetes has not ruled out. */
function nodesOf(demand: Demand, usable: string[], isWeighted: boolean): Routing['nodes'] {
  const { pin, hasBackends, local } = demand;
  if (!hasBackends) return [];
  if (pin) return [{ name: pin }];
  if (local.length === 0) return undefined;
  const countOn = (name: string): number => local.reduce((sum, { counts }) => sum + (counts?.get(name) ?? 0), 0);
  return (nodesWithEndpoints(demand, usable) ?? []).map((name) => ({
    name,
    endpoints: isWeighted ? Math.max(1, countOn(name)) : undefined,
  }));
}

/** The routing that a pool asks for, given only the owner's labels. `narrowRouting` applies the claims. */
export function routingFrom(
  pool: PoolSpec,
  { address, labels }: Pick<Demand, 'address' | 'labels'>,
): Routing | undefined {
  if (!isRouted(pool)) return undefined;
  const advertisements = pool.announce?.includes('BGP') ? (pool.bgp?.length ? pool.bgp : [{}]) : [];
  const routes = advertisements
    .filter(({ claimSelector }) => matches(claimSelector, labels))
    .map((advertisement) => {
      const { claimSelector: _, aggregationLength: __, aggregationLengthV6: ___, ...route } = advertisement;
      const length = aggregationOf(advertisement, address.family);
      return { ...route, prefixLength: length < hostLength(address.family) ? length : undefined };
    });
  return { nodeSelector: pool.nodeSelector, routes };
}

/**
 * Narrows a pool's routing to the nodes that can serve the address's claims. An aggregate draws traffic to every node
 * that sends it, so an address that only some nodes serve gets a host route.
 */
export function narrowRouting({ nodeSelector, routes }: Routing, demand: Demand, usable: string[]): Routing {
  const nodes = nodesOf(
    demand,
    usable,
    routes.some(({ weighted }) => weighted),
  );
  const needsHostRoute = ({ standbys }: Routing['routes'][number]): boolean =>
    !!(demand.pin ?? standbys) || !!demand.proxied || demand.local.length > 0;
  return {
    nodeSelector,
    nodes,
    noBackends: !demand.hasBackends || undefined,
    routes: routes.map((route) => (needsHostRoute(route) ? { ...route, prefixLength: undefined } : route)),
  };
}

/** A node's sessions that carry an address, or would if they were up. */
export function sessionsFor<T extends Pick<SessionReport, 'peer' | 'families'>>(
  { family }: Address,
  routing: Routing | undefined,
  node: Pick<Candidate, 'name' | 'labels'> & { sessions?: T[] },
): T[] {
  const routes = routesFor(routing, node);
  return (node.sessions ?? []).filter(
    ({ peer, families }) => families.includes(family) && routes.some(({ peers }) => peers?.includes(peer) ?? true),
  );
}

/** Why no router is sent a route for the address. Whether a router accepts one cannot be seen from here. */
export function whyNotSent(address: Address, routing: Routing, nodes: readonly Candidate[]): string | undefined {
  if (routing.routes.length === 0) return `no advertisement of the pool selects the owner of ${address.text}`;
  const down: string[] = [];
  for (const node of nodes) {
    if (node.unreported) return undefined;
    const sessions = node.agent === 'gone' ? [] : sessionsFor(address, routing, node);
    if (sessions.some(({ state }) => state === 'Established')) return undefined;
    down.push(...sessions.map(({ peer }) => peer));
  }
  return down.length > 0
    ? `no node that may announce ${address.text} has a session up with ${someOf(tidy(down).sort())}; see kubectl get bgppeers`
    : `no node that may announce ${address.text} has a BgpPeer for ${address.family}; add one, or check the selectors`;
}
