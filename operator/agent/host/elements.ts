/**
 * Changes set elements over netlink. `nft` would first read every chain and set of the node, kube-proxy's thousands
 * too, so it is left to write the tables and chains.
 */
import type { Family } from '../../api/address.ts';
import { attribute, Flag, type Message, nested, NFPROTO } from './netlink.ts';
import type { SetChange, SetName } from './ruleset.ts';
import { addressBytes } from './socket.ts';

const BATCH = { begin: 0x10, end: 0x11, body: Buffer.of(0, 0, 0, 10) };
const ADD = { type: 0xa0c, flags: Flag.create };
const DELETE = { type: 0xa0e };
const PROTOCOLS: Record<string, number> = { tcp: 6, udp: 17, sctp: 132 };
const JUMP = Buffer.of(0xff, 0xff, 0xff, 0xfd);
/** An attribute holds 64 KiB. */
const PER_MESSAGE = 400;

/** These hold interfaces and MACs, and seldom change. */
const OTHER_TYPES: SetName[] = ['links', 'bounces', 'handover', 'peers'];

export const canEncode = ({ set }: SetChange): boolean => !OTHER_TYPES.includes(set);

/** Each part of a concatenation fills whole words. */
function partOf(text: string): Buffer {
  if (text in PROTOCOLS) return Buffer.of(PROTOCOLS[text]!, 0, 0, 0);
  return /^\d+$/.test(text) ? Buffer.of(Number(text) >> 8, Number(text) & 0xff, 0, 0) : addressBytes(text);
}

function dataOf(text: string): Buffer {
  if (text.startsWith('jump ')) return nested(2, attribute(1, JUMP), attribute(2, text.slice('jump '.length)));
  return attribute(1, Buffer.concat(text.split(' . ').map(partOf)));
}

const elementOf = (key: string, value = ''): Buffer =>
  nested(1, nested(1, dataOf(key)), ...(value ? [nested(2, dataOf(value))] : []));

export function elementMessages(family: Family, table: string, { set, flush, removed, added }: SetChange): Message[] {
  const head = Buffer.concat([Buffer.of(NFPROTO[family], 0, 0, 0), attribute(1, table), attribute(2, set)]);
  const listing = (verb: Omit<Message, 'body'>, elements: Buffer[]): Message[] =>
    Array.from({ length: Math.ceil(elements.length / PER_MESSAGE) }, (_, page) => ({
      ...verb,
      body: Buffer.concat([head, nested(3, ...elements.slice(page * PER_MESSAGE, (page + 1) * PER_MESSAGE))]),
    }));
  return [
    ...(flush ? [{ ...DELETE, body: head }] : []),
    ...listing(
      DELETE,
      removed.map((key) => elementOf(key)),
    ),
    ...listing(
      ADD,
      added.map(([key, value]) => elementOf(key, value)),
    ),
  ];
}

/** All of it takes effect, or none. */
export const transaction = (messages: Message[]): Message[] => [
  { type: BATCH.begin, body: BATCH.body },
  ...messages,
  { type: BATCH.end, body: BATCH.body },
];
