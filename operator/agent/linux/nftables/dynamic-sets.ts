/** Reads, adds and deletes the elements of a set that rules fill. */
import { attributesOf, spanOf } from '../netlink.ts';
import type { NetlinkSocket } from '../netlink-socket.ts';
import { type Change, changeElements, transact } from './messages.ts';
import { readPages } from './reader.ts';
import type { Bytes, Element } from './sets.ts';
import type { Schema } from './table.ts';

/** With its refusals, this many fit a socket's buffers. */
const BATCH = 200;
const ADDED_AT_ONCE = 2000;
const NFTA_SET_ELEM_EXPR = 7;

const bytesOf = (data: Buffer | undefined): Bytes => attributesOf(data)[1]?.toString('latin1') ?? '';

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
    const key = spanOf(entry, 1, 1);
    const [bytes, packets] = [1, 2].map((type) => spanOf(entry, NFTA_SET_ELEM_EXPR, 2, type)?.[0]);
    const countAt = (start: number): number => entry.readUInt32BE(start) * 2 ** 32 + entry.readUInt32BE(start + 4);
    return key && bytes && packets ? [[entry.toString('latin1', ...key), countAt(packets), countAt(bytes)]] : [];
  };
  return readPages(socket, schema, set, read, 'peek');
}

/** A set that is full takes no more of them. */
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
    let deletions: Change[] = elements
      .slice(start, start + BATCH)
      .flatMap(([key]) => [...changeElements(schema, [{ set, removed: [[key, '']], added: [] }])]);
    // One that has timed out meanwhile fails the whole transaction, which is then sent without it.
    while (deletions.length > 0) {
      const refusals = new Map(await transact(socket, deletions));
      for (const refusal of refusals.values()) if (refusal.code !== 'ENOENT') throw refusal;
      deletions = refusals.size > 0 ? deletions.filter((each) => !refusals.has(each)) : [];
    }
  }
}
