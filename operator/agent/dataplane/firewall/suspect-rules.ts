/** The rules that detect when one of this node's pods leaves a SYN unanswered, whichever node did the DNAT. */
import type { Family } from '../../../api/values/address.ts';
import { forget, hasFlag, isIn, isNotIn, remember, type Rule, verdict } from '../../linux/nftables/expressions.ts';
import { type SetType, Type } from '../../linux/nftables/sets.ts';
import { IP, isSyn, isTcp, port, rule, sourcePort, TCP, tcpFlags } from './fields.ts';

/** The set of pod ports that have received a SYN and sent no SYN-ACK since. It is empty while all is well. */
export const SUSPECTS = { set: 'suspects', seconds: 5 };

/** A port is not suspected for this long after it has answered, which spares a busy pod one element per connection. */
const ANSWERING_SECONDS = 0.25;
const MOST_PORTS = 1 << 16;

export function suspectSetsOf(family: Family): Record<string, SetType> {
  const common = { key: [Type[family], Type.port], dynamicSize: MOST_PORTS };
  return {
    answering: { ...common, timeoutSeconds: ANSWERING_SECONDS },
    [SUSPECTS.set]: { ...common, timeoutSeconds: SUSPECTS.seconds },
  };
}

/** `entry` must come after all DNAT, at a point where a pod's reply still has the pod's own address. */
export function suspectRules(family: Family): { entry: Rule; chain: Rule[] } {
  const [to, from] = [
    [IP[family].destination, port],
    [IP[family].source, sourcePort],
  ];
  return {
    entry: rule(isTcp, hasFlag(tcpFlags, TCP.syn), verdict({ jump: 'suspect' })),
    chain: [
      rule(isSyn, isIn(to, 'watched'), isNotIn(to, 'answering'), remember('add', SUSPECTS.set, to)),
      rule(
        isTcp,
        hasFlag(tcpFlags, TCP.ack),
        isIn(from, 'watched'),
        remember('update', 'answering', from),
        forget(SUSPECTS.set, from),
      ),
    ],
  };
}
