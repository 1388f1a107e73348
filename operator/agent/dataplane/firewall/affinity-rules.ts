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
import type { NodeListener } from '../listeners.ts';
import type { Target } from '../targets.ts';
import { ANY_HASH, type ChoiceMap, clientOf, IP, port, protocol, rule } from './fields.ts';
import { likeVipWords, vipWordsIn, vipWordsOf } from './vip-words.ts';

/** Each rule sets its Service's own timeout. Once a map is full, a hash of a new client's address picks its pod. */
const SIZE = { timeoutSeconds: 10_800, dynamicSize: 262_144, isKept: true };

/**
 * The hash seed encodes the whole VIP and the protocol, as nft has too few registers to hash them in the rule. It also
 * encodes `among`, so that a client that must get a local pod has another entry than one that may get any.
 */
export const clientSeedOf = ({ vip, protocol }: Pick<NodeListener, 'vip' | 'protocol'>, among: ChoiceMap): number =>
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

/** A known client keeps its pod, as updating an existing element only restarts its timeout. */
export function affinityRules(listener: NodeListener, among: ChoiceMap, targets: Target[]): Rule[] {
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
