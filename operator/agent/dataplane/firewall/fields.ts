/** What Berth's rules look at in a packet, and the tests and actions that several chains share. */
import type { Family } from '../../../api/values/address.ts';
import {
  compare,
  ct,
  ctOriginal,
  ctReply,
  type Field,
  hasFlag,
  isIn,
  isOneOf,
  masked,
  meta,
  isNotIn,
  packetMark,
  payload,
  prefixOf,
  type Rule,
  verdict,
} from '../../linux/nftables/expressions.ts';
import { PROTOCOLS, Type } from '../../linux/nftables/sets.ts';
import { PACKET_OTHERHOST } from '../../linux/packet-socket.ts';
import { MARK } from '../marks.ts';

export const IP = {
  IPv4: {
    source: payload('network', 12, Type.IPv4),
    destination: payload('network', 16, Type.IPv4),
    firstSource: ctOriginal(19, Type.IPv4),
    firstDestination: ctOriginal(20, Type.IPv4),
    replySource: ctReply(19, Type.IPv4),
    replyDestination: ctReply(20, Type.IPv4),
    hopLimit: payload('network', 8, Type.byte),
    icmp: PROTOCOLS.ICMP,
    icmpType: payload('transport', 0, Type.icmpType),
    // Destination unreachable, time exceeded and parameter problem.
    errors: [3, 11, 12],
    discovery: [],
    echo: 8,
    echoReply: 0,
    // The protocol, destination and source port of the packet that an error quotes, after 8 bytes of ICMP. It has no IP options.
    quotedProtocolAt: 17,
    quotedDestinationAt: 24,
    quotedPortAt: 28,
  },
  IPv6: {
    source: payload('network', 8, Type.IPv6),
    destination: payload('network', 24, Type.IPv6),
    firstSource: ctOriginal(21, Type.IPv6),
    firstDestination: ctOriginal(22, Type.IPv6),
    replySource: ctReply(21, Type.IPv6),
    replyDestination: ctReply(22, Type.IPv6),
    hopLimit: payload('network', 7, Type.byte),
    icmp: PROTOCOLS.ICMPv6,
    icmpType: payload('transport', 0, Type.icmpv6Type),
    // The same, and packet too big.
    errors: [1, 2, 3, 4],
    discovery: [135, 136],
    echo: 128,
    echoReply: 129,
    quotedProtocolAt: 14,
    quotedDestinationAt: 32,
    quotedPortAt: 48,
  },
};

export const protocol = meta(16, Type.protocol);
export const [inLink, outLink] = [meta(4, Type.link), meta(5, Type.link)];
export const [sourcePort, port] = [payload('transport', 0, Type.port), payload('transport', 2, Type.port)];
export const [firstSourcePort, firstPort] = [ctOriginal(11, Type.port), ctOriginal(12, Type.port)];
export const [toMac, fromMac] = [payload('link', 0, Type.mac), payload('link', 6, Type.mac)];

export const TCP = { fin: 0x1, syn: 0x2, rst: 0x4, ack: 0x10 };
export const tcpFlags = payload('transport', 13, Type.tcpFlags);
export const isTcp = compare(protocol, '==', PROTOCOLS.TCP);
export const isSyn = [...isTcp, ...compare(masked(tcpFlags, TCP.syn | TCP.ack), '==', TCP.syn)];
export const isNoSyn = [...isTcp, ...compare(masked(tcpFlags, TCP.syn | TCP.ack), '!=', TCP.syn)];
export const isUdp = compare(protocol, '==', PROTOCOLS.UDP);

export const PORT_PROTOCOLS = [PROTOCOLS.TCP, PROTOCOLS.UDP, PROTOCOLS.SCTP];
export const hasPorts = isOneOf(protocol, PORT_PROTOCOLS);
export const [inLinkKind, ARPHRD_ETHER] = [meta(8, Type.linkKind), 1];
export const isEthernet = compare(inLinkKind, '==', ARPHRD_ETHER);
export const isFromLoopback = compare(inLink, '==', 1);
export const isReply = compare(ct(1, Type.byte), '==', 1);
export const isTranslated = hasFlag(ct(2, Type.word), 0x20);
export const isInvalid = hasFlag(ct(0, Type.word), 0x1);
export const isValid = compare(masked(ct(0, Type.word), 0x1), '==', 0);
export const isTaken = hasFlag(packetMark, MARK.taken);
export const isNotTaken = compare(masked(packetMark, MARK.taken), '==', 0);
/** With br_netfilter, the frames that a bridge only passes along meet the rules too. */
export const isForThisMac = compare(meta(19, Type.byte), '!=', PACKET_OTHERHOST);
/** What `dup` sends is untracked. Like any untracked packet, it meets the guard of the node that receives it. */
export const isNoCopy = compare(masked(ct(0, Type.word), 0x40), '==', 0);
export const isIcmp = (family: Family, types: number[]): Rule => [
  ...compare(protocol, '==', IP[family].icmp),
  ...isOneOf(IP[family].icmpType, types),
];

/** The modulus that leaves a hash whole. */
export const ANY_HASH = 2 ** 32 - 1;

/** Where TCP has its ports, its sequence number and its acknowledgement. */
export const SEGMENT_WORDS = [0, 4, 8];

/** It is the same when a client sends a segment again. */
export const segmentOf = (family: Family): Field[] => [
  IP[family].source,
  ...SEGMENT_WORDS.map((at) => payload('transport', at, Type.long)),
];

/** The maps of a listener's pods: all of them, or those that an outside client may get on this node. */
export type ChoiceMap = 'choices' | 'local_choices';

/** What is hashed to pick a pod. With `affinity`, it is the same for all flows of a client. */
export const clientOf = (family: Family, affinity: boolean): Field[] =>
  affinity ? [IP[family].source] : [IP[family].source, sourcePort];

/** For a limit, a client is an IPv4 address or an IPv6 /64. */
export const CLIENT_PREFIX = { IPv4: 32, IPv6: 64 };
export const clientPrefixOf = (family: Family, address = IP[family].source): Field =>
  prefixOf(address, family, CLIENT_PREFIX[family]);

/** The listener whose reply an ICMP error quotes. */
export const quotedListenerOf = (family: Family): [address: Field, protocol: Field, port: Field] => [
  IP[family].destination,
  payload('transport', IP[family].quotedProtocolAt, Type.byte),
  payload('transport', IP[family].quotedPortAt, Type.short),
];

export const isFromPeer = [...isEthernet, ...isIn([fromMac], 'peers')];
export const isFromOutside = [...isEthernet, ...isNotIn([fromMac], 'peers')];

export const [accept, drop, leave] = [verdict('accept'), verdict('drop'), verdict('return')];
export const rule = (...parts: Rule[]): Rule => parts.flat();
