/** The rules by which a node notices that one of its own pods leaves a SYN unanswered, whichever node has translated that. */
import type { Family } from '../../../api/values/address.ts';
import { forget, hasFlag, isIn, isNotIn, remember, type Rule, verdict } from '../../linux/nftables/expressions.ts';
import { type SetType, Type } from '../../linux/nftables/sets.ts';
import { IP, isSyn, isTcp, port, rule, sourcePort, TCP, tcpFlags } from './fields.ts';

/** The pods' ports that have had a SYN, and have sent no SYN-ACK since. It is empty while all is well. */
export const SUSPECTS = { set: 'suspects', seconds: 5 };

/** A port that has just answered is no suspect, which spares a busy pod an element for each connection. */
const ANSWERING_SECONDS = 0.25;
const MOST_PORTS = 1 << 16;

export function suspectSetsOf(family: Family): Record<string, SetType> {
  const common = { key: [Type[family], Type.port], dynamicSize: MOST_PORTS };
  return {
    answering: { ...common, timeoutSeconds: ANSWERING_SECONDS },
    [SUSPECTS.set]: { ...common, timeoutSeconds: SUSPECTS.seconds },
  };
}

/** `entry` comes after every translation of the destination, where a pod's reply still has its own address. */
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
