/** The rules by which pods leave from a VIP, and by which the replies find their node. */
import { type Address, type Family, formatRange } from '../../../api/values/address.ts';
import { lastPortOf } from '../../../core/egress/port-slices.ts';
import {
  compare,
  literal,
  setMark,
  type Field,
  isIn,
  isNotIn,
  isOneOf,
  markPacket,
  nextHopOf,
  payload,
  rangesOf,
  type Rule,
  snatTo,
} from '../../linux/nftables/expressions.ts';
import { PROTOCOLS, Type } from '../../linux/nftables/sets.ts';
import type { EgressPods, RemoteSlice } from '../egress/plan.ts';
import { MARK, markOfLink } from '../marks.ts';
import { digestOf, type NamedChain, type Parts } from './parts.ts';
import {
  drop,
  inLink,
  IP,
  isIcmp,
  isReply,
  isTranslated,
  leave,
  outLink,
  port,
  protocol,
  quotedListenerOf,
  rule,
} from './fields.ts';
import { markOf } from './handover/hop-marks.ts';
import { ingressElement, ofFamily } from './handover/ingress-sets.ts';
import { goTo } from './handover/ingress-table.ts';
import { element } from './table-sets.ts';

const WITH_PORTS = [PROTOCOLS.TCP, PROTOCOLS.UDP];
/** Where a ping has its identifier, which is translated as a port is. */
const PING_ID_AT = 4;

export const egressProtocolsOf = (family: Family): number[] => [...WITH_PORTS, IP[family].icmp];

/** Returns for every packet that, by its addresses, is not on its way from a pod to a chosen destination. */
function outsideOnly({ vip: { family }, inside, to }: EgressPods): Rule[] {
  const { destination } = IP[family];
  return [
    rule(isTranslated, leave),
    // Another machine could send with a pod's address.
    rule(isIn([inLink], 'shared_links'), leave),
    rule(isIn([destination], 'vips'), leave),
    rule(isIn([destination], rangesOf(family, inside)), leave),
    ...(to ? [rule(isNotIn([destination], rangesOf(family, to)), leave)] : []),
  ];
}

/** Until the node has its source ports, a connection waits rather than leave from another address. */
function leaveRules(egress: EgressPods, firstPort: number | undefined): Rule[] {
  const { vip, inside } = egress;
  const translate = (first: number): Rule[] =>
    egressProtocolsOf(vip.family).map((each) =>
      rule(compare(protocol, '==', each), snatTo(vip, [first, lastPortOf(first)])),
    );
  return [
    ...outsideOnly(egress),
    // The way to a pod is a link of the CNI's, or leads through another node.
    rule(isNotIn([outLink], 'shared_links'), leave),
    rule(isIn([nextHopOf(vip.family)], rangesOf(vip.family, inside)), leave),
    ...(firstPort === undefined ? [drop] : translate(firstPort)),
  ];
}

/** `linkNumber` is that of the VIP's link, if it is a second one. */
export function egressParts(egress: EgressPods, firstPort: number | undefined, linkNumber: number | undefined): Parts {
  const { vip, pods, inside, to } = egress;
  const { family } = vip;
  const destinations = `${inside.map(formatRange).join()} ${to?.map(formatRange).join()}`;
  const leaving = `leave_${digestOf(`${vip.text} ${firstPort} ${destinations}`)}`;
  const parts: Parts = {
    table: family,
    chains: [[leaving, () => leaveRules(egress, firstPort)]],
    elements: pods.map((pod) => element(family, 'egress_pods', [pod], { jump: leaving })),
  };
  if (linkNumber === undefined) return parts;
  const mark = markPacket(MARK.all, markOfLink(linkNumber) | MARK.unlessRouted);
  const marking = `leave_by_${digestOf(`${linkNumber} ${destinations}`)}`;
  parts.chains.push([marking, () => [rule(isReply, leave), ...outsideOnly(egress), mark]]);
  for (const pod of pods)
    parts.elements.push(
      element(family, 'egress_links', [pod], { jump: marking }),
      element(family, 'egress_marked', [pod]),
    );
  return parts;
}

function replyRules(family: Family, slices: RemoteSlice[]): Rule[] {
  const { errors, echoReply, icmp, quotedPortAt } = IP[family];
  const [, quotedProtocol, quotedPort] = quotedListenerOf(family);
  const idAt = (offset: number): Field => payload('transport', offset + PING_ID_AT, Type.short);
  const kinds: [test: Rule, port: Field][] = [
    [isOneOf(protocol, WITH_PORTS), port],
    [isIcmp(family, [echoReply]), idAt(0)],
    [rule(isIcmp(family, errors), compare(quotedProtocol, '!=', icmp)), quotedPort],
    [rule(isIcmp(family, errors), compare(quotedProtocol, '==', icmp)), idAt(quotedPortAt)],
  ];
  return kinds.flatMap(([test, field]) =>
    slices.map(({ via, firstPort }) =>
      rule(
        test,
        compare(field, '>=', firstPort),
        compare(field, '<=', lastPortOf(firstPort)),
        setMark(literal(Type.mark, markOf(via))),
        goTo(family, 'hand_over'),
      ),
    ),
  );
}

/** Whichever node receives a reply hands it to the node that has its port. No listener has a port among those. */
export function egressReplyParts(vip: Address, slices: RemoteSlice[]): Parts {
  const { family } = vip;
  const content = slices.map(({ via, firstPort }) => `${via.text} ${firstPort}`).join();
  const chain: NamedChain = [`return_${digestOf(content)}`, () => ofFamily(family, replyRules(family, slices))];
  const elements = [ingressElement(family, 'egress_replies', [vip], { jump: chain[0] })];
  return { table: 'inet', chains: [chain], elements, hops: slices.map(({ via }) => via) };
}
