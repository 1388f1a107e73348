/** The map `pins` records which node each UDP flow was sent to, which keeps flows in place through an eviction. */
import type { Address, Family } from '../../../../api/values/address.ts';
import { type Field, hashOf, payload } from '../../../linux/nftables/expressions.ts';
import { type Bytes, type Element, type SetType, Type } from '../../../linux/nftables/sets.ts';
import { Like, typeOf } from '../../../linux/nftables/typeof.ts';
import { ANY_HASH, IP } from '../fields.ts';
import { likeVipWords, vipWordsIn, vipWordsOf } from '../vip-words.ts';
import { markOf } from './hop-marks.ts';

/** A pin expires after the same idle time as its conntrack entry. A full map only prevents new pins. */
const SIZE = { timeoutSeconds: 120, dynamicSize: 262_144 };

export const pinKeyOf = (family: Family): Field[] => [
  hashOf([IP[family].source, IP[family].destination], ANY_HASH),
  ...vipWordsIn(family),
  payload('transport', 0, Type.long),
];

export function pinsOf(family: Family): SetType {
  const description = typeOf([Like.word, ...likeVipWords(family), Like.bytesAt('transport', 0, 4)], [Like.mark]);
  return { key: pinKeyOf(family).map(({ type }) => type), value: [Type.mark], description, isKept: true, ...SIZE };
}

/** What all pins from one listener to one node have in common. */
export const pinRoute = (vip: Address, port: number, via: Address): Bytes =>
  vipWordsOf(vip) + Type.port.encode(port) + Type.mark.encode(markOf(via));

/** The `pinRoute` of a pin in the kernel: the pin without the hash and the client's port. */
export const routeOfPin = ([key, mark]: Element): Bytes => key.slice(4, -4) + key.slice(-2) + mark;
