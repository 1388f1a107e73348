/** The keys that identify a flow at the ingress: hashes that are equal for a request, its reply and an ICMP error. */
import { randomInt } from 'node:crypto';
import type { Family } from '../../../../api/values/address.ts';
import type { TrackedFlow } from '../../../linux/conntrack.ts';
import { jhash } from '../../../linux/jhash.ts';
import { type Field, hashOf, inFragmentHeader, payload } from '../../../linux/nftables/expressions.ts';
import { type Bytes, encode, Type } from '../../../linux/nftables/sets.ts';
import { ANY_HASH, IP, port, protocol, quotedListenerOf, sourcePort } from '../fields.ts';

/** Random, so that nobody can aim for another client's key. Each agent refills the sets, so the seed is not saved. */
const SEED = randomInt(1, 2 ** 31);

/** Where the addresses and ports of a flow are in one kind of packet. */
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

/** Computes the key of `flowKeyOf` for a conntrack entry. */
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

/** The key that all fragments of one datagram share. */
export const datagramKeyOf = (family: Family): Field[] => [
  hashOf([IP[family].source, IP[family].destination], ANY_HASH, SEED),
  hashOf([family === 'IPv4' ? payload('network', 4, Type.short) : inFragmentHeader(4, Type.long)], ANY_HASH, SEED),
];
