/** The maps in which a node remembers the pod of each client of a Service with `sessionAffinity: ClientIP`. */
import type { Address, Family } from '../../../api/values/address.ts';
import { shortHash } from '../../../lib/hash.ts';
import {
  compare,
  constant,
  dnatByPair,
  type Field,
  hashOf,
  literal,
  remember,
  type Rule,
} from '../../linux/nftables/expressions.ts';
import { type Bytes, encode, PROTOCOLS, type SetType, Type } from '../../linux/nftables/sets.ts';
import { Like, typeOf } from '../../linux/nftables/typeof.ts';
import type { Listener } from '../listeners.ts';
import type { Target } from '../targets.ts';
import { ANY_HASH, type ChoiceMap, clientOf, IP, port, protocol, rule } from './fields.ts';
import { likeVipWords, vipWordsIn, vipWordsOf } from './vip-words.ts';

/** Each rule gives its Service's timeout. Once a map is full, a hash of the address alone picks a new client's pod. */
const SIZE = { timeoutSeconds: 10_800, dynamicSize: 262_144, isKept: true };

/**
 * The seed stands for the whole VIP and the protocol, as nft has too few registers to hash them in the rule. A client that
 * must get a pod on this node is remembered apart from one that may get any.
 */
export const clientSeedOf = ({ vip, protocol }: Pick<Listener, 'vip' | 'protocol'>, among: ChoiceMap): number =>
  parseInt(shortHash(`${vip.text} ${protocol} ${among}`, 7), 16);

export const clientKeyOf = (family: Family, seed: number): Field[] => [
  hashOf([IP[family].source], ANY_HASH, seed),
  ...vipWordsIn(family),
  port,
];

/** nft 1.0.6 cannot load a rule that writes an IPv6 address and a port into one map, so each has its own. */
export function clientsOf(family: Family, value?: Family | 'port'): SetType {
  const description = typeOf([Like.word, ...likeVipWords(family), Like.port], value && [Like[value]]);
  const key = clientKeyOf(family, 0).map(({ type }) => type);
  return { key, value: value && [Type[value]], description, ...SIZE };
}

/** What the keys of all clients of a listener have in common. */
export const clientRoute = (vip: Address, listenerPort: number): Bytes =>
  vipWordsOf(vip) + encode([Type.port, Type.port], [listenerPort, 0]).slice(0, 4);

export const routeOfClient = (key: Bytes): Bytes => key.slice(4);

/** A client that the maps know keeps its pod, as writing an element that exists only restarts its timeout. */
export function affinityRules(listener: Listener, among: ChoiceMap, targets: Target[]): Rule[] {
  const [{ family }, wire, seconds] = [listener.vip, PROTOCOLS[listener.protocol], listener.affinitySeconds];
  const key = clientKeyOf(family, clientSeedOf(listener, among));
  return targets.map((target, index) =>
    rule(
      compare(hashOf(clientOf(family, true), targets.length), '==', index),
      compare(protocol, '==', wire),
      remember('update', 'client_pods', key, { value: constant(target.address), seconds }),
      remember('update', 'client_ports', key, { value: literal(Type.port, target.port), seconds }),
      dnatByPair(family, key, 'client_pods', 'client_ports'),
    ),
  );
}
