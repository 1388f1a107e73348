/**
 * nft 1.0.6 cannot load a rule that writes to a map whose key exceeds 16 bytes. So such a key has only some 32-bit
 * words of the VIP: for IPv6, the one with the subnet ID and the last one.
 */
import type { Address, Family } from '../../../api/values/address.ts';
import { type Field, payload } from '../../linux/nftables/expressions.ts';
import { type Bytes, Type } from '../../linux/nftables/sets.ts';
import { Like } from '../../linux/nftables/typeof.ts';
import { IP } from './fields.ts';

const OFFSETS = { IPv4: [0], IPv6: [4, 12] };
const IN_IPV6_HEADER = OFFSETS.IPv6.map((offset) => 24 + offset);

export const vipWordsIn = (family: Family): Field[] =>
  family === 'IPv4' ? [IP.IPv4.destination] : IN_IPV6_HEADER.map((at) => payload('network', at, Type.long));

export const likeVipWords = (family: Family): Buffer[] =>
  family === 'IPv4' ? [Like.IPv4] : IN_IPV6_HEADER.map((at) => Like.bytesAt('network', at, 4));

export const vipWordsOf = (vip: Address): Bytes =>
  OFFSETS[vip.family].map((offset) => Type[vip.family].encode(vip).slice(offset, offset + 4)).join('');
