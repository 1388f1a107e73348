/** What one listener needs at the ingress, if its packets may be for another node. */
import { textOfRanges } from '../../../../lib/intervals.ts';
import type { Family, Range } from '../../../../api/values/address.ts';
import { isNotIn, rangesOf } from '../../../linux/nftables/expressions.ts';
import { PROTOCOLS, type Value, type NftVerdict } from '../../../linux/nftables/sets.ts';
import type { NodeListener } from '../../listeners.ts';
import { accept, IP, rule } from '../fields.ts';
import { digestOf, type NamedChain, type Parts } from '../parts.ts';
import { markOf } from './hop-marks.ts';
import { ingressElement, ofFamily } from './ingress-sets.ts';
import { routeChains } from './search-rules.ts';

const sourceChains = new WeakMap<Range[], NamedChain>();

/** A packet from outside the source ranges is not handed over, but left for the family's table to count and drop. */
function sourceChain(family: Family, ranges: Range[]): NamedChain {
  if (!sourceChains.has(ranges))
    sourceChains.set(ranges, [
      `from_${digestOf(`${family} ${textOfRanges(ranges)}`)}`,
      () => ofFamily(family, [rule(isNotIn([IP[family].source], rangesOf(family, ranges)), accept)]),
    ]);
  return sourceChains.get(ranges)!;
}

export function handoverParts({ vip, protocol, port, passes, targets = [], route }: NodeListener): Parts | undefined {
  const via = targets.length === 1 && !targets[0]!.local ? targets[0]!.via : undefined;
  if (route ? protocol === 'SCTP' : !via) return undefined;
  const parts: Parts = { table: 'inet', elements: [], chains: [] };
  const add = (set: Parameters<typeof ingressElement>[1], value?: Value[] | NftVerdict): void =>
    void parts.elements.push(ingressElement(vip.family, set, [vip, PROTOCOLS[protocol], port], value));
  if (passes?.length === 0) add('sources', 'accept');
  else if (passes) {
    parts.chains.push(sourceChain(vip.family, passes));
    add('sources', { jump: parts.chains[0]![0] });
  }
  if (!route || protocol === 'SCTP') {
    for (const set of ['hops', 'error_hops'] as const) add(set, [markOf(via!)]);
    return { ...parts, hops: [via!] };
  }
  const chains = routeChains(vip, protocol, route);
  parts.chains.push(...chains);
  add('routed');
  add('routes', { goto: chains[0][0] });
  add('error_routes', { goto: chains[1][0] });
  return { ...parts, hops: route.nodes.flatMap((node) => (node.name === route.self ? [] : node.via)) };
}
