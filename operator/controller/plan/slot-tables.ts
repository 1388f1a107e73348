/** Decides when a direct Service's slot table is planned again, and from which inputs. */
import type { Backend, Forwarding } from '../../api/claim.ts';
import type { ServiceReference, SlotTable } from '../../api/entry.ts';
import { activeAmong, isPodOf, tableIdsOf } from '../../core/forwarding/endpoints.ts';
import { INHERITED, planTable, type TableFacts, type TableNode } from '../../core/forwarding/slot-table.ts';
import { shortHash } from '../../lib/hash.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Context } from '../context.ts';

/**
 * The pause between changes of a slot table. It grows with the table, which every agent receives whole. Meanwhile,
 * backup nodes serve the slots that lose their pods.
 */
const PAUSE = { leastMs: 250, mostMs: 5000, msPerRange: 1 };

export interface TableRequest extends Pick<TableFacts, 'hasEnded' | 'fewestSlots'> {
  nodes: TableNode[];
  hash: Pick<Forwarding, 'affinity' | 'byClient'>;
  /** The last table, and how packets were forwarded with it. */
  stored?: SlotTable;
  before?: Forwarding;
}

/** For each table that this leader has planned: a hash of its inputs, and when it may next change. */
const planned = new WeakMap<SlotTable, { inputs: string; pausedUntil: number }>();

/**
 * The nodes of a Service's slot table. `endpoints` include those that are not ready, and `backends` are the endpoints
 * that packets can be handed to.
 */
export function nodesOfService(service: ServiceReference, endpoints: Backend[], backends: Backend[]): TableNode[] {
  const byNode = (some: Backend[]): SetMap<string, string> => {
    const pods = new SetMap<string, string>();
    for (const each of some) if (each.node) pods.add(each.node, tableIdsOf(each)[isPodOf(service, each) ? 0 : 1]);
    return pods;
  };
  const [all, active] = [byNode(endpoints), byNode(activeAmong(backends))];
  return [...all.keys()].map((name) => ({ name, weight: active.count(name), pods: all.get(name) }));
}

/**
 * Whether to send all of a client's connections to one node, which a connection limit needs in order to be exact. That
 * changes the hash, so a running Service switches only if the new table can inherit every node with connections.
 */
export function hashesByClient(
  isLimited: boolean,
  spreads: { endpoints: Backend[]; table?: SlotTable }[],
  before?: Forwarding,
): boolean {
  const maySwitch = spreads.every(({ endpoints, table }) => {
    const nodes = new Set(endpoints.map(({ node }) => node));
    return !table?.holders.length || (nodes.size <= INHERITED && table.holders.every(({ node }) => nodes.has(node)));
  });
  return maySwitch ? isLimited : !!before?.byClient;
}

/**
 * Plans the slot table. No first table is made while some agent is too old to follow it. If `againInMs` is set, the
 * table returned is out of date.
 */
export function slotTableOf(request: TableRequest, { cluster }: Context): { table?: SlotTable; againInMs?: number } {
  const { nodes, hasEnded, fewestSlots, hash, stored, before } = request;
  if (!stored && cluster.registry.members.some((node) => node.knowsNoTables && node.agent !== 'gone')) return {};
  // If the hash has changed, the old table no longer says where the open connections are.
  const isSameHash = !!hash.affinity === !!before?.affinity && !!hash.byClient === !!before?.byClient;
  const last = isSameHash ? stored : undefined;
  const present = new Set(nodes.flatMap(({ name, pods }) => pods.map((pod) => `${name} ${pod}`)));
  const hasNews = last?.holders.some(
    ({ node, pods }) => pods.filter((pod) => !present.has(`${node} ${pod}`) && hasEnded(node, pod))[0],
  );
  const [inputs, known, now] = [shortHash(JSON.stringify(nodes), 20), last && planned.get(last), performance.now()];
  if (known?.inputs === inputs && !hasNews) return { table: last };
  if (known && now < known.pausedUntil) return { table: last, againInMs: known.pausedUntil - now };

  const fresh = planTable(nodes, { before: last, inherits: before?.mode === 'Direct', hasEnded, fewestSlots });
  const table = last && same(fresh, last) ? last : fresh;
  const pauseMs = table === last ? 0 : Math.min(PAUSE.mostMs, PAUSE.leastMs + table.ranges.length * PAUSE.msPerRange);
  planned.set(table, { inputs, pausedUntil: now + pauseMs });
  return { table };
}
