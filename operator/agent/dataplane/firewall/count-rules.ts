/**
 * The rules that count each listener's traffic. A flow is counted by the node that translates it, so a sum over the
 * nodes has each packet once. Packets add their own elements, so a listener with no traffic costs nothing.
 */
import { CLAIM_DROPS, type ClaimDrop, CLIENT_DROPS, type ClientDrop } from '../../../api/traffic.ts';
import type { Family } from '../../../api/values/address.ts';
import {
  compare,
  count,
  ct,
  type Field,
  forget,
  hasFlag,
  isIn,
  isNotIn,
  masked,
  remember,
  type Rule,
  tally,
  verdict,
} from '../../linux/nftables/expressions.ts';
import { PROTOCOLS, type SetType, Type } from '../../linux/nftables/sets.ts';
import {
  accept,
  drop,
  firstPort,
  firstSourcePort,
  hasPorts,
  inLink,
  IP,
  isForThisMac,
  isFromLoopback,
  isIcmp,
  isReply,
  isSyn,
  isTcp,
  isDnatted,
  isUdp,
  leave,
  port,
  protocol,
  rule,
  TCP,
  tcpFlags,
} from './fields.ts';

/**
 * The sets that count by listener and backend. A TCP connection counts in `awaited`, and then in `answered` or
 * `refused` if its backend replies. `opened` counts all other flows, and the connections that begin while `handshakes`
 * is full.
 */
export const FLOW_TALLIES = ['awaited', 'opened', 'received', 'sent', 'answered', 'refused'] as const;
export type TallySet = (typeof FLOW_TALLIES)[number] | ClaimDrop;

const MOST = { tallies: 1 << 20, handshakes: 1 << 18, droppedClients: 4096 };
const DROPPED_CLIENT_SECONDS = 60;

export const droppedClientsSet = (by: ClientDrop): string => `dropped_by_${by}`;
/** The nftables name of a set or a counter. It avoids "limit", which is a keyword of `nft`. */
export const nftNameOf = (name: string): string => (name === 'limit' ? 'limited' : name);

const [NFT_CT_DIRECTION, NFT_CT_STATUS, NFT_CT_PROTOCOL] = [1, 2, 10];
const [IPS_SEEN_REPLY, IPS_CONFIRMED, IP_CT_DIR_ORIGINAL] = [0x2, 0x8, 0];
const lacksStatus = (bit: number): Rule => compare(masked(ct(NFT_CT_STATUS, Type.word), bit), '==', 0);
const isFirstPacket = lacksStatus(IPS_CONFIRMED);
const isRequest = compare(ct(NFT_CT_DIRECTION, Type.byte), '==', IP_CT_DIR_ORIGINAL);
const flowProtocol = ct(NFT_CT_PROTOCOL, Type.protocol);

const listenerOf = (family: Family): Field[] => [IP[family].destination, protocol, port];
const backendKeyOf = (family: Family): Field[] => [
  IP[family].originalDestination,
  flowProtocol,
  firstPort,
  IP[family].replySource,
];
const handshakeOf = (family: Family): Field[] => {
  const { originalSource, originalDestination, replySource } = IP[family];
  return [originalSource, firstSourcePort, originalDestination, firstPort, replySource];
};

export function countSetsOf(family: Family): Record<string, SetType> {
  const typesOf = (fields: Field[]): SetType['key'] => fields.map(({ type }) => type);
  const tallies = (names: readonly string[], key: Field[]): [string, SetType][] =>
    names.map((name) => [nftNameOf(name), { key: typesOf(key), dynamicSize: MOST.tallies, isKept: true }]);
  const droppedClients = {
    key: [...typesOf(listenerOf(family)), Type[family]],
    timeoutSeconds: DROPPED_CLIENT_SECONDS,
    sweepSeconds: 10,
    dynamicSize: MOST.droppedClients,
    isKept: true,
  };
  return {
    ...Object.fromEntries([
      ...tallies(FLOW_TALLIES, backendKeyOf(family)),
      ...tallies(CLAIM_DROPS, listenerOf(family)),
    ]),
    // The timeout is longer than the pauses between a client's first five SYNs.
    handshakes: { key: typesOf(handshakeOf(family)), timeoutSeconds: 10, dynamicSize: MOST.handshakes, isKept: true },
    ...Object.fromEntries(CLIENT_DROPS.map((by) => [droppedClientsSet(by), droppedClients])),
  };
}

