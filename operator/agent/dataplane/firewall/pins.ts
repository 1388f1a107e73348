/** The map in which a node remembers which node it has sent each UDP flow to. */
import type { Address, Family } from '../../../api/values/address.ts';
import { type Field, hashOf, payload } from '../../linux/nftables/expressions.ts';
import { type Bytes, type Element, type SetType, Type } from '../../linux/nftables/sets.ts';
import { Like, typeOf } from '../../linux/nftables/typeof.ts';
import { IP } from './fields.ts';

/** A flow is forgotten after as much silence as connection tracking allows it. A full map only stops new pins. */
const SIZE = { timeoutSeconds: 120, dynamicSize: 262_144 };

/**
 * nft 1.0.6 cannot load a rule that writes a map with a key of over 16 bytes. So the key is a hash of the addresses,
 * these words of the VIP, and the ports. Those of IPv6 are the subnet's number and the end of the address.
 */
const VIP_WORDS = { IPv4: [0], IPv6: [4, 12] };
const IPV6_PARTS = VIP_WORDS.IPv6.map((word) => 24 + word);

export const pinKeyOf = (family: Family): Field[] => [
  hashOf([IP[family].source, IP[family].destination], 2 ** 32 - 1),
  ...(family === 'IPv4' ? [IP.IPv4.destination] : IPV6_PARTS.map((at) => payload('network', at, Type.long))),
  payload('transport', 0, Type.long),
];

export function pinsOf(family: Family): SetType {
  const vip = family === 'IPv4' ? [Like.IPv4] : IPV6_PARTS.map((at) => Like.bytesAt('network', at, 4));
  const description = typeOf([Like.word, ...vip, Like.bytesAt('transport', 0, 4)], [Like[family]]);
  return { key: pinKeyOf(family).map(({ type }) => type), value: [Type[family]], description, ...SIZE };
}

/** What all pins from one listener to one node have in common. */
export function pinRoute(vip: Address, port: number, via: Address): Bytes {
  const { encode } = Type[vip.family];
  const words = VIP_WORDS[vip.family].map((word) => encode(vip).slice(word, word + 4));
  return words.join('') + Type.port.encode(port) + encode(via);
}

/** The same, of a pin in the kernel: it leaves out the hash and the client's port. */
export const routeOfPin = ([key, via]: Element): Bytes => key.slice(4, -4) + key.slice(-2) + via;
