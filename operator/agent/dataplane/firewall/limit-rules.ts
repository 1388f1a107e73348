/** The rules that limit each client's connections. They see a flow's first packet, on the node that translates it. */
import type { Family } from '../../../api/values/address.ts';
import {
  count,
  hashOf,
  isIn,
  isNotIn,
  isOverCount,
  isOverRate,
  meter,
  type Field,
  type Rule,
  verdict,
} from '../../linux/nftables/expressions.ts';
import { PROTOCOLS, type SetType, Type } from '../../linux/nftables/sets.ts';
import { Like, typeOf } from '../../linux/nftables/typeof.ts';
import type { Limits, NodeListener } from '../listeners.ts';
import { ANY_HASH, clientPrefixOf, IP, rule } from './fields.ts';
import { digestOf, type NamedChain, type Parts } from './parts.ts';
import { element } from './table-sets.ts';

/** The size of each set. While one is full, new clients are not limited, so that spoofed sources lock nobody out. */
export const MOST_CLIENTS = 65_536;
/**
 * `ct count` adds even a refused attempt to a client's list of connections, and prunes few at a time. So for a client
 * at its limit, only this many attempts a second are checked, and the rest are dropped.
 */
const ATTEMPTS_WHEN_CROWDED = 500;

export function limitSetsOf(family: Family): Record<string, SetType> {
  const set = {
    key: [Type.word, Type[family]],
    description: typeOf([Like.word, Like[family]]),
    dynamicSize: MOST_CLIENTS,
    isKept: true,
  };
  // A rate's token bucket refills in a second. Counts need no timeout: the kernel deletes one when its connections end.
  return {
    client_counts: set,
    client_rates: { ...set, timeoutSeconds: 2 },
    crowded_clients: { ...set, timeoutSeconds: 2 },
  };
}

/** An element keeps the limit that it was made with, so the limit is part of the key. */
function keyOf(family: Family, scope: string, limit: number): Field[] {
  const seed = parseInt(digestOf(`${scope} ${limit}`).slice(0, 7), 16);
  return [hashOf([IP[family].destination], ANY_HASH, seed), clientPrefixOf(family)];
}

const countIfSetFull = (key: Field[], set: string): Rule => rule(isNotIn(key, set), count('untracked'));

function chainsOf(family: Family, { scope, open, perSecond }: Limits): NamedChain[] {
  const digest = digestOf(`${scope} ${open} ${perSecond}`);
  const [byRate, byCount] = [keyOf(family, scope, perSecond ?? 0), keyOf(family, scope, open ?? 0)];
  const overLimit = verdict({ goto: 'over_limit' });
  const crowding: NamedChain = [
    `crowded_${digest}`,
    () => [meter('update', 'crowded_clients', byCount, isOverRate(ATTEMPTS_WHEN_CROWDED)), overLimit],
  ];
  const rateRules = (most: number): Rule[] => [
    rule(meter('update', 'client_rates', byRate, isOverRate(most)), verdict({ goto: 'over_rate' })),
    countIfSetFull(byRate, 'client_rates'),
  ];
  const countRules = (most: number): Rule[] => [
    // A lookup also runs the element's rate limit, so this matches only the attempts beyond `ATTEMPTS_WHEN_CROWDED`.
    rule(isIn(byCount, 'crowded_clients'), overLimit),
    rule(meter('add', 'client_counts', byCount, isOverCount(most)), verdict({ goto: crowding[0] })),
    countIfSetFull(byCount, 'client_counts'),
  ];
  return [
    [`limits_${digest}`, () => [...(perSecond ? rateRules(perSecond) : []), ...(open ? countRules(open) : [])]],
    ...(open ? [crowding] : []),
  ];
}

export function limitParts({ vip, protocol, port, limits }: NodeListener): Parts | undefined {
  if (!limits) return undefined;
  const chains = chainsOf(vip.family, limits);
  const elements = [element(vip.family, 'limits', [vip, PROTOCOLS[protocol], port], { jump: chains[0]![0] })];
  return { table: vip.family, elements, chains };
}
