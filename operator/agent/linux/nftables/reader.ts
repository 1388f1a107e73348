/** Reads nftables. These dumps take no lock, so another program's transaction never delays them. */
import { attribute, attributesOf, listOf, NFPROTO, textOf } from '../netlink.ts';
import { KernelError, type NetlinkSocket } from '../netlink-socket.ts';
import { forKernel } from './expressions.ts';
import { Kind, request, Verb } from './messages.ts';
import { elementsBytes } from './sets.ts';
import type { Hook, TableContents, Schema, TableNames } from './table.ts';

const NF_DROP = 0;
const [NF_INET_LOCAL_IN, NF_INET_FORWARD] = [1, 2];
const NFT_SET_ANONYMOUS = 0x1;
const [NFTA_TABLE_NAME, NFTA_HOOK_HOOKNUM, NFTA_EXPR_NAME, NFTA_DATA_VALUE] = [1, 1, 1, 1];
const [NFTA_SET_ELEM_LIST_SET, NFTA_COUNTER_PACKETS, NFTA_CHAIN_NAME] = [2, 2, 3];

const FAMILY_NAMES: Record<number, string> = { [NFPROTO.inet]: 'inet', [NFPROTO.IPv4]: 'ip', [NFPROTO.IPv6]: 'ip6' };
const HOOK_NAMES: Record<number, string> = { [NF_INET_LOCAL_IN]: 'input', [NF_INET_FORWARD]: 'forward' };

type NetlinkAttributes = ReturnType<typeof attributesOf>;

/** Maps `read` over a table's objects of one kind. */
function readAll<T>(
  socket: NetlinkSocket,
  schema: Schema,
  [kind, ...filter]: [keyof typeof Kind, ...Buffer[]],
  read: (attributes: NetlinkAttributes) => T,
  how: 'dump' | 'peek' = 'dump',
): Promise<T[]> {
  const ours = (body: Buffer): T | undefined => {
    const attributes = attributesOf(body.subarray(4));
    return textOf(attributes[NFTA_TABLE_NAME]) === schema.name ? read(attributes) : undefined;
  };
  return socket[how](request(schema, 'read', kind, ...filter), ours).catch((error: unknown) => {
    if (error instanceof KernelError && error.code === 'ENOENT') return [];
    throw error;
  });
}

/** An element's key and value, in hex. */
function hexOf(element: Buffer): [key: string, value: string] {
  const [, key, data] = attributesOf(element);
  const [, value, verdict] = attributesOf(data);
  const parts = verdict ? attributesOf(verdict) : [value];
  return [
    attributesOf(key)[NFTA_DATA_VALUE]?.toString('hex') ?? '',
    parts.map((part) => part?.toString('hex')).join(''),
  ];
}

/** Maps `read` over a set's elements. `peek` may miss or repeat some elements of a set that changes. */
export async function readPages<T>(
  socket: NetlinkSocket,
  schema: Schema,
  set: string,
  read: (element: Buffer) => T[],
  how?: 'peek',
): Promise<T[]> {
  const readPage = ([, , , list]: NetlinkAttributes): T[] => [...listOf(list)].flatMap(([, element]) => read(element));
  return (await readAll(socket, schema, ['element', attribute(NFTA_SET_ELEM_LIST_SET, set)], readPage, how)).flat();
}

/** Maps each key of a set to its value, both in hex. The map is empty if there is no such set. */
export const readElements = async (socket: NetlinkSocket, schema: Schema, set: string): Promise<Map<string, string>> =>
  new Map(await readPages(socket, schema, set, (element) => [hexOf(element)]));

/** One line for the table, for each chain and for each rule. A rule is given by the names of its expressions. */
async function readOutline(socket: NetlinkSocket, schema: Schema): Promise<string[]> {
  const table = await readAll(socket, schema, ['table'], ([, , flags]) => `flags ${flags?.readUInt32BE()}`);
  const chains = await readAll(socket, schema, ['chain'], ([, , , name, , policy]) =>
    [textOf(name), ...(policy?.readUInt32BE() === NF_DROP ? ['drop'] : [])].join(),
  );
  const rules = await readAll(socket, schema, ['rule'], ([, , chain, , expressions]) =>
    [textOf(chain), ...[...listOf(expressions)].map(([, each]) => textOf(attributesOf(each)[NFTA_EXPR_NAME]))].join(),
  );
  return [...table, ...chains, ...rules];
}

