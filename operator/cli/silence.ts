import type { PastMove } from '../api/binding.ts';
import type { Lease } from '../api/kubernetes.ts';
import { someOf } from '../api/values/text.ts';
import { ageOf } from './output.ts';

/** A Lease is overdue after this fraction of its duration. An agent renews it after a third. */
const OVERDUE_SHARE = 2 / 3;

/**
 * Why a node seems dead although its Lease is still valid. A Lease takes half a minute to lapse, and the other nodes
 * notice sooner. `moves` are the moves of addresses away from the node.
 */
export function whySilent(node: string, { spec }: Lease, evictedBy: string[], moves: PastMove[]): string | undefined {
  if (evictedBy.length > 0) return `${node} answers no heartbeat of ${someOf(evictedBy)}`;
  const { renewTime = '', leaseDurationSeconds = 0 } = spec ?? {};
  const renewedAt = Date.parse(renewTime);
  const failover = moves.find(({ reason, at }) => reason === 'Failover' && Date.parse(at) > renewedAt);
  if (failover)
    return `${node} lost an address to ${failover.to} ${ageOf(failover.at)} ago, and has not reported since`;
  const isOverdue = Date.now() - renewedAt > leaseDurationSeconds * 1000 * OVERDUE_SHARE;
  return isOverdue ? `${node} has not renewed its Lease for ${ageOf(renewTime)}` : undefined;
}
