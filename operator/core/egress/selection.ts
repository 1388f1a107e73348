/** Decides which pods send from a claim's addresses (egress). */
import type { EgressStatus } from '../../api/claim.ts';
import type { ClaimEntry } from '../../api/entry.ts';
import { isFinished, type Pod, type Service } from '../../api/kubernetes.ts';
import { LIMITS } from '../../api/limits.ts';
import { FAMILIES, formatRange, hostLength, parseRange } from '../../api/values/address.ts';
import { ascending } from '../../lib/ascending.ts';
import { merge } from '../../lib/intervals.ts';
import { SetMap } from '../../lib/set-map.ts';
import { type DirectVip, nextHop } from '../forwarding/next-hop.ts';
import { liveAddresses } from '../forwarding/pod-forwarding.ts';
import type { NodeNetwork } from '../ipam/network.ts';
import type { Candidate } from '../placement/candidate.ts';
import { matches } from '../placement/selector.ts';

export interface EgressFacts {
  vips: DirectVip[];
  /** The pods that the claim selects, ready or not. */
  pods: Pod[];
  nodeOf: (name: string) => Candidate | undefined;
  /** The claim that a pod sends from instead, if another claim has precedence. */
  rivalFor: (pod: Pod) => string | undefined;
  /** The nodes that were chosen last time. */
  before?: string[];
}

export interface EgressSelection {
  /** The pods that send from the addresses, or will once they have started. */
  pods: Pod[];
  /** Why the connections of some pods are dropped. */
  dropped: string[];
  /** Why no rule can make some pods send from the addresses. */
  unguarded: string[];
  conflicts: string[];
}

/** A Service with no selector selects no pod. */
export const selects = (service: Service | undefined, { metadata }: Pod): boolean =>
  !!service?.spec.selector && matches({ matchLabels: service.spec.selector }, metadata.labels);

type Contender = Pick<ClaimEntry, 'claim' | 'egress'>;

/** Orders the Services that select one pod. The first gets the pod: the oldest whose egress works. */
export const byPrecedence = (a: Contender, b: Contender): number =>
  Number(!!a.egress?.refused) - Number(!!b.egress?.refused) ||
  ascending(a.egress?.since ?? '', b.egress?.since ?? '') ||
  ascending(a.claim, b.claim);

/** The nodes' and the pods' addresses, as ranges. A link's /32 or /128 is left out, as it may be an old VIP. */
export function insideOf(nodes: readonly NodeNetwork[], podRanges: string[]): string[] {
  const own = nodes.flatMap(({ addresses, links }) => [
    ...addresses,
    ...links.flatMap((link) =>
      link.addresses.flatMap(({ address, prefixLength }) =>
        prefixLength === hostLength(address.family) ? [] : address,
      ),
    ),
  ]);
  const ranges = [
    ...own.map(({ family, value }) => ({ family, first: value, last: value })),
    ...podRanges.flatMap((text) => parseRange(text) ?? []),
  ];
  return FAMILIES.flatMap((family) => merge(ranges.filter((range) => range.family === family)).map(formatRange));
}

export function selectPods({ vips, pods, nodeOf, rivalFor, before = [] }: EgressFacts): EgressSelection {
  const [dropped, unguarded, conflicts] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const isServed = (pod: Pod): boolean => {
    const { nodeName, hostNetwork } = pod.spec;
    if (!nodeName || isFinished(pod)) return false;
    const [node, rival] = [nodeOf(nodeName), rivalFor(pod)];
    // While a node's report is missing, the earlier choice of that node stands.
    const isKept = !!node?.unreported && before.includes(nodeName);
    const obstacle = vips.map((vip) => node && nextHop(vip, node)).find((hop) => typeof hop === 'string');
    if (rival) conflicts.add(`${pod.metadata.name} leaves by ${rival}`);
    else if (hostNetwork) unguarded.add(`pod ${pod.metadata.name} has hostNetwork`);
    else if (!isKept && !node?.links[0]) unguarded.add(`node ${nodeName} has no agent`);
    else if (!isKept && obstacle) dropped.add(obstacle);
    else return true;
    return false;
  };
  return {
    pods: pods.filter(isServed),
    dropped: [...dropped].sort(),
    unguarded: [...unguarded].sort(),
    conflicts: [...conflicts].sort(),
  };
}

/** The pods' addresses by their node, as many as a claim's status has room for. */
export function addressesByNode(pods: Pod[]): EgressStatus['nodes'] {
  const byNode = new SetMap<string, string>();
  const all = pods.flatMap((pod) => liveAddresses(pod).map(({ text }) => ({ node: pod.spec.nodeName!, text })));
  const listed = all.sort((a, b) => ascending(a.text, b.text)).slice(0, LIMITS.egressPods);
  for (const { node, text } of listed) byNode.add(node, text);
  return [...new Set(listed.map(({ node }) => node))].sort().map((name) => ({ name, pods: byNode.get(name) }));
}
