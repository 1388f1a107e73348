/** The netlink messages that write an nftables table. */
import { attribute, Flag, type Message, nested, NFPROTO, numeric } from '../netlink.ts';
import type { KernelError, NetlinkSocket } from '../netlink-socket.ts';
import { forKernel, type Rule } from './expressions.ts';
import { declarationOf, type Element, elementsBytes, type SetType } from './sets.ts';
import {
  type Contents,
  type Edits,
  elementId,
  type Hook,
  type Schema,
  type SetChange,
  setChanges,
  type TableNames,
} from './table.ts';

/** Each kind of object has three message types in a row: to add, to read and to delete. */
export const Kind = { table: 0xa00, chain: 0xa03, rule: 0xa06, set: 0xa09, element: 0xa0c, object: 0xa12 };
export const Verb = { add: 0, read: 1, delete: 2 };
const BATCH = { begin: 0x10, end: 0x11, body: Buffer.of(0, 0, 0, 10) };
const COUNTER = 1;
/** An attribute holds 64 KiB. The number is even, so the two ends of a range stay together. */
const ELEMENTS_PER_MESSAGE = 400;

/** `about` is the chain or the one element of the contents that a message writes. */
export type Change = Message & { about?: string };

export function request(
  { family, name }: Pick<Schema, 'family' | 'name'>,
  verb: keyof typeof Verb,
  kind: keyof typeof Kind,
  ...attributes: Buffer[]
): Message {
  const flags = verb === 'add' ? Flag.create | (kind === 'rule' ? Flag.append : 0) : 0;
  const body = Buffer.concat([Buffer.of(NFPROTO[family], 0, 0, 0), attribute(1, name), ...attributes]);
  return { type: Kind[kind] + Verb[verb], flags, body };
}

function* listing(
  schema: Schema,
  verb: 'add' | 'delete',
  [set, type]: [string, SetType],
  elements: Element[],
  pageSize = ELEMENTS_PER_MESSAGE,
): Generator<Change> {
  for (let start = 0; start < elements.length; start += pageSize) {
    const page = elements.slice(start, start + pageSize);
    const list = nested(3, elementsBytes(type, page));
    const about = pageSize === 1 ? elementId(set, page[0]![0]) : undefined;
    yield { ...request(schema, verb, 'element', attribute(2, set), list), about };
  }
}

const addSet = (schema: Schema, set: string, type: SetType, literal: boolean): Message =>
  request(schema, 'add', 'set', attribute(2, set), ...declarationOf(type, literal));

function addChain(schema: Schema, chain: string, hook?: Hook): Message {
  const device = hook?.device ? [attribute(3, hook.device)] : [];
  const base = hook
    ? [nested(4, numeric(1, hook.number), numeric(2, hook.priority), ...device), attribute(7, hook.type)]
    : [];
  return request(schema, 'add', 'chain', attribute(3, chain), ...base);
}

function* addRules(schema: Schema, chain: string, rules: Rule[]): Generator<Message> {
  let literals = 0;
  for (const rule of rules) {
    const expressions: Buffer[] = [];
    for (const { name, attributes, literal } of forKernel(rule, schema.lacksFib)) {
      // Left to choose the name, the kernel would go through every set of the table.
      const set = `_${literal ? literals++ : ''}${chain}`;
      if (literal) yield addSet(schema, set, literal.type, true);
      if (literal) yield* listing(schema, 'add', [set, literal.type], literal.elements);
      expressions.push(
        nested(1, attribute(1, name), nested(2, ...attributes, ...(literal ? [attribute(1, set)] : []))),
      );
    }
    yield request(schema, 'add', 'rule', attribute(2, chain), nested(4, ...expressions));
  }
}

export function* changeElements(schema: Schema, changes: SetChange[], pageSize?: number): Generator<Change> {
  for (const { set, removed, added } of changes) {
    yield* listing(schema, 'delete', [set, schema.sets[set]!], removed);
    yield* listing(schema, 'add', [set, schema.sets[set]!], added, pageSize);
  }
}

export const flushSet = (schema: Schema, set: string): Message =>
  request(schema, 'delete', 'element', attribute(2, set));

/** Adding first makes the deletion succeed whether or not the table exists. */
export const deleteTable = (schema: Schema): Message[] => [
  request(schema, 'add', 'table'),
  request(schema, 'delete', 'table'),
];

/** Deletes all of a table but the sets that are kept. Each thing goes before what it refers to. */
export const clearTable = (schema: Schema, { sets, chains, counters }: TableNames): Message[] => [
  request(schema, 'delete', 'rule'),
  ...sets.filter((set) => !schema.sets[set]?.isKept).map((set) => request(schema, 'delete', 'set', attribute(2, set))),
  ...chains.map((chain) => request(schema, 'delete', 'chain', attribute(3, chain))),
  ...counters.map((counter) => request(schema, 'delete', 'object', attribute(2, counter), numeric(3, COUNTER))),
];

function* addTable(schema: Schema): Generator<Message> {
  yield request(schema, 'add', 'table');
  for (const counter of schema.counters)
    yield request(schema, 'add', 'object', attribute(2, counter), numeric(3, COUNTER), nested(4));
  for (const [set, type] of Object.entries(schema.sets)) yield addSet(schema, set, type, false);
  for (const [chain, { hook }] of Object.entries(schema.chains)) yield addChain(schema, chain, hook);
  for (const [chain, { rules }] of Object.entries(schema.chains)) yield* addRules(schema, chain, rules);
}

/** Edits a table. With no `before`, it adds the whole table, so what was there must be deleted or cleared first. */
export function* changeTable(
  schema: Schema,
  before: Contents | undefined,
  after: Edits | Contents,
  pageSize?: number,
): Generator<Change> {
  if (!before) yield* addTable(schema);
  const added = [...after.chains].filter(([chain, rules]) => rules && !before?.chains.has(chain));
  const removed = [...after.chains].filter(([chain, rules]) => !rules && before?.chains.has(chain));
  // Chains jump to each other, so all exist before any rule is added, and all rules are gone before any chain.
  for (const [chain, rules] of added) yield { ...addChain(schema, chain, rules!.hook), about: chain };
  for (const [chain, rules] of added)
    for (const message of addRules(schema, chain, rules!())) yield { ...message, about: chain };
  yield* changeElements(schema, setChanges(before, after), pageSize);
  for (const [chain] of removed) yield request(schema, 'delete', 'rule', attribute(2, chain));
  for (const [chain] of removed) yield request(schema, 'delete', 'chain', attribute(3, chain));
}

/** Sends one transaction, which takes effect whole or not at all, and returns what the kernel refused. */
export async function transact(
  socket: NetlinkSocket,
  changes: Change[],
  mode: 'commit' | 'dry run' = 'commit',
): Promise<[Change, KernelError][]> {
  if (changes.length === 0) return [];
  // The kernel checks a batch that has no end, and then discards it.
  const end = mode === 'commit' ? [{ type: BATCH.end, body: BATCH.body }] : [];
  const batch = [{ type: BATCH.begin, body: BATCH.body }, ...changes, ...end];
  return [...(await socket.send(batch))].map(([index, error]) => [batch[index]!, error]);
}

/** The same, and throws the first refusal. */
export async function commit(socket: NetlinkSocket, changes: Change[]): Promise<void> {
  const [refusal] = await transact(socket, changes);
  if (refusal) throw refusal[1];
}
