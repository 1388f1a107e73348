/** Decides when a direct Service's table is planned anew, and from what. */
import type { Backend, Forwarding } from '../../api/claim.ts';
import type { ServiceReference, SlotTable } from '../../api/entry.ts';
import { activeAmong, isPodOf, tableIdsOf } from '../../core/forwarding/endpoints.ts';
import { INHERITED, planTable, type TableFacts, type TableNode } from '../../core/forwarding/slot-table.ts';
import { shortHash } from '../../lib/hash.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Context } from '../context.ts';

/** Every agent gets a table whole, so a larger one changes less often. Backups serve the slots that lose their pods meanwhile. */
const PAUSE = { leastMs: 250, mostMs: 5000, msPerRange: 1 };

export interface TableRequest extends Pick<TableFacts, 'hasEnded' | 'fewestSlots'> {
  nodes: TableNode[];
  hash: Pick<Forwarding, 'affinity' | 'byClient'>;
  /** The last table, and how packets were forwarded with it. */
  stored?: SlotTable;
  before?: Forwarding;
}

/** For the tables that this leader has planned: a digest of what from, and when each may next change. */
const planned = new WeakMap<SlotTable, { inputs: string; pausedUntil: number }>();

/** `endpoints` are in every state, and `backends` are those of them that packets can be handed to. */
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
 * Whether a client's connections all go to one node, which a limit needs in order to be exact. That is another hash, so
 * a running Service switches only while a new table can take over every node that has a connection.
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

/** There is no table while some node's agent would not follow it. With `againInMs`, the table is out of date. */
export function slotTableOf(request: TableRequest, { cluster }: Context): { table?: SlotTable; againInMs?: number } {
  const { nodes, hasEnded, fewestSlots, hash, stored, before } = request;
  if (!stored && cluster.registry.members.some((node) => node.knowsNoTables && node.agent !== 'gone')) return {};
  // Under another hash, the slots say nothing of where the open connections are.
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
