/** Checks the addresses in the VipBindings for ones that are in no pool, or whose release is pending. */
import { findCondition } from '../../api/conditions.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import { OUT_OF_SERVICE } from '../../core/placement/node-conditions.ts';
import type { Check } from '../output.ts';
import { fixFor } from '../remedies.ts';
import type { Snapshot } from '../snapshot.ts';

const MOST_DETAILS = 5;

export function checkStranded(snapshot: Snapshot): Check {
  const name = 'Stranded addresses';
  const stranded = snapshot.inUse.flatMap(({ address }) =>
    snapshot.inventory.pools.listing(address) ? [] : address.text,
  );
  if (stranded.length === 0) return { name, level: 'ok', message: 'every address in use is in a pool' };
  return {
    name,
    level: 'warning',
    message: `in use, and in no pool: ${someOf(stranded)}`,
    fix: fixFor('OutsidePools'),
  };
}

export function checkReleases({ bindings }: Snapshot): Check {
  const name = 'Released addresses';
  const waiting = [...bindings.values()].flatMap(({ spec, status }) => {
    const placed = findCondition(status?.conditions, 'Placed');
    return placed?.reason === 'Releasing' ? { address: spec.address, why: placed.message.split(';')[0]! } : [];
  });
  if (waiting.length === 0) return { name, level: 'ok', message: 'none is held back' };
  return {
    name,
    level: 'warning',
    message: `not free yet: ${someOf(waiting.map(({ address }) => address))}`,
    details: tidy(waiting.map(({ why }) => why)).slice(0, MOST_DETAILS),
    fix: `bring the agent or the pool's source back. If the node is off for good, delete the Node or taint it ${OUT_OF_SERVICE}=nodeshutdown:NoExecute`,
  };
}
