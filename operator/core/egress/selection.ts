/** Decides which pods leave from a claim's addresses. */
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
  /** Those that the claim selects, ready or not. */
  pods: Pod[];
  nodeOf: (name: string) => Candidate | undefined;
  /** The claim that a pod leaves by, if that is another. */
  rivalFor: (pod: Pod) => string | undefined;
  /** The nodes that were chosen last time. */
  before?: string[];
}

export interface Selection {
  /** Those that leave from the addresses, or will once they have started. */
  pods: Pod[];
  /** Why the connections of some pods are dropped. */
  dropped: string[];
  /** Why no rule may hold some pods to the addresses. */
  unguarded: string[];
  conflicts: string[];
}

/** A Service with no selector selects no pod. */
export const selects = (service: Service | undefined, { metadata }: Pod): boolean =>
  !!service?.spec.selector && matches({ matchLabels: service.spec.selector }, metadata.labels);

type Contender = Pick<ClaimEntry, 'claim' | 'egress'>;

/** Of the Services that select a pod, the first has it: the oldest whose egress works. */
export const byPrecedence = (a: Contender, b: Contender): number =>
  Number(!!a.egress?.refused) - Number(!!b.egress?.refused) ||
  ascending(a.egress?.since ?? '', b.egress?.since ?? '') ||
  ascending(a.claim, b.claim);

/** The nodes' own addresses and the pods', as few ranges. A host-length address of a link may be an old VIP. */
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

export function selectPods({ vips, pods, nodeOf, rivalFor, before = [] }: EgressFacts): Selection {
  const [dropped, unguarded, conflicts] = [new Set<string>(), new Set<string>(), new Set<string>()];
  const isServed = (pod: Pod): boolean => {
    const { nodeName, hostNetwork } = pod.spec;
    if (!nodeName || isFinished(pod)) return false;
    const [node, rival] = [nodeOf(nodeName), rivalFor(pod)];
    // While a report is missing, what was chosen with it stands.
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
