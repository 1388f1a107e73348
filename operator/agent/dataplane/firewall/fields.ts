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

const [NFT_META_IIF, NFT_META_OIF, NFT_META_IIFTYPE, NFT_META_L4PROTO, NFT_META_PKTTYPE] = [4, 5, 8, 16, 19];
const [NFT_CT_STATE, NFT_CT_DIRECTION, NFT_CT_STATUS, NFT_CT_PROTO_SRC, NFT_CT_PROTO_DST] = [0, 1, 2, 11, 12];
const [NFT_CT_SRC_IP, NFT_CT_DST_IP, NFT_CT_SRC_IP6, NFT_CT_DST_IP6] = [19, 20, 21, 22];
const [NF_CT_STATE_INVALID_BIT, NF_CT_STATE_UNTRACKED_BIT] = [0x1, 0x40];
const [IP_CT_DIR_REPLY, IPS_DST_NAT, LOOPBACK_IFINDEX] = [1, 0x20, 1];

export const IP = {
  IPv4: {
    source: payload('network', 12, Type.IPv4),
    destination: payload('network', 16, Type.IPv4),
    originalSource: ctOriginal(NFT_CT_SRC_IP, Type.IPv4),
    originalDestination: ctOriginal(NFT_CT_DST_IP, Type.IPv4),
    replySource: ctReply(NFT_CT_SRC_IP, Type.IPv4),
    replyDestination: ctReply(NFT_CT_DST_IP, Type.IPv4),
    hopLimit: payload('network', 8, Type.byte),
    icmp: PROTOCOLS.ICMP,
    icmpType: payload('transport', 0, Type.icmpType),
    // The ICMP types destination unreachable, time exceeded and parameter problem.
    errors: [3, 11, 12],
    discovery: [],
    echo: 8,
    echoReply: 0,
    // Offsets from the ICMP header to the protocol, destination and source port of the packet that an error quotes.
    // They assume that the quoted packet has no IP options.
    quotedProtocolAt: 17,
    quotedDestinationAt: 24,
    quotedPortAt: 28,
  },
  IPv6: {
    source: payload('network', 8, Type.IPv6),
    destination: payload('network', 24, Type.IPv6),
    originalSource: ctOriginal(NFT_CT_SRC_IP6, Type.IPv6),
    originalDestination: ctOriginal(NFT_CT_DST_IP6, Type.IPv6),
    replySource: ctReply(NFT_CT_SRC_IP6, Type.IPv6),
    replyDestination: ctReply(NFT_CT_DST_IP6, Type.IPv6),
    hopLimit: payload('network', 7, Type.byte),
    icmp: PROTOCOLS.ICMPv6,
    icmpType: payload('transport', 0, Type.icmpv6Type),
    // The ICMPv6 types destination unreachable, packet too big, time exceeded and parameter problem.
    errors: [1, 2, 3, 4],
    discovery: [135, 136],
    echo: 128,
    echoReply: 129,
    quotedProtocolAt: 14,
    quotedDestinationAt: 32,
    quotedPortAt: 48,
  },
};

export const protocol = meta(NFT_META_L4PROTO, Type.protocol);
export const [inLink, outLink] = [meta(NFT_META_IIF, Type.link), meta(NFT_META_OIF, Type.link)];
export const [sourcePort, port] = [payload('transport', 0, Type.port), payload('transport', 2, Type.port)];
export const [firstSourcePort, firstPort] = [
  ctOriginal(NFT_CT_PROTO_SRC, Type.port),
  ctOriginal(NFT_CT_PROTO_DST, Type.port),
];
export const [toMac, fromMac] = [payload('link', 0, Type.mac), payload('link', 6, Type.mac)];

export const TCP = { fin: 0x1, syn: 0x2, rst: 0x4, ack: 0x10 };
export const tcpFlags = payload('transport', 13, Type.tcpFlags);
export const isTcp = compare(protocol, '==', PROTOCOLS.TCP);
export const isSyn = [...isTcp, ...compare(masked(tcpFlags, TCP.syn | TCP.ack), '==', TCP.syn)];
export const isNoSyn = [...isTcp, ...compare(masked(tcpFlags, TCP.syn | TCP.ack), '!=', TCP.syn)];
export const isUdp = compare(protocol, '==', PROTOCOLS.UDP);

export const PORT_PROTOCOLS = [PROTOCOLS.TCP, PROTOCOLS.UDP, PROTOCOLS.SCTP];
export const hasPorts = isOneOf(protocol, PORT_PROTOCOLS);
export const [inLinkKind, ARPHRD_ETHER] = [meta(NFT_META_IIFTYPE, Type.linkKind), 1];
export const isEthernet = compare(inLinkKind, '==', ARPHRD_ETHER);
export const isFromLoopback = compare(inLink, '==', LOOPBACK_IFINDEX);
export const isReply = compare(ct(NFT_CT_DIRECTION, Type.byte), '==', IP_CT_DIR_REPLY);
export const isDnatted = hasFlag(ct(NFT_CT_STATUS, Type.word), IPS_DST_NAT);
export const isInvalid = hasFlag(ct(NFT_CT_STATE, Type.word), NF_CT_STATE_INVALID_BIT);
export const isValid = compare(masked(ct(NFT_CT_STATE, Type.word), NF_CT_STATE_INVALID_BIT), '==', 0);
export const isTaken = hasFlag(packetMark, MARK.taken);
export const isNotTaken = compare(masked(packetMark, MARK.taken), '==', 0);
/** Excludes frames for other MACs. With br_netfilter, the rules also see frames that a bridge only passes along. */
export const isForThisMac = compare(meta(NFT_META_PKTTYPE, Type.byte), '!=', PACKET_OTHERHOST);
/** Excludes untracked packets, such as the copies that `dup` sends. The receiving node's guard checks those. */
export const isNotUntracked = compare(masked(ct(NFT_CT_STATE, Type.word), NF_CT_STATE_UNTRACKED_BIT), '==', 0);
export const isIcmp = (family: Family, types: number[]): Rule => [
  ...compare(protocol, '==', IP[family].icmp),
  ...isOneOf(IP[family].icmpType, types),
];

/** The modulus that keeps the full range of a 32-bit hash. */
export const ANY_HASH = 2 ** 32 - 1;

/** The offsets of the ports, the sequence number and the acknowledgement number in a TCP header. */
export const SEGMENT_WORDS = [0, 4, 8];

/** The fields that identify a TCP segment. A retransmission has the same values. */
export const segmentOf = (family: Family): Field[] => [
  IP[family].source,
  ...SEGMENT_WORDS.map((at) => payload('transport', at, Type.long)),
];

/** The maps of a listener's pods: all of them, or those that an outside client may get on this node. */
export type ChoiceMap = 'choices' | 'local_choices';

/** The fields that are hashed to pick a pod. With `affinity`, they are the same for all flows of a client. */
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
