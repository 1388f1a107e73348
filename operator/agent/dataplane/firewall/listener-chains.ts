/** The chains that listeners share: for their source ranges, for the choice of a backend, and for the lack of one. */
import type { Family, Range } from '../../../api/values/address.ts';
import {
  compare,
  count,
  dnatBy,
  hashOf,
  isIn,
  rangesOf,
  rejectPort,
  resetTcp,
  type Rule,
  sortable,
  verdict,
} from '../../linux/nftables/expressions.ts';
import type { Clients } from '../listeners.ts';
import { type Share, SHARE_HASH } from '../shares.ts';
import { tallyDrop } from './count-rules.ts';
import {
  accept,
  type ChoiceMap,
  clientOf,
  drop,
  hasPorts,
  IP,
  isInvalid,
  isTaken,
  isTcp,
  leave,
  port,
  protocol,
  rule,
} from './fields.ts';

/** The seed of the hash that picks a pod. */
export const CHOICE_SEED = 1;

/** The ranges of a list must not overlap. `admitsSelf` admits VIPs as sources too, as a holder connects from one. */
export function sourceRules(family: Family, { admits, denies }: Clients, admitsSelf: boolean): Rule[] {
  const isAmong = (ranges: Range[]): Rule => isIn([IP[family].source], rangesOf(family, ranges));
  const denying = denies ? [rule(isAmong(denies), verdict({ goto: 'denied' }))] : [];
  if (!admits) return denying;
  return [
    ...denying,
    rule(isAmong(admits), leave),
    ...(admitsSelf ? [rule(isIn([IP[family].source], 'vips'), leave)] : []),
    verdict({ goto: 'closed' }),
  ];
}

/** Spreads a listener's flows over its `choices` elements in `map`. With `affinity`, a client always gets the same. */
export function spreadRules(family: Family, map: ChoiceMap, choices: number, affinity = false): Rule[] {
  const { destination } = IP[family];
  const choice = hashOf(clientOf(family, affinity), choices, CHOICE_SEED);
  return [rule(hasPorts, dnatBy(family, [destination, protocol, port, choice], map))];
}

/** Spreads a listener's flows by weight. The last share takes whatever is left. */
export function shareRules(family: Family, map: ChoiceMap, shares: Share[]): Rule[] {
  const client = clientOf(family, false);
  return shares.map(({ limit, offset, count: choices }, index) => {
    const isInShare =
      index < shares.length - 1
        ? compare(sortable(hashOf(client, SHARE_HASH.modulus, SHARE_HASH.seed)), '<', limit)
        : [];
    const key = [IP[family].destination, protocol, port, hashOf(client, choices, CHOICE_SEED, offset)];
    return rule(hasPorts, isInShare, choices > 0 ? dnatBy(family, key, map) : verdict({ goto: 'refuse' }));
  });
}

/** Rejects the new flows of a Service with no ready pod. */
export const refusalRules = (family: Family): Rule[] => [
  tallyDrop(family, 'no_backend'),
  count('no_backend'),
  rule(isTcp, resetTcp),
  rejectPort(family),
];

/** Drops a direct Service's new flows on a node with no ready pod, until the ingress stops taking them too. */
export const NOT_HERE: Rule[] = [rule(isTaken, drop)];

/**
 * Handles a TCP segment whose connection no node has. It goes to a pod, whose kernel resets the connection, or
 * continues it if only conntrack had forgotten it. If conntrack does not pick up connections mid-stream, the node sends
 * the reset.
 */
export const RESET: Rule[] = [count('resets'), rule(isInvalid, isTcp, resetTcp), accept];
