/** The keys by which the ingress knows a flow. They are hashes, so a packet, its reply and an ICMP error give the same. */
import { randomInt } from 'node:crypto';
import type { Family } from '../../../../api/values/address.ts';
import type { TrackedFlow } from '../../../linux/conntrack.ts';
import { jhash } from '../../../linux/jhash.ts';
import { type Field, hashOf, inFragmentHeader, payload } from '../../../linux/nftables/expressions.ts';
import { type Bytes, encode, Type } from '../../../linux/nftables/sets.ts';
import { ANY_HASH, IP, port, protocol, quotedListenerOf, sourcePort } from '../fields.ts';

/** Nobody can aim at another client's key. Each agent fills the sets anew, so the seed need not outlast it. */
const SEED = randomInt(1, 2 ** 31);

/** The two ends of a flow, as some packet shows them. */
export interface FlowFields {
  client: Field;
  clientPort: Field;
  vip: Field;
  protocol: Field;
  port: Field;
}

export function flowIn(packet: 'request' | 'reply' | 'error', family: Family): FlowFields {
  const { source, destination, quotedDestinationAt, quotedPortAt } = IP[family];
  if (packet === 'request') return { client: source, clientPort: sourcePort, vip: destination, protocol, port };
  if (packet === 'reply') return { client: destination, clientPort: port, vip: source, protocol, port: sourcePort };
  const [vip, quotedProtocol, quotedPort] = quotedListenerOf(family);
  const client = payload('transport', quotedDestinationAt, Type[family]);
  const clientPort = payload('transport', quotedPortAt + 2, Type.short);
  return { client, clientPort, vip, protocol: quotedProtocol, port: quotedPort };
}

export const flowKeyOf = (flow: FlowFields): Field[] => [
  hashOf([flow.client, flow.vip, flow.protocol], ANY_HASH, SEED),
  hashOf([flow.clientPort, flow.port], ANY_HASH, SEED),
];

/** The same, of a flow in connection tracking. */
export function keyOfTracked({
  source,
  destination,
  protocol: number,
  sourcePort: from,
  port: to,
}: TrackedFlow): Bytes {
  const addresses = Buffer.concat([source, destination, Buffer.of(number, 0, 0, 0)]);
  const ports = Buffer.from(encode([Type.port, Type.port], [from, to]), 'latin1');
  return [addresses, ports].map((data) => Type.word.encode(jhash(data, ANY_HASH, SEED))).join('');
}

/** It is the same for all fragments of one datagram. */
export const datagramKeyOf = (family: Family): Field[] => [
  hashOf([IP[family].source, IP[family].destination], ANY_HASH, SEED),
  hashOf([family === 'IPv4' ? payload('network', 4, Type.short) : inFragmentHeader(4, Type.long)], ANY_HASH, SEED),
];
