/**
 * The ingress hook comes before conntrack, and cannot query it. So these rules record this node's direct flows in sets.
 * An element lasts as long as its conntrack entry.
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
  isDnatted,
  isUdp,
  isValid,
  rule,
  TCP,
  tcpFlags,
} from '../fields.ts';
import { flowIn, flowKeyOf } from './flow-keys.ts';
import { named } from './ingress-sets.ts';

/**
 * A rule cannot copy a conntrack timeout, so it rounds up to one of the `steps`, which are the timeouts of Linux and
 * kube-proxy. A TCP connection with at most `closed` seconds left has seen a RST, or a FIN from both ends.
 */
export const FLOW_SECONDS = { closed: 30, steps: [180, 300, 3600, 86_400, 432_000], longest: 2_592_000, margin: 10 };

const [NFT_CT_STATUS, NFT_CT_EXPIRATION, IPS_ASSURED] = [2, 5, 0x4];
const isUnassured = compare(masked(ct(NFT_CT_STATUS, Type.word), IPS_ASSURED), '==', 0);
const endsWithin = (seconds: number): Rule => compare(sortable(ct(NFT_CT_EXPIRATION, Type.word)), '<=', seconds * 1000);

/** Records a flow. Unanswered flows go into the set `opening`, so that a flood of them crowds no others out. */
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
    // The last ACK gives a closed connection two more minutes in conntrack, during which the client may reuse its port.
    rule(isTcp, endsWithin(steps[0]!), isIn(key, 'closed'), accept),
    ...steps.map((seconds) => rule(endsWithin(seconds), keepFor(seconds), accept)),
    keepFor(longest),
  ];
}

/**
 * Only a packet that the ingress has marked as taken may begin a flow. Any other matched a stale element, or raced with
 * a commit.
 */
function checkRules(family: Family): Rule[] {
  const key = flowKeyOf(flowIn('request', family));
  return [
    rule(isNotIn([inLink], 'links'), accept),
    rule(isDnatted, verdict({ goto: named(family, 'copy_request') })),
    rule(isNoSyn, forget('opening', key)),
    // The client has reused the port for a connection that another node has.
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

/** The first rule of a base chain. Requests reach it after conntrack, and replies after their NAT is reversed. */
export function ownFlowEntry(family: Family, packet: 'request' | 'reply'): Rule {
  const { vip, protocol, port } = flowIn(packet, family);
  const isRouted = isIn([vip, protocol, port], named(family, 'routed'));
  if (packet === 'reply') return rule(isReply, isRouted, isDnatted, verdict({ goto: named(family, 'copy_reply') }));
  return rule(isRouted, isIn([vip], named(family, 'vips')), verdict({ goto: named(family, 'check') }));
}
