/** Decides which pods leave from a claim's addresses. */
import { isRouted } from '../../api/bgp.ts';
import type { EgressStatus } from '../../api/claim.ts';
import type { Pod } from '../../api/kubernetes.ts';
import { LIMITS } from '../../api/limits.ts';
import { type Family, formatRange, hostLength, parseRange } from '../../api/values/address.ts';
import { ascending } from '../../lib/ascending.ts';
import { merge } from '../../lib/intervals.ts';
import { SetMap } from '../../lib/set-map.ts';
import { type DirectVip, nextHop } from '../forwarding/next-hop.ts';
import { liveAddresses } from '../forwarding/pod-forwarding.ts';
import type { NodeNetwork } from '../ipam/network.ts';
import type { Candidate } from '../placement/candidate.ts';

export interface EgressFacts {
  vips: DirectVip[];
  /** Those that the Service selects, ready or not. */
  pods: Pod[];
  nodeOf: (name: string) => Candidate | undefined;
  /** The older claim that a pod's address leaves by. */
  rivalFor: (address: string) => string | undefined;
  before?: EgressStatus;
}

export interface Selection extends Pick<EgressStatus, 'nodes' | 'routed'> {
  /** Why some pods are left out. */
  obstacles: string[];
  conflicts: string[];
}

/** The nodes' own addresses and the pods', as few ranges. A host-length address of a link may be an old VIP. */
export function insideOf(nodes: readonly NodeNetwork[], podRanges: string[], families: Family[]): string[] {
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
  return families.flatMap((family) => merge(ranges.filter((range) => range.family === family)).map(formatRange));
}

function whyNotOn(name: string, vip: DirectVip, { nodeOf, before }: EgressFacts): string | undefined {
  const node = nodeOf(name);
  // While a report is missing, what was chosen with it stands.
  if (node?.unreported && before?.nodes.some((each) => each.name === name)) return undefined;
  if (!node || node.links.length === 0) return `node ${name} has no agent`;
  const hop = nextHop(vip, node);
  return typeof hop === 'string' ? hop : undefined;
}

export function selectPods(facts: EgressFacts): Selection {
  const { vips, pods, rivalFor } = facts;
  const [byNode, obstacles, conflicts] = [new SetMap<string, string>(), new Set<string>(), new Set<string>()];
  const names = new Set<string>();
  let count = 0;
  for (const pod of pods.toSorted((a, b) => ascending(a.metadata.creationTimestamp, b.metadata.creationTimestamp))) {
    const { nodeName = '', hostNetwork } = pod.spec;
    for (const address of liveAddresses(pod)) {
      const vip = vips.find((each) => each.address.family === address.family);
      if (!vip) continue;
      const rival = rivalFor(address.text);
      const obstacle = hostNetwork ? `pod ${pod.metadata.name} has hostNetwork` : whyNotOn(nodeName, vip, facts);
      if (rival) conflicts.add(`${pod.metadata.name} leaves by ${rival}`);
      else if (obstacle) obstacles.add(obstacle);
      else if (++count > LIMITS.egressPods) obstacles.add(`the limit is ${LIMITS.egressPods} addresses of pods`);
      else {
        names.add(nodeName);
        byNode.add(nodeName, address.text);
      }
    }
  }
  return {
    nodes: [...names].sort().map((name) => ({ name, pods: byNode.get(name).sort() })),
    routed: vips.some(isRouted) || undefined,
    obstacles: [...obstacles].sort(),
    conflicts: [...conflicts].sort(),
  };
}
