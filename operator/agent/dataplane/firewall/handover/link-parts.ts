/** What handing over needs for the node's links, and for each node that packets go to. */
import { macsOf } from '../../../../api/agent-report.ts';
import { type Address, contains, FAMILIES } from '../../../../api/values/address.ts';
import { HOP_RANGES, TUNNEL } from '../../../../core/forwarding/tunnel.ts';
import { chooseLink } from '../../../../core/placement/links.ts';
import {
  compare,
  dupTo,
  fwdTo,
  isIn,
  literal,
  meta,
  packetMark,
  type Rule,
  setMark,
  sortable,
  verdict,
  verdictFrom,
} from '../../../linux/nftables/expressions.ts';
import { elementOf, PROTOCOLS, Type } from '../../../linux/nftables/sets.ts';
import type { Hook } from '../../../linux/nftables/table.ts';
import type { HostFacts, ServingLink } from '../../dataplane.ts';
import { accept, drop, IP, protocol, rule } from '../fields.ts';
import { digestOf, type NamedChain, type Parts } from '../parts.ts';
import { element } from '../table-sets.ts';
import { hasHopMark, markOf } from './hop-marks.ts';
import { named, ofFamily, sharedElement } from './ingress-sets.ts';
import { HOPS_MAP } from './ingress-table.ts';
import { ownFlowEntry } from './own-flow-rules.ts';

const [NF_INET_PRE_ROUTING, NF_INET_POST_ROUTING, NF_INET_INGRESS, NF_NETDEV_INGRESS] = [0, 4, 5, 0];
const NFT_META_LEN = 0;
const INGRESS_PRIORITY = 100;
const clearMark = setMark(literal(Type.mark, 0));

const baseChain = (name: string, hook: Omit<Hook, 'type'>, rules: () => Rule[]): NamedChain => [
  name,
  Object.assign(rules, { hook: { type: 'filter' as const, ...hook } }),
];

/** An interface's base chains. A new name or index gives new chains, as the kernel may drop the old hooks. */
export function hookParts({ index, name: device }: { index: number; name: string }): Parts[] {
  const name = `link_${index}_${digestOf(device).slice(0, 6)}`;
  const arrivals = (): Rule[] =>
    FAMILIES.flatMap((family) =>
      ofFamily(family, [
        rule(isIn([IP[family].destination], named(family, 'vips')), verdict({ goto: named(family, 'arrive') })),
      ]),
    );
  const deciding = baseChain(name, { number: NF_INET_INGRESS, priority: INGRESS_PRIORITY, device }, arrivals);
  const sending = baseChain(name, { number: NF_NETDEV_INGRESS, priority: INGRESS_PRIORITY + 1, device }, () => [
    rule(hasHopMark, verdictFrom([packetMark], 'hops')),
  ]);
  return [
    { table: 'inet', elements: [sharedElement('links', [index])], chains: [deciding] },
    { table: 'netdev', elements: [], chains: [sending] },
  ];
}

/**
 * The interfaces to hook. With br_netfilter, the IP tables see a bridge's packets before its ingress does, so its ports
 * are included.
 */
export const hookedIn = ({ links }: HostFacts): { index: number; name: string }[] =>
  links.flatMap(({ index, name, ports = [] }) => (name ? [{ index, name }, ...ports] : []));

export function hostParts(host: HostFacts, reassembles: boolean): Parts {
  const entries = (packet: 'request' | 'reply') => (): Rule[] =>
    FAMILIES.flatMap((family) => ofFamily(family, [ownFlowEntry(family, packet)]));
  return {
    table: 'inet',
    elements: [
      ...[...new Set(host.links.flatMap(macsOf))].map((mac) => sharedElement('own_macs', [mac])),
      ...[...new Set(host.peerMacs)].map((mac) => sharedElement('peers', [mac])),
      ...(reassembles ? hookedIn(host).map(({ index }) => sharedElement('reassembling_links', [index])) : []),
    ],
    chains: [
      baseChain('requests', { number: NF_INET_PRE_ROUTING, priority: -195 }, entries('request')),
      baseChain('replies', { number: NF_INET_POST_ROUTING, priority: 110 }, entries('reply')),
    ],
  };
}

function linkTo(via: Address, links: ServingLink[]): ServingLink | undefined {
  const isTunnelled = HOP_RANGES.some((range) => contains(range, via));
  return chooseLink(links, via, {}) ?? links.find(({ index }) => isTunnelled && index === TUNNEL.index);
}

/** Sends the packets that have a node's mark with `fwd`. A packet that exceeds the MTU is left to `detourParts`. */
export function senderParts(via: Address, { links }: HostFacts): Parts | undefined {
  const link = linkTo(via, links);
  if (!link) return undefined;
  const name = `to_${digestOf(`${via.text} ${link.index} ${link.mtu}`)}`;
  // A TCP packet above the MTU is several segments that GRO has merged, and that are split again on output.
  const isTooLong = rule(
    compare(sortable(meta(NFT_META_LEN, Type.word)), '>', link.mtu),
    compare(protocol, '!=', PROTOCOLS.TCP),
  );
  return {
    table: 'netdev',
    elements: [['hops', ...elementOf(HOPS_MAP, [markOf(via)], { goto: name })]],
    chains: [[name, () => [rule(isTooLong, accept), rule(clearMark, fwdTo(via, link.index))]]],
  };
}

/** Sends what `fwd` cannot: a reassembled datagram, or a packet whose sender must be told that it is too long. */
export function detourParts(via: Address): Parts {
  const name = `to_${digestOf(via.text)}`;
  return {
    table: via.family,
    elements: [element(via.family, 'detours', [markOf(via)], { goto: name })],
    chains: [[name, () => [rule(clearMark, dupTo(via), drop)]]],
  };
}
