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

/** The ranges of a list must not overlap. With `admitsSelf`, a holder is admitted too, which connects from the VIP. */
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

/** Spreads a listener's flows over that many of its elements in a map. With `affinity`, all of a client's go to one. */
export function spreadRules(family: Family, map: ChoiceMap, choices: number, affinity = false): Rule[] {
  const { destination } = IP[family];
  const choice = hashOf(clientOf(family, affinity), choices, CHOICE_SEED);
  return [rule(hasPorts, dnatBy(family, [destination, protocol, port, choice], map))];
}

/** The same by weight. The last share takes whatever is left. */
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

/** For the new flows of a Service with no ready pod. */
export const refusalRules = (family: Family): Rule[] => [
  tallyDrop(family, 'no_backend'),
  count('no_backend'),
  rule(isTcp, resetTcp),
  rejectPort(family),
];

/** For a direct Service with no ready pod here. The ingress takes its flows only until it has that news too. */
export const NOT_HERE: Rule[] = [rule(isTaken, drop)];

/**
 * For a segment that no node has. A pod's kernel answers it with a reset, or goes on with a connection that was only
 * forgotten. Where connection tracking picks up no connection in the middle, the node sends the reset.
 */
export const RESET: Rule[] = [count('resets'), rule(isInvalid, isTcp, resetTcp), accept];
