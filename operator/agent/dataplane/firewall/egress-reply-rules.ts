/** The rules by which the replies to a pod's connections find its node. */
import type { Address, Family } from '../../../api/values/address.ts';
import { lastPortOf } from '../../../core/egress/port-slices.ts';
import {
  compare,
  type Field,
  isOneOf,
  literal,
  payload,
  type Rule,
  setMark,
} from '../../linux/nftables/expressions.ts';
import { Type } from '../../linux/nftables/sets.ts';
import type { RemoteSlice } from '../egress/plan.ts';
import { IP, isIcmp, port, PORT_PROTOCOLS, protocol, quotedListenerOf, rule } from './fields.ts';
import { markOf } from './handover/hop-marks.ts';
import { ingressElement, ofFamily } from './handover/ingress-sets.ts';
import { goTo } from './handover/ingress-table.ts';
import { digestOf, type NamedChain, type Parts } from './parts.ts';

/** The offset of an ICMP echo's identifier, which NAT translates like a port. */
const PING_ID_AT = 4;

function replyRules(family: Family, slices: RemoteSlice[]): Rule[] {
  const { errors, echoReply, icmp, quotedPortAt } = IP[family];
  const [, quotedProtocol, quotedPort] = quotedListenerOf(family);
  const idAt = (offset: number): Field => payload('transport', offset + PING_ID_AT, Type.short);
  const kinds: [test: Rule, port: Field][] = [
    [isOneOf(protocol, PORT_PROTOCOLS), port],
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

/** Whichever node receives a reply hands it to the node whose slice has its port. No listener has a port in a slice. */
export function egressReplyParts(vip: Address, slices: RemoteSlice[]): Parts {
  const { family } = vip;
  const content = slices.map(({ via, firstPort }) => `${via.text} ${firstPort}`).join();
  const chain: NamedChain = [`return_${digestOf(content)}`, () => ofFamily(family, replyRules(family, slices))];
  const elements = [ingressElement(family, 'egress_replies', [vip], { jump: chain[0] })];
  return { table: 'inet', chains: [chain], elements, hops: slices.map(({ via }) => via) };
}
