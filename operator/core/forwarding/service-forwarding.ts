/** Chooses how packets get from the holder of an address to a Service's pods. */
import { isRouted } from '../../api/bgp.ts';
import type { ActiveListener, Backend, Forwarding, ForwardingRequest } from '../../api/claim.ts';
import type { Verdict } from '../../api/conditions.ts';
import type { ServiceReference } from '../../api/entry.ts';
import { parseAddress } from '../../api/values/address.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { type Candidate, mayStillForward } from '../placement/candidate.ts';
import { type DirectVip, type HopNode, nextHop, whyApart, whyFiltered } from './next-hop.ts';

export type LapsedNodes = Pick<ServiceReference, 'avoidedNodes' | 'excludedNodes'>;

export interface ServiceFacts {
  wanted: ForwardingRequest;
  vips: DirectVip[];
  listeners: ActiveListener[];
  /** The Service's endpoints, including those that are not ready. */
  endpoints: Backend[];
  nodes: readonly Candidate[];
  nodeOf: (name: string) => Candidate | undefined;
  /** Set if kube-proxy cannot serve this claim, with the reason. */
  noKubeProxy?: string;
  before?: { forwarding?: Forwarding; service?: LapsedNodes };
}

export interface ServiceRoute {
  mode: Forwarding['mode'];
  reason?: string;
  /** Only under `Direct`. */
  backends?: Backend[];
  lapsed?: LapsedNodes;
  /** `Direct` was refused from the start, so no pod gets traffic. */
  isClosed?: boolean;
  /** Why `Direct` cannot be used, if it was asked for. */
  refusal?: string;
  /** Set if some backends are left out, with the reason. */
  completeness?: Verdict;
}

const DIRECT = {
  segment: "every pod's node is on the address's segment",
  routed: "every node can hand packets to every pod's node",
};

/** What rules direct forwarding out, wherever the pods run. */
function generalObstacle({ vips, listeners, nodes }: ServiceFacts): string | undefined {
  if (listeners.some(({ protocol }) => protocol === 'SCTP')) return 'SCTP cannot be forwarded directly';
  for (const vip of vips) {
    // Any node may be sent a packet, if only by a client whose ARP cache is stale after a move.
    const lacking = nodes.find(({ kernel }) => kernel?.handover?.[vip.address.family]);
    if (lacking)
      return `node ${lacking.name} cannot hand packets on (${lacking.kernel?.handover?.[vip.address.family]})`;
  }
  return vips.map((vip) => whyApart(vip, nodes) ?? whyFiltered(vip, nodes)).find(Boolean);
}

export interface DirectBackends {
  /** The backends that packets can be handed to, each with its node's address in `via`. */
  backends: Backend[];
  /** The nodes whose pods get no new connections, as they have no live agent. */
  absent: string[];
  /** Why a pod is left out, for a reason other than an absent agent. */
  obstacle?: string;
}

/** The backends for `Direct`, worked out alike in the controller and each agent. `nodeOf` finds reported nodes. */
export function directBackends(
  endpoints: Backend[],
  vips: DirectVip[],
  nodeOf: (name: string) => HopNode | undefined,
  { avoidedNodes = [], excludedNodes = [] }: LapsedNodes,
): DirectBackends {
  const found: DirectBackends = { backends: [], absent: [] };
  for (const backend of endpoints) {
    const vip = vips.find(({ address }) => address.family === parseAddress(backend.address)?.family);
    const { node: name, state } = backend;
    const node = name && !excludedNodes.includes(name) ? nodeOf(name) : undefined;
    const isAvoided = !!name && avoidedNodes.includes(name);
    if (!vip) continue;
    const hop = node ? nextHop(vip, node) : name ? undefined : `endpoint ${backend.address} names no node`;
    if (typeof hop === 'object')
      found.backends.push({ ...backend, via: hop.text, state: state ?? (isAvoided ? 'Terminating' : undefined) });
    if (state === 'NotReady') continue;
    if (name && (!node || isAvoided)) found.absent.push(name);
    else if (typeof hop === 'string') found.obstacle ??= hop;
  }
  return { ...found, absent: tidy(found.absent) };
}

/**
 * The backend nodes whose Lease has lapsed. One that has lost only the API server still forwards, so it merely gets no
 * new connections (`avoidedNodes`). It is excluded only if it answers no heartbeat either.
 */
