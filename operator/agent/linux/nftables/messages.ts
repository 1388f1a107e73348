/** The netlink messages that write an nftables table. */
import { same } from '../../../lib/same.ts';
import { attribute, NLM_F_APPEND, NLM_F_CREATE, type Message, nested, NFPROTO, numeric } from '../netlink.ts';
import type { KernelError, NetlinkSocket } from '../netlink-socket.ts';
import { forKernel, type Rule } from './expressions.ts';
import { declarationOf, type Element, elementsBytes, type SetType } from './sets.ts';
import {
  type TableContents,
  type Edits,
  elementId,
  type Hook,
  type Schema,
  type SetChange,
  setChanges,
  type TableNames,
} from './table.ts';

/**
 * Each object's NFT_MSG_NEW* type, with the nftables subsystem in the high byte. GET and DEL follow it in that order.
 */
export const Kind = { table: 0xa00, chain: 0xa03, rule: 0xa06, set: 0xa09, element: 0xa0c, object: 0xa12 };
export const Verb = { add: 0, read: 1, delete: 2 };

const [NFNL_MSG_BATCH_BEGIN, NFNL_MSG_BATCH_END] = [0x10, 0x11];
const NFNL_SUBSYS_NFTABLES = 10;
const NFTA_TABLE_NAME = 1;
const [NFTA_CHAIN_NAME, NFTA_CHAIN_HOOK, NFTA_CHAIN_TYPE] = [3, 4, 7];
const [NFTA_HOOK_HOOKNUM, NFTA_HOOK_PRIORITY, NFTA_HOOK_DEV] = [1, 2, 3];
const [NFTA_RULE_CHAIN, NFTA_RULE_EXPRESSIONS] = [2, 4];
const [NFTA_LIST_ELEM, NFTA_EXPR_NAME, NFTA_EXPR_DATA, NFTA_LOOKUP_SET] = [1, 1, 2, 1];
const [NFTA_SET_NAME, NFTA_SET_ELEM_LIST_SET, NFTA_SET_ELEM_LIST_ELEMENTS] = [2, 2, 3];
const [NFTA_OBJ_NAME, NFTA_OBJ_TYPE, NFTA_OBJ_DATA, NFT_OBJECT_COUNTER] = [2, 3, 4, 1];

const BATCH_BODY = Buffer.of(0, 0, 0, NFNL_SUBSYS_NFTABLES);
/** Limited by an attribute's 64 KiB. The number is even, so the two ends of a range stay together. */
const ELEMENTS_PER_MESSAGE = 400;

/** `about` names the chain or the single element that a message writes, so that an error can be attributed to it. */
export type TableMessage = Message & { about?: string };

export function request(
  { family, name }: Pick<Schema, 'family' | 'name'>,
  verb: keyof typeof Verb,
  kind: keyof typeof Kind,
  ...attributes: Buffer[]
): Message {
  const flags = verb === 'add' ? NLM_F_CREATE | (kind === 'rule' ? NLM_F_APPEND : 0) : 0;
  const body = Buffer.concat([Buffer.of(NFPROTO[family], 0, 0, 0), attribute(NFTA_TABLE_NAME, name), ...attributes]);
  return { type: Kind[kind] + Verb[verb], flags, body };
}

function* elementMessages(
  schema: Schema,
  verb: 'add' | 'delete',
  [set, type]: [string, SetType],
  elements: Element[],
  pageSize = ELEMENTS_PER_MESSAGE,
): Generator<TableMessage> {
  for (let start = 0; start < elements.length; start += pageSize) {
    const page = elements.slice(start, start + pageSize);
    const list = nested(NFTA_SET_ELEM_LIST_ELEMENTS, elementsBytes(type, page));
    const about = pageSize === 1 ? elementId(set, page[0]![0]) : undefined;
    yield { ...request(schema, verb, 'element', attribute(NFTA_SET_ELEM_LIST_SET, set), list), about };
  }
}

const addSet = (schema: Schema, set: string, type: SetType, literal: boolean): Message =>
  request(schema, 'add', 'set', attribute(NFTA_SET_NAME, set), ...declarationOf(type, literal));

function addChain(schema: Schema, chain: string, hook?: Hook): Message {
  const device = hook?.device ? [attribute(NFTA_HOOK_DEV, hook.device)] : [];
  const base = hook
    ? [
        nested(
          NFTA_CHAIN_HOOK,
          numeric(NFTA_HOOK_HOOKNUM, hook.number),
          numeric(NFTA_HOOK_PRIORITY, hook.priority),
          ...device,
        ),
        attribute(NFTA_CHAIN_TYPE, hook.type),
      ]
    : [];
  return request(schema, 'add', 'chain', attribute(NFTA_CHAIN_NAME, chain), ...base);
}

