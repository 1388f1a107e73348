/**
 * The ingress comes before connection tracking, and cannot ask it. So these rules copy into sets which direct flows this
 * node has. An element lasts as long as its flow does in connection tracking.
 */
import type { Family } from '../../../../api/values/address.ts';
import {
  compare,
  ct,
  forget,
  hasFlag,
  isIn,
  isNotIn,
  masked,
  remember,
  type Rule,
  sortable,
  verdict,
} from '../../../linux/nftables/expressions.ts';
import { Type } from '../../../linux/nftables/sets.ts';
import {
  accept,
  drop,
  inLink,
  isForThisMac,
  isNoSyn,
  isNotTaken,
  isReply,
  isSyn,
  isTcp,
  isTranslated,
  isUdp,
  isValid,
  rule,
  TCP,
  tcpFlags,
} from '../fields.ts';
import { flowIn, flowKeyOf } from './flow-keys.ts';
import { named } from './ingress-sets.ts';

/**
 * A rule cannot copy a timeout, so it rounds up to one of the `steps`, which are those of Linux and of kube-proxy. A TCP
 * connection with no more than `closed` left has seen a reset, or a FIN from both ends.
 */
export const FLOW_SECONDS = { closed: 30, steps: [180, 300, 3600, 86_400, 432_000], longest: 2_592_000, margin: 10 };

const IPS_ASSURED = 0x4;
const isUnassured = compare(masked(ct(2, Type.word), IPS_ASSURED), '==', 0);
const endsWithin = (seconds: number): Rule => compare(sortable(ct(5, Type.word)), '<=', seconds * 1000);

/** Flows with no answer yet have a set of their own, so that a flood of them crowds no others out. */
function copyRules(family: Family, packet: 'request' | 'reply'): Rule[] {
  const key = flowKeyOf(flowIn(packet, family));
  const { closed, steps, longest, margin } = FLOW_SECONDS;
  const keepFor = (seconds: number): Rule => remember('update', 'flows', key, { seconds: seconds + margin });
  const isEnding = rule(isTcp, endsWithin(closed));
  return [
    rule(isEnding, hasFlag(tcpFlags, TCP.rst), forget('flows', key), forget('opening', key), accept),
    rule(isUnassured, remember('update', 'opening', key)),
    rule(isUnassured, accept),
    rule(isEnding, remember('update', 'closed', key), keepFor(closed), accept),
    // The last acknowledgement gives a closed connection two more minutes, in which the client may use its port again.
    rule(isTcp, endsWithin(steps[0]!), isIn(key, 'closed'), accept),
    ...steps.map((seconds) => rule(endsWithin(seconds), keepFor(seconds), accept)),
    keepFor(longest),
  ];
}

/** Only a packet that the ingress has taken may begin a flow. Any other has met an outdated element, or a commit. */
function checkRules(family: Family): Rule[] {
  const key = flowKeyOf(flowIn('request', family));
  return [
    rule(isNotIn([inLink], 'links'), accept),
    rule(isTranslated, verdict({ goto: named(family, 'copy_request') })),
    rule(isNoSyn, forget('opening', key)),
    // The client uses the port again, for a connection that another node has.
    rule(isNoSyn, isIn(key, 'closed'), forget('flows', key), forget('closed', key), drop),
    rule(isNotTaken, isValid, forget('flows', key), forget('opening', key)),
    rule(isNotTaken, isForThisMac, drop),
    ...[isSyn, isUdp].map((isFirst) => rule(isFirst, remember('update', 'opening', key))),
  ];
}

export const ownFlowChains = (family: Family): Record<string, Rule[]> => ({
  check: checkRules(family),
  copy_request: copyRules(family, 'request'),
  copy_reply: copyRules(family, 'reply'),
});

/** The first rules of the base chains after connection tracking, and after the translation of a reply. */
export function ownFlowEntry(family: Family, packet: 'request' | 'reply'): Rule {
  const { vip, protocol, port } = flowIn(packet, family);
  const isRouted = isIn([vip, protocol, port], named(family, 'routed'));
  if (packet === 'reply') return rule(isReply, isRouted, isTranslated, verdict({ goto: named(family, 'copy_reply') }));
  return rule(isRouted, isIn([vip], named(family, 'vips')), verdict({ goto: named(family, 'check') }));
}
