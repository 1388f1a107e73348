/** Decides when a direct Service's table is planned anew, and from what. */
import type { Backend } from '../../api/claim.ts';
import type { ServiceReference, SlotTable } from '../../api/entry.ts';
import { activeAmong, isPodOf, tableIdsOf } from '../../core/forwarding/endpoints.ts';
import { planTable, type TableNode } from '../../core/forwarding/slot-table.ts';
import type { EntryRules } from '../../core/records/entries.ts';
import { shortHash } from '../../lib/hash.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Context } from '../context.ts';

/** Every agent gets a table whole, so a larger one changes less often. Backups serve the slots that lose their pods meanwhile. */
const PAUSE = { leastMs: 250, mostMs: 5000, msPerRange: 1 };

export interface TableRequest {
  claim: { key: string; namespace: string };
  service: ServiceReference;
  /** The Service's endpoints, in every state. */
  endpoints: Backend[];
  /** Those that packets can be handed to. */
  backends: Backend[];
  affinity?: boolean;
  before: EntryRules;
}

/** For the tables that this leader has planned: a digest of what from, and when each may next change. */
const planned = new WeakMap<SlotTable, { inputs: string; pausedUntil: number }>();

function nodesOf({ service, endpoints, backends }: TableRequest): TableNode[] {
  const byNode = (some: Backend[]): SetMap<string, string> => {
    const pods = new SetMap<string, string>();
    for (const each of some) if (each.node) pods.add(each.node, tableIdsOf(each)[isPodOf(service, each) ? 0 : 1]);
    return pods;
  };
  const [all, active] = [byNode(endpoints), byNode(activeAmong(backends))];
  return [...all.keys()].map((name) => ({ name, weight: active.count(name), pods: all.get(name) }));
}

/** There is no table while some node's agent would not follow it. With `againInMs`, the table is out of date. */
export function slotTableOf(
  request: TableRequest,
  { cluster, departedPods }: Context,
): { table?: SlotTable; againInMs?: number } {
  const { claim, before, affinity } = request;
  const stored = before.service?.table;
  if (!stored && cluster.registry.members.some((node) => node.knowsNoTables && node.agent !== 'gone')) return {};
  // With affinity the hash is another, so the slots say nothing of where the open connections are.
  const last = !!affinity === !!before.forwarding?.affinity ? stored : undefined;
  const nodes = nodesOf(request);
  const present = new Set(nodes.flatMap(({ name, pods }) => pods.map((pod) => `${name} ${pod}`)));
  const hasEnded = (node: string, pod: string): boolean => departedPods.hasEnded(claim, node, pod);
  const hasNews = last?.holders.some(
    ({ node, pods }) => pods.filter((pod) => !present.has(`${node} ${pod}`) && hasEnded(node, pod))[0],
  );
  const [inputs, known, now] = [shortHash(JSON.stringify(nodes), 20), last && planned.get(last), performance.now()];
  if (known?.inputs === inputs && !hasNews) return { table: last };
  if (known && now < known.pausedUntil) return { table: last, againInMs: known.pausedUntil - now };

  const fresh = planTable(nodes, { before: last, inherits: before.forwarding?.mode === 'Direct', hasEnded });
  const table = last && same(fresh, last) ? last : fresh;
  const pauseMs = table === last ? 0 : Math.min(PAUSE.mostMs, PAUSE.leastMs + table.ranges.length * PAUSE.msPerRange);
  planned.set(table, { inputs, pausedUntil: now + pauseMs });
  return { table };
}