function* addRules(schema: Schema, chain: string, rules: Rule[]): Generator<Message> {
  let literals = 0;
  for (const rule of rules) {
    const expressions: Buffer[] = [];
    for (const { name, attributes, literal } of forKernel(rule, schema.lacksFib)) {
      // The anonymous set is named here, as the kernel would scan every set of the table to choose a name.
      const set = `_${literal ? literals++ : ''}${chain}`;
      if (literal) yield addSet(schema, set, literal.type, true);
      if (literal) yield* elementMessages(schema, 'add', [set, literal.type], literal.elements);
      expressions.push(
        nested(
          NFTA_LIST_ELEM,
          attribute(NFTA_EXPR_NAME, name),
          nested(NFTA_EXPR_DATA, ...attributes, ...(literal ? [attribute(NFTA_LOOKUP_SET, set)] : [])),
        ),
      );
    }
    yield request(
      schema,
      'add',
      'rule',
      attribute(NFTA_RULE_CHAIN, chain),
      nested(NFTA_RULE_EXPRESSIONS, ...expressions),
    );
  }
}

export function* changeElements(schema: Schema, changes: SetChange[], pageSize?: number): Generator<TableMessage> {
  for (const { set, removed, added } of changes) {
    yield* elementMessages(schema, 'delete', [set, schema.sets[set]!], removed);
    yield* elementMessages(schema, 'add', [set, schema.sets[set]!], added, pageSize);
  }
}

export const flushSet = (schema: Schema, set: string): Message =>
  request(schema, 'delete', 'element', attribute(NFTA_SET_ELEM_LIST_SET, set));

/** Adding first makes the deletion succeed whether or not the table exists. */
export const deleteTable = (schema: Schema): Message[] => [
  request(schema, 'add', 'table'),
  request(schema, 'delete', 'table'),
];

/**
 * Deletes everything in a table except the `isKept` sets and the schema's base chains, which are only emptied. If a base
 * chain were deleted and added again, packets could run through both the old and the new one during the commit. Each
 * object is deleted before those that it refers to.
 */
export const clearTable = (schema: Schema, { sets, chains, counters }: TableNames): Message[] => [
  request(schema, 'delete', 'rule'),
  ...sets
    .filter((set) => !schema.sets[set]?.isKept)
    .map((set) => request(schema, 'delete', 'set', attribute(NFTA_SET_NAME, set))),
  ...chains
    .filter(([chain, hook]) => !hook || !same(hook, schema.chains[chain]?.hook))
    .map(([chain]) => request(schema, 'delete', 'chain', attribute(NFTA_CHAIN_NAME, chain))),
  ...counters.map((counter) =>
    request(schema, 'delete', 'object', attribute(NFTA_OBJ_NAME, counter), numeric(NFTA_OBJ_TYPE, NFT_OBJECT_COUNTER)),
  ),
];

function* addTable(schema: Schema): Generator<Message> {
  yield request(schema, 'add', 'table');
  for (const counter of schema.counters)
    yield request(
      schema,
      'add',
      'object',
      attribute(NFTA_OBJ_NAME, counter),
      numeric(NFTA_OBJ_TYPE, NFT_OBJECT_COUNTER),
      nested(NFTA_OBJ_DATA),
    );
  for (const [set, type] of Object.entries(schema.sets)) yield addSet(schema, set, type, false);
  for (const [chain, { hook }] of Object.entries(schema.chains)) yield addChain(schema, chain, hook);
  for (const [chain, { rules }] of Object.entries(schema.chains)) yield* addRules(schema, chain, rules);
}

/** Edits a table. With no `before`, it adds the whole table, so what was there must be deleted or cleared first. */
export function* changeTable(
  schema: Schema,
  before: TableContents | undefined,
  after: Edits | TableContents,
  pageSize?: number,
): Generator<TableMessage> {
  if (!before) yield* addTable(schema);
  const added = [...after.chains].filter(([chain, rules]) => rules && !before?.chains.has(chain));
  const removed = [...after.chains].filter(([chain, rules]) => !rules && before?.chains.has(chain));
  // Chains jump to each other, so all exist before any rule is added, and all rules are gone before any chain.
  for (const [chain, rules] of added) yield { ...addChain(schema, chain, rules!.hook), about: chain };
  for (const [chain, rules] of added)
    for (const message of addRules(schema, chain, rules!())) yield { ...message, about: chain };
  yield* changeElements(schema, setChanges(before, after), pageSize);
  for (const [chain] of removed) yield request(schema, 'delete', 'rule', attribute(NFTA_RULE_CHAIN, chain));
  for (const [chain] of removed) yield request(schema, 'delete', 'chain', attribute(NFTA_CHAIN_NAME, chain));
}

/** Sends one transaction, which takes effect whole or not at all, and returns what the kernel refused. */
export async function transact(
  socket: NetlinkSocket,
  changes: TableMessage[],
  mode: 'commit' | 'dry run' = 'commit',
): Promise<[TableMessage, KernelError][]> {
  if (changes.length === 0) return [];
  // The kernel checks a batch that has no NFNL_MSG_BATCH_END, and then discards it.
  const end = mode === 'commit' ? [{ type: NFNL_MSG_BATCH_END, body: BATCH_BODY }] : [];
  const batch = [{ type: NFNL_MSG_BATCH_BEGIN, body: BATCH_BODY }, ...changes, ...end];
  return [...(await socket.send(batch))].map(([index, error]) => [batch[index]!, error]);
}

/** Like `transact`, but throws the first error. */
export async function commit(socket: NetlinkSocket, changes: TableMessage[]): Promise<void> {
  const [refusal] = await transact(socket, changes);
  if (refusal) throw refusal[1];
}
