/** Which nodes may hold an address. */
import type { Address } from '../../api/values/address.ts';
import { isRouted, usesL2 } from '../../api/bgp.ts';
import { Label } from '../../api/names.ts';
import type { Selector } from '../../api/pool.ts';
import { sessionsFor } from '../bgp/routing.ts';
import type { Candidate, Needs } from './candidate.ts';
import { chooseLink } from './links.ts';
import { isDrained, OUT_OF_SERVICE } from './node-conditions.ts';
import { matches } from './selector.ts';

export type Flaw =
  | 'selector'
  | 'pool'
  | 'agent'
  | 'guard'
  | 'interface'
  | 'carrier'
  | 'pin'
  | 'excluded'
  | 'outOfService'
  | 'network'
  | 'proxy'
  | 'bgp'
  | 'endpoints'
  | 'shutdown'
  | 'drained';

const FLAWS: Record<Flaw, string> = {
  selector: "does not match the pool's nodeSelector",
  pool: 'has no role for the address, and no working pool has that any more',
  drained: 'is drained',
  shutdown: 'is shutting down',
  agent: 'has no live agent',
  guard: 'cannot install the guard',
  interface: 'has no interface for the address',
  carrier: 'has no carrier on the interface',
  pin: 'is not the pinned node',
  excluded: `has the label ${Label.excludeNode}`,
  outOfService: `has the taint ${OUT_OF_SERVICE}`,
  network: 'has the condition NetworkUnavailable',
  proxy: 'has no working HAProxy',
  bgp: 'has no BGP session for the address',
  endpoints: 'runs no ready endpoint of the Service',
};

/** A node's flaw in words, with the kernel's reason if there is one. */
export function describeFlaw(name: string, flaw: Flaw, nodes: readonly Candidate[], { family }: Address): string {
  const cause = flaw === 'guard' && nodes.find((node) => node.name === name)?.kernel?.guard?.[family];
  return `${name} ${FLAWS[flaw]}${cause ? ` (${cause})` : ''}`;
}

const isExcluded = ({ labels }: Candidate): boolean => Label.excludeNode in labels;

export const allExcluded = (nodes: readonly Candidate[]): boolean => nodes.length > 0 && nodes.every(isExcluded);

/** The selected nodes that no taint, condition or label rules out for BGP. The router judges their health. */
export function usableNodes(nodes: readonly Candidate[], selector: Selector | undefined): string[] {
  const honourLabel = !allExcluded(nodes);
  const isMarked = (node: Candidate): boolean =>
    !!(node.outOfService || node.networkUnavailable || node.shuttingDown) || (honourLabel && isExcluded(node));
  return nodes.flatMap((node) => (matches(selector, node.labels) && !isMarked(node) ? node.name : []));
}

/** Whether a node's labels, kernel and links suit the address, whatever its health is at the moment. */
export const isMeantFor = (node: Candidate, needs: Omit<Needs, 'local'>, nodes: readonly Candidate[]): boolean =>
  matches(needs.nodeSelector, node.labels) &&
  !node.kernel?.guard?.[needs.address.family] &&
  (isRouted(needs) || !!chooseLink(node.links, needs.address, needs)) &&
  (!isExcluded(node) || allExcluded(nodes));

/** A node's flaw, or `undefined` for an eligible one. */
export type FlawOf = (node: Candidate) => Flaw | undefined;

/**
 * Returns a test of each node's eligibility, which does most of its work only when it is called. `listed` are the nodes
 * that have a role now, the holder first.
 */
export function judgeNodes(nodes: readonly Candidate[], needs: Needs, listed: readonly string[]): FlawOf {
  const honourLabel = !allExcluded(nodes);
  const ownFlawOf: FlawOf = (node) => {
    if (!matches(needs.nodeSelector, node.labels)) return 'selector';
    if (needs.confinedTo && !needs.confinedTo.includes(node.name)) return 'pool';
    if (node.agent === 'gone' || (node.agent === 'presumed' && !listed.includes(node.name))) return 'agent';
    if (node.kernel?.guard?.[needs.address.family]) return 'guard';
    const link = chooseLink(node.links, needs.address, needs);
    if (usesL2(needs) && !link?.carrier && !node.unreported) return link ? 'carrier' : 'interface';
    if (needs.pin && needs.pin !== node.name) return 'pin';
    return honourLabel && isExcluded(node) ? 'excluded' : undefined;
  };
  type Test = (node: Candidate) => boolean | undefined;
  const avoided: [Flaw, Test][] = [];
  const flawOf: FlawOf = (node) => ownFlawOf(node) ?? avoided.find(([, has]) => has(node))?.[0];
  const someEligible = (test: Test): boolean =>
    nodes.some((node) => (needs.pin ?? node.name) === node.name && test(node) && !flawOf(node));

  // These flaws count only while an eligible node without them is left: a poor holder is better than none.
  const avoid = (flaw: Flaw, has: Test): void => {
    if (someEligible((node) => !node.unreported && !has(node))) avoided.push([flaw, has]);
  };
  avoid('outOfService', ({ outOfService }) => outOfService);
  avoid('network', ({ networkUnavailable }) => networkUnavailable);
  if (needs.proxied) avoid('proxy', ({ proxy, unreported }) => !proxy && !unreported);
  if (!usesL2(needs) && needs.routing) {
    const anywhere = { ...needs.routing, nodes: undefined };
    avoid('bgp', (node) => !node.unreported && sessionsFor(needs.address, anywhere, node).length === 0);
  }

  // A Service with no endpoint on the nodes that suit the earlier sharers is passed over, and its status says so.
  for (const { ready, terminating, guest } of needs.local) {
    const suited = [new Set(ready), new Set(terminating)].find((names) => someEligible(({ name }) => names.has(name)));
    if (suited) avoided.push(['endpoints', ({ name }) => !suited.has(name) && !(guest && name === listed[0])]);
  }
  avoid('shutdown', ({ shuttingDown }) => shuttingDown);
  avoid('drained', ({ labels }) => isDrained(labels));
  return flawOf;
}

/** An excluded or drained node sends no routes, unless the controller lists it because no other node can serve. */
export const withholdsRoutes = (
  { name, labels }: Pick<Candidate, 'name' | 'labels'>,
  listed: readonly string[],
): boolean => (Label.excludeNode in labels || isDrained(labels)) && !listed.includes(name);
