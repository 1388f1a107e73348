/** Turns one claim's rules into typed values, which hold only parsed addresses and numbers, never its raw text. */
import type { Link } from '../../api/agent-report.ts';
import { type ClaimRules, type Socket, socketsOf } from '../../api/claim.ts';
import {
  type Address,
  type Family,
  hostLength,
  parseAddress,
  parseAddresses,
  type Range,
} from '../../api/values/address.ts';
import { faultOf, leftOutOf, type NodeFaults } from '../../core/forwarding/backend-faults.ts';
import { activeAmong } from '../../core/forwarding/endpoints.ts';
import { rangesIn } from '../../core/forwarding/source-ranges.ts';
import { hopTo } from '../../core/forwarding/tunnel.ts';
import { subtract } from '../../lib/intervals.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { type Frontend, frontendsOf } from './proxy/frontends.ts';
import { affinitySecondsOf, type BackendChoice, chooseBackends, type LivenessLookup } from './routes.ts';
import { type Target, targetsOf } from './targets.ts';

export interface ListenerPort {
  vip: Address;
  protocol: Socket['protocol'];
  port: number;
}

/** A claim's source ranges. All listeners of one claim and address share these arrays. */
export interface Clients {
  /** The allowed source ranges. Absent allows all. */
  admits?: Range[];
  /** The denied source ranges. Absent rather than empty. */
  denies?: Range[];
  /** `admits` minus `denies`. Absent means all clients. */
  passes?: Range[];
}

/** Per-client connection limits, counted over all listeners of one claim and address. */
export interface Limits {
  /** The claim's lowest port, which distinguishes it from other claims on the address. */
  scope: string;
  open?: number;
  perSecond?: number;
}

/** One port and protocol on one address. It has no `targets` if kube-proxy or HAProxy forwards it. */
export interface NodeListener extends ListenerPort, Clients, Partial<BackendChoice> {
  claim: string;
  /** For a pod in a set: the set's name, and the port under which the set's traffic is summed. */
  set?: { name: string; port: number };
  isProxied?: boolean;
  /** The Service's TCP backends on this node that are watched for unanswered SYNs, including those already silent. */
  watched?: Target[];
  /** The backends that get no new flows because of a reported fault. */
  leftOut?: Target[];
  /** The port is not published yet, so this listener yields to another claim's on the same port. */
  unconfirmed: boolean;
  limits?: Limits;
  /** A client keeps its target until it has begun no flow for this long. */
  affinitySeconds?: number;
  /** With no targets, reject new flows and keep open ones, as kube-proxy does. If unset, every packet is dropped. */
  refuses?: boolean;
  /** The fraction of new flows, from 0 to 1, that the listener rejects although it has targets. */
  refusedShare?: number;
  /** For a Gateway's route: a TCP connection is cut once its backend is no longer in this list. */
  permitted?: Target[];
  /** Masquerades even towards a target on this node, which then sees the node's address instead of the client's. */
  alwaysMasquerades?: boolean;
}

/** The clients that a claim admits on one of its addresses. */
export type Admission = Pick<NodeListener, 'vip' | 'passes'>;

/** All that one claim asks of a node. */
export interface ClaimForwarding {
  listeners: NodeListener[];
  admissions: Admission[];
  frontends: Frontend[];
}

const ALL_UP: LivenessLookup = { livenessOf: () => 'up' };

function throughTunnel({ backends, formerNodes, ...status }: ClaimRules, links: Link[]): ClaimRules {
  const hopFor = (text: string | undefined): string | undefined => {
    const via = parseAddress(text ?? '');
    return via && hopTo(via, links).text;
  };
  return {
    ...status,
    backends: backends?.map((backend) => ({ ...backend, via: hopFor(backend.via) })),
    formerNodes: formerNodes?.map(({ node, via }) => ({ node, via: hopFor(via) ?? '' })),
  };
}

/** What the node knows besides the claim. */
export interface NodeKnowledge {
  evictions?: LivenessLookup;
  /** The reported backend faults, by node. */
  faults?: ReadonlyMap<string, NodeFaults>;
  links?: Link[];
  /** Set under Cilium, where a pod's reply is sure to be un-NATed only if it is addressed to the node itself. */
  repliesBypassNat?: boolean;
}