/** Only a declared port gets an element, so that no client can fill the set. */
export const tallyDrop = (family: Family, reason: ClaimDrop): Rule =>
  rule(isIn(listenerOf(family), 'listeners'), tally(nftNameOf(reason), listenerOf(family)));

/** Counts a packet for its listener and for the node, and drops it. With `by`, the client is remembered. */
export function dropRules(family: Family, reason: ClaimDrop, by?: ClientDrop): Rule[] {
  const client = [...listenerOf(family), IP[family].source];
  const noteClient = by ? remember('update', droppedClientsSet(by), client) : [];
  return [rule(tallyDrop(family, reason), noteClient), rule(count(nftNameOf(reason)), drop)];
}

/** Returns the rules for the base chains that come after all DNAT, and the chains that those rules lead to. */
export function countRules(family: Family): { entries: Record<'in' | 'out', Rule>; chains: Record<string, Rule[]> } {
  const { originalDestination, replySource, errors } = IP[family];
  const [key, handshake] = [backendKeyOf(family), handshakeOf(family)];
  const [toVip, toCount] = [isIn([originalDestination], 'vips'), verdict({ goto: 'count' })];
  const hasFlags = (flags: number): Rule => rule(isTcp, compare(masked(tcpFlags, flags), '==', flags));
  const endsHandshake = (flag: number, set: TallySet): Rule =>
    rule(
      hasFlags(flag | TCP.ack),
      isReply,
      isIn(handshake, 'handshakes'),
      tally(set, key),
      forget('handshakes', handshake),
    );
  // IPVS sets no DNAT status on a conntrack entry, and sends each request through the output hook.
  const isForIpvs = isNotIn([replySource], 'vips');
  const isNotForwarded = rule(isIn([inLink], 'translating_links'), isForThisMac, isFirstPacket);
  return {
    entries: {
      in: rule(toVip, verdict({ goto: 'count_arrival' })),
      out: rule(toVip, verdict({ goto: 'count_output' })),
    },
    chains: {
      count_arrival: [
        rule(isFromLoopback, accept),
        rule(isDnatted, toCount),
        rule(isReply, isForIpvs, toCount),
        ...[isSyn, isUdp].map((isFirst) => rule(isFirst, isNotForwarded, tallyDrop(family, 'not_forwarded'))),
      ],
      count_output: [rule(isDnatted, toCount), rule(isForIpvs, toCount)],
      count: [
        rule(isTcp, hasFlag(tcpFlags, TCP.syn | TCP.rst), verdict({ jump: 'count_handshake' })),
        rule(isFirstPacket, compare(protocol, '!=', PROTOCOLS.TCP), verdict({ jump: 'count_flow' })),
        rule(isRequest, hasPorts, tally('received', key), accept),
        rule(isReply, hasPorts, tally('sent', key), accept),
        rule(
          isIcmp(family, errors.slice(0, 1)),
          isReply,
          compare(flowProtocol, '==', PROTOCOLS.UDP),
          lacksStatus(IPS_SEEN_REPLY),
          tally('refused', key),
        ),
      ],
      count_flow: [rule(isRequest, hasPorts, tally('opened', key))],
      count_handshake: [
        endsHandshake(TCP.syn, 'answered'),
        endsHandshake(TCP.rst, 'refused'),
        // A flow that some later rule drops is never confirmed, so each of its SYNs looks like the first.
        rule(isSyn, isIn(handshake, 'handshakes'), leave),
        rule(isSyn, isFirstPacket, remember('add', 'handshakes', handshake), tally('awaited', key), leave),
        rule(isSyn, isFirstPacket, tally('opened', key)),
      ],
    },
  };
}
