/** The rules by which the kernel answers heartbeats. */
import type { Family } from '../../../api/values/address.ts';
import { DISCARD_PORT, HEARTBEAT_HOP_LIMIT } from '../../linux/heartbeat-frames.ts';
import {
  compare,
  hasFlag,
  isForThisNode,
  isIn,
  notrack,
  overwritePorts,
  resetTcp,
  type Rule,
  verdict,
  verdictFrom,
} from '../../linux/nftables/expressions.ts';
import { PROTOCOLS } from '../../linux/nftables/sets.ts';
import type { Parts } from './parts.ts';
import {
  accept,
  drop,
  inLink,
  IP,
  isForThisMac,
  isTcp,
  port,
  protocol,
  rule,
  sourcePort,
  TCP,
  tcpFlags,
} from './fields.ts';
import { element } from './table-sets.ts';

const isVouchedFor = (family: Family): Rule => isIn([IP[family].destination, inLink], 'vouched');

/**
 * `entry` sends a heartbeat, or the answer to one, to `chain`. `end` drops the answer at input, before the host's
 * firewall. It cannot be dropped earlier: with br_netfilter, prerouting runs before the agent's socket on a bridge sees
 * it. `exit` keeps this node's own answers from conntrack, which would drop them while its table is full.
 */
export function heartbeatRules(family: Family, from: number): { entry: Rule; chain: Rule[]; end: Rule; exit: Rule } {
  const hasPorts = rule(isTcp, compare(port, '==', DISCARD_PORT), compare(sourcePort, '==', from));
  const isAnswer = rule(hasFlag(tcpFlags, TCP.rst), isVouchedFor(family));
  return {
    entry: rule(hasPorts, isForThisMac, verdict({ jump: 'heartbeat' })),
    chain: [
      verdictFrom([protocol], 'heartbeat_answers'),
      rule(isAnswer, notrack, accept),
      rule(isIn([IP[family].destination], 'vips'), drop),
    ],
    end: rule(hasPorts, isAnswer, drop),
    exit: rule(hasPorts, hasFlag(tcpFlags, TCP.rst), notrack),
  };
}

/**
 * The answer has its own chain, as it needs a module that the kernel may lack. A node with no rules would also send a
 * reset, from its closed port. Swapping the ports tells the two resets apart, and keeps the checksum valid.
 */
export const heartbeatAnswerParts = (family: Family, from: number): Parts => ({
  table: family,
  elements: [element(family, 'heartbeat_answers', [PROTOCOLS.TCP], { jump: 'answer_heartbeat' })],
  chains: [
    [
      'answer_heartbeat',
      () => [
        rule(
          compare(IP[family].hopLimit, '==', HEARTBEAT_HOP_LIMIT),
          compare(tcpFlags, '==', TCP.syn),
          isVouchedFor(family),
          isForThisNode,
          overwritePorts(DISCARD_PORT, from),
          resetTcp,
        ),
      ],
    ],
  ],
});
