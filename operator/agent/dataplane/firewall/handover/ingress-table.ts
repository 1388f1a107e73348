/**
 * The fixed parts of the tables that hand packets to other nodes. `inet berth` decides at an interface's ingress, and
 * marks the packet. `netdev berth` comes next and sends it, as only that family has `fwd`.
 */
import { FAMILIES, type Family } from '../../../../api/values/address.ts';
import { SEARCH_HOP_LIMITS } from '../../../../core/forwarding/search.ts';
import {
  compare,
  count,
  hasFlag,
  inFragmentHeader,
  isIn,
  isNotIn,
  literal,
  markPacket,
  packetMark,
  payload,
  remember,
  type Rule,
  setHopLimit,
  setMark,
  valueIn,
  verdict,
  verdictFrom,
} from '../../../linux/nftables/expressions.ts';
import { Type } from '../../../linux/nftables/sets.ts';
import type { Schema } from '../../../linux/nftables/table.ts';
import { MARK } from '../../marks.ts';
import {
  accept,
  drop,
  inLink,
  IP,
  isEthernet,
  isFromOutside,
  isFromPeer,
  isIcmp,
  isTaken,
  isUdp,
  port,
  protocol,
  quotedListenerOf,
  rule,
  toMac,
} from '../fields.ts';
import { datagramKeyOf } from './flow-keys.ts';
import { DETOUR } from './hop-marks.ts';
import { INGRESS_SETS, named, ofFamily } from './ingress-sets.ts';
import { ownFlowChains } from './own-flow-rules.ts';
import { pinKeyOf } from './pins.ts';

const [ETH_P_8021Q, VLAN_VID_MASK] = [0x8100, 0x0fff];
/** Matches VLAN-tagged frames. A trunk's ingress sees them too, and they arrive again on their VLAN's interface. */
const isTagged = rule(
  isEthernet,
  compare(payload('link', 12, Type.short), '==', ETH_P_8021Q),
  hasFlag(payload('link', 14, Type.short), VLAN_VID_MASK),
);

const FRAGMENT = {
  IPv4: { field: payload('network', 6, Type.short), offset: 0x1fff, more: 0x2000 },
  IPv6: { field: inFragmentHeader(2, Type.short), offset: 0xfff8, more: 0x0001 },
};

/** A packet with a hop's mark goes to `hand_over`: through `pin` if it is from outside, or else through `pass_on`. */
export const goTo = (family: Family, chain: 'hand_over' | 'pin' | 'pass_on'): Rule =>
  verdict({ goto: named(family, chain) });

/** Marks a packet as served by this node, which may begin a flow for it. */
export const take = rule(setMark(literal(Type.mark, MARK.taken)), accept);

function chainsOf(family: Family): Record<string, Rule[]> {
  const { destination, hopLimit, errors } = IP[family];
  const { field, offset, more } = FRAGMENT[family];
  const [listener, quoted, datagram] = [[destination, protocol, port], quotedListenerOf(family), datagramKeyOf(family)];
  const [isError, handOver, { first, last }] = [isIcmp(family, errors), goTo(family, 'hand_over'), SEARCH_HOP_LIMITS];
  const set = (name: string): string => named(family, name);
  return {
    arrive: [
      rule(isTagged, accept),
      rule(isEthernet, isNotIn([toMac], 'own_macs'), accept),
      // A packet comes twice on a bridge: at its port, and at the bridge itself.
      rule(isTaken, accept),
      rule(hasFlag(field, offset), setMark(valueIn(datagram, 'fragments', Type.mark)), accept),
      verdictFrom(listener, set('sources')),
      verdictFrom([inLink], set('learning_links')),
      // A node with no rules may have sent a search's packet back to the router. Keep it from starting a new search.
      rule(
        compare(hopLimit, '>', last + 1),
        compare(hopLimit, '<=', first),
        isFromOutside,
        setHopLimit(family, last + 1),
      ),
      verdictFrom(listener, set('routes')),
      rule(isError, verdictFrom(quoted, set('error_routes'))),
      // A pod's listener or an egress port has only one node. A peer's packet is never sent on, so that two nodes that
      // disagree do not bounce it.
      rule(isFromPeer, accept),
      rule(setMark(valueIn(listener, set('hops'), Type.mark)), handOver),
      rule(isError, setMark(valueIn(quoted, set('error_hops'), Type.mark)), handOver),
      verdictFrom([destination], set('egress_replies')),
    ],
    pin: [rule(isUdp, remember('update', set('pins'), pinKeyOf(family), { value: packetMark })), handOver],
    pass_on: [rule(count(set('passed_on')), handOver)],
    hand_over: [
      rule(compare(hopLimit, '<', 2), drop),
      rule(hasFlag(field, more), verdict({ goto: set('first_fragment') })),
      accept,
    ],
    // Only the first fragment has the ports. Without reassembly the others follow it, unless they arrive before it.
    first_fragment: [
      rule(isIn([inLink], 'reassembling_links'), markPacket(DETOUR, DETOUR), accept),
      remember('update', 'fragments', datagram, { value: packetMark }),
      accept,
    ],
    ...ownFlowChains(family),
  };
}

export const ingressSchema = (name: string, timeoutSeconds: number): Schema => ({
  family: 'inet',
  name,
  counters: FAMILIES.map((family) => named(family, 'passed_on')),
  sets: {
    ...Object.fromEntries(FAMILIES.map((family) => [named(family, 'vips'), { key: [Type[family]], timeoutSeconds }])),
    ...INGRESS_SETS,
  },
  chains: Object.fromEntries(
    FAMILIES.flatMap((family) =>
      Object.entries(chainsOf(family)).map(([chain, rules]) => [
        named(family, chain),
        { rules: ofFamily(family, rules) },
      ]),
    ),
  ),
});

export const HOPS_MAP = { key: [Type.mark], value: 'verdict' as const };

export const senderSchema = (name: string): Schema => ({
  family: 'netdev',
  name,
  counters: [],
  sets: { hops: HOPS_MAP },
  chains: {},
});
