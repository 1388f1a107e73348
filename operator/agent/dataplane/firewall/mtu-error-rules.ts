/**
 * A router may send an ICMP error to a node other than the one that translates its connection. Nothing in the error
 * identifies that node, so a "packet too big" error is copied to every node.
 */
import type { Address, Family } from '../../../api/values/address.ts';
import { compare, dupTo, isNotIn, isOverRate, payload, type Rule } from '../../linux/nftables/expressions.ts';
import { Type } from '../../linux/nftables/sets.ts';
import { inLink, IP, isFromPeer, isTaken, isDnatted, leave, rule } from './fields.ts';
import { digestOf, type Parts } from './parts.ts';
import { element } from './table-sets.ts';

/** The type and the code of "fragmentation needed", and of "packet too big". */
const TOO_LONG = { IPv4: 0x0304, IPv6: 0x0200 };
/** Anybody can send such errors, so a node makes about this many copies a second at most. */
const MOST_COPIES = 10_000;

export function mtuErrorParts(family: Family, entryPeers: Address[]): Parts | undefined {
  const peers = entryPeers.filter((peer) => peer.family === family);
  const name = `copy_errors_${digestOf(peers.map(({ text }) => text).join())}`;
  const rules = (): Rule[] => [
    ...[
      compare(payload('transport', 0, Type.short), '!=', TOO_LONG[family]),
      isDnatted,
      isTaken,
      isNotIn([inLink], 'links'),
      isFromPeer,
      compare(IP[family].hopLimit, '<', 2),
      isOverRate(Math.ceil(MOST_COPIES / peers.length)),
    ].map((test) => rule(test, leave)),
    ...peers.map(dupTo),
  ];
  const elements = [element(family, 'mtu_errors', [IP[family].icmp], { jump: name })];
  return peers.length > 0 ? { table: family, elements, chains: [[name, rules]] } : undefined;
}
