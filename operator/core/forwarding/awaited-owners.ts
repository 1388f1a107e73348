/** A slot table and the endpoints reach a node by separate watches, so the table may be ahead of the endpoints. */
import type { BackendSet } from '../../api/claim.ts';
import type { SlotTable } from '../../api/entry.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { activeAmong } from './endpoints.ts';

const ownersOf = (table: SlotTable | undefined): Set<string> =>
  new Set(table?.ranges.flatMap(([, owner = -1]) => table.holders[owner]?.node ?? []));

/**
 * The nodes that a table has made owners, and whose pods this node has not seen ready since. An owner whose pod has
 * gone is not among them. A node that has just started has read both afresh, and awaits none.
 */
export function awaitedOwners({ table, backends = [] }: BackendSet, before?: BackendSet): string[] | undefined {
  if (!table || !before) return undefined;
  const [earlier, ready] = [ownersOf(before.table), new Set(activeAmong(backends).map(({ node }) => node))];
  for (const node of before.awaitedOwners ?? []) earlier.delete(node);
  return orAbsent([...ownersOf(table)].filter((node) => !earlier.has(node) && !ready.has(node)));
}