function leftOutAmong(all: Target[], protocol: string, faults: NodeKnowledge['faults']): Target[] | undefined {
  if (!faults?.size) return undefined;
  return orAbsent([
    ...leftOutOf(activeAmong(all), (target) => faultOf(target, protocol, faults.get(target.node ?? ''))),
  ]);
}

function markNotReady(leftOut: Target[] | undefined, all: Target[]): Target[] {
  const avoided = new Set(leftOut);
  return leftOut ? all.map((target) => (avoided.has(target) ? { ...target, state: 'NotReady' } : target)) : all;
}

function clientsOf({ sourceRanges, deniedRanges = [] }: ClaimRules, family: Family): Clients {
  const [admits, denies] = [sourceRanges && rangesIn(family, sourceRanges), orAbsent(rangesIn(family, deniedRanges))];
  if (!denies) return { admits, passes: admits };
  const all = admits ?? [{ first: 0n, last: (1n << BigInt(hostLength(family))) - 1n }];
  return { admits, denies, passes: subtract(all, denies).map((range) => ({ ...range, family })) };
}

function limitsOf({
  listeners = [],
  connectionLimit: open,
  connectionRate: perSecond,
}: ClaimRules): Limits | undefined {
  if (!(open ?? perSecond)) return undefined;
  const [lowest] = listeners.toSorted((a, b) => a.port - b.port);
  return lowest && { scope: `${lowest.port}/${lowest.protocol}`, open, perSecond };
}

export function forwardingOf(
  claim: string,
  given: ClaimRules,
  node: string,
  { evictions = ALL_UP, faults, links = [], repliesBypassNat }: NodeKnowledge = {},
): ClaimForwarding {
  const withHops = (rules: ClaimRules): ClaimRules => (given.forwarding?.routed ? throughTunnel(rules, links) : rules);
  const status = withHops(given);
  const routes = status.routes?.map(({ listeners, ...spread }) => ({
    listeners,
    rules: withHops({ ...status, formerNodes: undefined, ...spread }),
  }));
  /** The claim's rules, narrowed to the backends of one listener. */
  const rulesOf = (name: string): ClaimRules =>
    routes
      ? (routes.find(({ listeners }) => listeners.includes(name))?.rules ?? { forwarding: status.forwarding })
      : status;
  const limits = limitsOf(status);
  const vips = parseAddresses(status.addresses?.map(({ address }) => address) ?? []);
  const { forwarding, isService } = status;
  const [mode, affinitySeconds] = [forwarding?.mode, affinitySecondsOf(forwarding)];
  // The traffic policy Cluster masquerades, as in kube-proxy. Otherwise a pod with a second interface on the client's
  // LAN would reply directly and bypass the node.
  const alwaysMasquerades = mode !== 'Direct' && (repliesBypassNat || (isService && !forwarding?.local));
  const admissions = vips.map((vip) => ({ vip, ...clientsOf(status, vip.family) }));
  const listeners = admissions.flatMap(({ vip, ...clients }) => {
    return (status.listeners ?? []).flatMap((listener) =>
      socketsOf(listener).map((socket): NodeListener => {
        const { protocol, port, targetPort } = socket;
        const isProxied = mode === 'Proxy' && protocol === 'TCP';
        const rules = rulesOf(listener.name);
        const all = mode === 'KubeProxy' ? undefined : targetsOf(rules, vip, { name: listener.name, ...socket }, node);
        const own = isProxied ? undefined : all;
        const leftOut = own && leftOutAmong(own, protocol, faults);
        const [self, liveness] = [{ self: node, family: vip.family }, mode === 'Proxy' ? ALL_UP : evictions];
        const choice = own && chooseBackends(markNotReady(leftOut, own), rules, self, liveness);
        const isWatched = all && isService && protocol === 'TCP';
        const unconfirmed = !!listener.unconfirmed;
        return {
          claim,
          set: status.set ? { name: status.set, port: listener.targetPort ? targetPort : 0 } : undefined,
          vip,
          protocol,
          port,
          isProxied,
          watched: isWatched ? orAbsent(activeAmong(all).filter(({ local }) => local)) : undefined,
          leftOut,
          unconfirmed,
          ...clients,
          limits,
          affinitySeconds,
          alwaysMasquerades,
          refuses: isService,
          refusedShare: rules.refusedShare,
          permitted: routes && all,
          ...choice,
        };
      }),
    );
  });
  return {
    listeners,
    admissions,
    frontends: frontendsOf(claim, status, vips, node),
  };
}
