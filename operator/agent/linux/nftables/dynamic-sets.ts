/** Reads, adds and deletes the elements of a set that rules fill. */
import { attributesOf, spanOf } from '../netlink.ts';
import type { NetlinkSocket } from '../netlink-socket.ts';
import { type TableMessage, changeElements, transact } from './messages.ts';
import { readPages } from './reader.ts';
import type { Bytes, Element } from './sets.ts';
import type { Schema } from './table.ts';

/** This many deletions, and their error replies, fit a socket's buffers. */
const BATCH = 200;
const ADDED_AT_ONCE = 2000;
const [NFTA_SET_ELEM_KEY, NFTA_SET_ELEM_EXPR] = [1, 7];
const NFTA_DATA_VALUE = 1;
const NFTA_EXPR_DATA = 2;
const [NFTA_COUNTER_BYTES, NFTA_COUNTER_PACKETS] = [1, 2];

const bytesOf = (data: Buffer | undefined): Bytes => attributesOf(data)[NFTA_DATA_VALUE]?.toString('latin1') ?? '';

/** The elements that `pick` wants, each with the time that it has left. There are none if the set is absent. */
export function readDynamic(
  socket: NetlinkSocket,
  schema: Schema,
  set: string,
  pick: (element: Element) => boolean,
  how?: 'peek',
): Promise<Element[]> {
  const read = (entry: Buffer): Element[] => {
    const [, key, value, , , left] = attributesOf(entry);
    const element: Element = [bytesOf(key), bytesOf(value), left && Math.max(1, Number(left.readBigUInt64BE()))];
    return pick(element) ? [element] : [];
  };
  return readPages(socket, schema, set, read, how);
}

export type Tally = [key: Bytes, packets: number, bytes: number];

/** The elements of a set that `tally` fills. If the set grows meanwhile, some may be missing or come twice. */
export function readTallies(socket: NetlinkSocket, schema: Schema, set: string): Promise<Tally[]> {
  const read = (entry: Buffer): Tally[] => {
    const key = spanOf(entry, NFTA_SET_ELEM_KEY, NFTA_DATA_VALUE);
    const [bytes, packets] = [NFTA_COUNTER_BYTES, NFTA_COUNTER_PACKETS].map(
      (type) => spanOf(entry, NFTA_SET_ELEM_EXPR, NFTA_EXPR_DATA, type)?.[0],
    );
    const countAt = (start: number): number => entry.readUInt32BE(start) * 2 ** 32 + entry.readUInt32BE(start + 4);
    return key && bytes && packets ? [[entry.toString('latin1', ...key), countAt(packets), countAt(bytes)]] : [];
  };
  return readPages(socket, schema, set, read, 'peek');
}

/** Adds elements in batches, and stops without an error once the set is full. */
export async function addDynamic(
  socket: NetlinkSocket,
  schema: Schema,
  set: string,
  elements: Element[],
): Promise<void> {
  for (let start = 0; start < elements.length; start += ADDED_AT_ONCE) {
    const added = elements.slice(start, start + ADDED_AT_ONCE);
    const [refusal] = await transact(socket, [...changeElements(schema, [{ set, removed: [], added }])]);
    if (refusal?.[1].code === 'ENFILE') return;
    if (refusal) throw refusal[1];
  }
}

export async function deleteDynamic(
  socket: NetlinkSocket,
  schema: Schema,
  set: string,
  elements: Element[],
): Promise<void> {
  for (let start = 0; start < elements.length; start += BATCH) {
    let deletions: TableMessage[] = elements
      .slice(start, start + BATCH)
      .flatMap(([key]) => [...changeElements(schema, [{ set, removed: [[key, '']], added: [] }])]);
    // An element that has expired meanwhile fails the whole transaction, which is then sent again without it.
    while (deletions.length > 0) {
      const refusals = new Map(await transact(socket, deletions));
      for (const refusal of refusals.values()) if (refusal.code !== 'ENOENT') throw refusal;
      deletions = refusals.size > 0 ? deletions.filter((each) => !refusals.has(each)) : [];
    }
  }
}