/** The hook of a base chain with the policy `accept`, without its device. */
function hookOf([, , , , hook, policy, , type]: NetlinkAttributes): Hook | undefined {
  if (!hook || policy?.readUInt32BE() === NF_DROP) return undefined;
  const [, number, priority] = attributesOf(hook);
  return { type: textOf(type) as Hook['type'], number: number!.readUInt32BE(), priority: priority!.readInt32BE() };
}

/** The names of the table's sets, chains and counters. Undefined if the table is absent or dormant. */
export async function readNames(socket: NetlinkSocket, schema: Schema): Promise<TableNames | undefined> {
  const [flags] = await readAll(socket, schema, ['table'], ([, , bits]) => bits?.readUInt32BE());
  if (flags !== 0) return undefined;
  const sets = await readAll(socket, schema, ['set'], ([, , name, bits]) =>
    (bits?.readUInt32BE() ?? 0) & NFT_SET_ANONYMOUS ? undefined : textOf(name),
  );
  return {
    sets: sets.filter((name) => name !== undefined),
    chains: await readAll(socket, schema, ['chain'], (chain) => [textOf(chain[NFTA_CHAIN_NAME]), hookOf(chain)]),
    counters: (await readCounters(socket, schema)).map(([name]) => name),
  };
}

/** Compares the kernel's table with what was written, except for dynamic sets and those whose elements time out. */
export async function matchesKernel(socket: NetlinkSocket, schema: Schema, contents: TableContents): Promise<boolean> {
  const chains = [
    ...Object.entries(schema.chains).map(([name, { rules }]) => [name, rules] as const),
    ...[...contents.chains].map(([name, rules]) => [name, rules()] as const),
  ];
  const outline = chains.flatMap(([chain, rules]) => [
    chain,
    ...rules.map((rule) => [chain, ...forKernel(rule, schema.lacksFib).map(({ name }) => name)].join()),
  ]);
  if (['flags 0', ...outline].sort().join(';') !== (await readOutline(socket, schema)).sort().join(';')) return false;
  for (const [set, type] of Object.entries(schema.sets)) {
    if (type.timeoutSeconds ?? type.dynamicSize) continue;
    const elements = contents.sets.get(set) ?? new Map<string, string>();
    const found = await readElements(socket, schema, set);
    if (found.size !== elements.size) return false;
    for (const [, element] of listOf(elementsBytes(type, [...elements]))) {
      const [key, value] = hexOf(element);
      if (found.get(key) !== value) return false;
    }
  }
  return true;
}

/** The packets that each named counter of a table has seen. */
export const readCounters = (socket: NetlinkSocket, schema: Schema): Promise<[name: string, packets: number][]> =>
  readAll(socket, schema, ['object'], ([, , name, , data]) => [
    textOf(name),
    Number(attributesOf(data)[NFTA_COUNTER_PACKETS]?.readBigUInt64BE() ?? 0n),
  ]);

/** The input and forward chains that drop whatever no rule accepts. firewalld does that with a last rule. */
export function readClosedChains(socket: NetlinkSocket): Promise<string[]> {
  const ifClosed = (body: Buffer): string | undefined => {
    const [, table, , name, hook, policy] = attributesOf(body.subarray(4));
    const hookName = hook && HOOK_NAMES[attributesOf(hook)[NFTA_HOOK_HOOKNUM]?.readUInt32BE() ?? 0];
    const family = FAMILY_NAMES[body[0]!];
    const drops =
      policy?.readUInt32BE() === NF_DROP || (textOf(table) === 'firewalld' && textOf(name).startsWith('filter_'));
    return family && hookName && drops ? `${family} ${textOf(table)} ${textOf(name)} (${hookName})` : undefined;
  };
  // An interrupted dump has to do: a busy kube-proxy changes its thousands of chains faster than they can be read.
  return socket.dump({ type: Kind.chain + Verb.read, body: Buffer.alloc(4) }, ifClosed, true);
}
