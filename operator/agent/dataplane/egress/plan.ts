/** Turns what a claim and a VipBinding say of egress into typed values for this node. */
import type { Link } from '../../../api/agent-report.ts';
import type { ClaimRules } from '../../../api/claim.ts';
import {
  type Address,
  type Family,
  parseAddress,
  parseAddresses,
  parseRange,
  type Range,
} from '../../../api/values/address.ts';
import { hopTo } from '../../../core/forwarding/tunnel.ts';
import { merge } from '../../../lib/intervals.ts';
import type { Vip } from '../../state/desired-state.ts';

/** Link-local, multicast and broadcast addresses are never outside. */
const UNROUTED = ['169.254.0.0/16', '224.0.0.0/3', 'fe80::/10', 'ff00::/8'];

/** This node's pods that leave from one address. */
export interface EgressPods {
  vip: Address;
  pods: Address[];
  /** Absent means all destinations outside. */
  to?: Range[];
  inside: Range[];
}

export interface RemoteSlice {
  via: Address;
  firstPort: number;
}

/** Who has which source ports of an address. */
export interface Slices {
  /** The first port of this node. */
  own?: number;
  others: RemoteSlice[];
}

const rangesIn = (family: Family, texts: string[]): Range[] =>
  merge(texts.flatMap((text) => parseRange(text) ?? []).filter((range) => range.family === family));

export function egressPodsOf({ egress }: ClaimRules, vips: Address[], node: string): EgressPods[] {
  const own = parseAddresses(egress?.nodes.find(({ name }) => name === node)?.pods ?? []);
  return vips.flatMap((vip) => {
    const pods = own.filter(({ family }) => family === vip.family);
    if (!egress || pods.length === 0) return [];
    const to = egress.to && rangesIn(vip.family, egress.to);
    return to?.length === 0 ? [] : { vip, pods, to, inside: rangesIn(vip.family, [...egress.inside, ...UNROUTED]) };
  });
}

export function slicesOf({ address, egress = [], routing }: Vip, self: string, links: Link[]): Slices {
  const others = egress.flatMap(({ node, via: text, firstPort }) => {
    const via = parseAddress(text);
    return node !== self && via?.family === address.family ? { via: routing ? hopTo(via, links) : via, firstPort } : [];
  });
  return { own: egress.find(({ node }) => node === self)?.firstPort, others };
}