function lapsedNodes({ endpoints, nodes, nodeOf, before }: ServiceFacts): LapsedNodes {
  // When all Leases lapse together, the fault is the API server's, so none counts.
  const trustsLeases = nodes.some(({ agent }) => agent === 'live');
  const lapsed = tidy(endpoints.map(({ node = '' }) => node)).flatMap((name) => nodeOf(name) ?? []);
  const having = (field: keyof LapsedNodes, test: (node: Candidate) => boolean | undefined): string[] | undefined => {
    const isStill = ({ name, agent }: Candidate): boolean =>
      agent !== 'live' && !!before?.service?.[field]?.includes(name);
    const isNow = (node: Candidate): boolean => trustsLeases && node.agent === 'gone' && !!test(node);
    return orAbsent(lapsed.flatMap((node) => (isStill(node) || isNow(node) ? node.name : [])).sort());
  };
  return {
    avoidedNodes: having('avoidedNodes', () => true),
    excludedNodes: having('excludedNodes', (node) => node.isSilent),
  };
}

type DirectPlan = DirectBackends & { lapsed: LapsedNodes };

function planDirect(facts: ServiceFacts): DirectPlan {
  const { vips, endpoints, nodeOf, before } = facts;
  const [lapsed, wasDirect] = [lapsedNodes(facts), before?.forwarding?.mode === 'Direct'];
  const reported = (name: string): HopNode | undefined => [nodeOf(name)].find((node) => node?.links.length);
  const plan = directBackends(endpoints, vips, reported, lapsed);
  // A missing report is most likely about to return, and the agents use the last one meanwhile.
  const isAwaited = (name: string): boolean => wasDirect && !!nodeOf(name)?.unreported;
  const absent = plan.absent.filter((name) => !isAwaited(name));
  const isServed = ({ node = '', state }: Backend): boolean =>
    state !== 'NotReady' && (!absent.includes(node) || (wasDirect && mayStillForward(nodeOf(node))));
  const noNode = absent.length > 0 && !endpoints.some(isServed) ? 'no pod is on a node with a live agent' : undefined;
  return { ...plan, absent, lapsed, obstacle: plan.obstacle ?? noNode };
}

function direct({ backends, absent, lapsed }: DirectPlan, vips: DirectVip[]): ServiceRoute {
  const message = `the pods on ${someOf(absent)} get no new connections, as no agent is alive there`;
  const completeness: Verdict | undefined = absent[0] ? { ok: false, reason: 'NodeWithoutAgent', message } : undefined;
  return { mode: 'Direct', reason: DIRECT[vips.some(isRouted) ? 'routed' : 'segment'], backends, lapsed, completeness };
}

export function routeToService(facts: ServiceFacts): ServiceRoute {
  const { wanted, noKubeProxy, before } = facts;
  const byKubeProxy = (reason?: string): ServiceRoute =>
    noKubeProxy ? { mode: 'NAT', reason: noKubeProxy } : { mode: 'KubeProxy', reason };
  const byNat = (reason: string): ServiceRoute => ({ mode: 'NAT', reason });
  if (wanted === 'KubeProxy') return byKubeProxy();
  if (wanted === 'NAT') return byNat('NAT was asked for');
  const bypassing = wanted === 'Auto' ? facts.nodes.find(({ kernel }) => kernel?.bypass) : undefined;
  if (bypassing)
    return byKubeProxy(`node ${bypassing.name} runs ${bypassing.kernel?.bypass}, which may bypass Berth's rules`);

  const [general, plan] = [generalObstacle(facts), planDirect(facts)];
  const obstacle = general ?? plan.obstacle;
  if (!obstacle) return direct(plan, facts.vips);
  if (wanted === 'Auto') return byNat(obstacle);

  // A refused `Direct` keeps the mode that was in effect. A Service that had none does not fall back to another.
  const last = before?.forwarding?.mode;
  const reason = `Direct is refused: ${obstacle}`;
  if (last === 'KubeProxy') return { ...byKubeProxy(reason), refusal: obstacle };
  if (last === 'NAT' || last === 'Proxy') return { ...byNat(reason), refusal: obstacle };
  const isClosed = !!general && !before?.service;
  return {
    ...direct({ ...plan, backends: isClosed ? [] : plan.backends }, facts.vips),
    reason,
    refusal: obstacle,
    isClosed,
  };
}
