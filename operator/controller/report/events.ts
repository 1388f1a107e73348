/** Decides which Events a change of a claim's status deserves. */
import type { ClaimStatus } from '../../api/claim.ts';
import { findCondition } from '../../api/conditions.ts';
import type { Finding, Reason } from '../../api/reasons.ts';

export type ClaimEvent = Finding & { type: 'Normal' | 'Warning' };

const WITHOUT_PODS: readonly string[] = ['NoEndpoints', 'NoLocalEndpoints'] satisfies Reason[];

const QUIET_REASONS: readonly string[] = [
  ...WITHOUT_PODS,
  ...([
    'Allocated',
    'SingleFamily',
    'Reserving',
    'Swapping',
    'Serving',
    'Reserved',
    'NotAllocated',
    'Programming',
    'Disabled',
    'PolicyAccepted',
    'Healthy',
    'EgressActive',
  ] satisfies Reason[]),
];

/** A Warning for each condition that has changed to something that a user must act on. */
export const warningsOf = (now: ClaimStatus, before: ClaimStatus = {}): ClaimEvent[] =>
  (now.conditions ?? []).flatMap(({ type, reason, message }) =>
    QUIET_REASONS.includes(reason) || findCondition(before.conditions, type)?.message === message
      ? []
      : { type: 'Warning', reason: reason as Reason, message },
  );

/**
 * Events for a new address, a new forwarding mode, and pods that are lost or back. `lastReason` is the Ready
 * condition's last reason other than Programming.
 */
export function milestonesOf(now: ClaimStatus, before: ClaimStatus | undefined, lastReason = ''): ClaimEvent[] {
  const events: ClaimEvent[] = [];
  const tell = (reason: Reason, message: string): unknown => events.push({ type: 'Normal', reason, message });
  const fresh = (now.addresses ?? []).filter(
    ({ address }) => !before?.addresses?.some((had) => had.address === address),
  );
  if (fresh[0])
    tell('Allocated', `got ${fresh.map(({ address, pool }) => `${address} from pool ${pool}`).join(' and ')}`);

  const [{ mode, reason: why } = {}, lastMode] = [now.forwarding, before?.forwarding?.mode];
  if (mode && lastMode && mode !== lastMode)
    tell('ForwardingChanged', `forwarding has changed from ${lastMode} to ${mode}${why ? `: ${why}` : ''}`);

  const { reason = '', message = '' } = findCondition(now.conditions, 'Ready') ?? {};
  if (lastReason === 'Serving' && WITHOUT_PODS.includes(reason))
    events.push({ type: 'Warning', reason: reason as Reason, message });
  if (reason === 'Serving' && WITHOUT_PODS.includes(lastReason)) tell('Serving', 'a pod is ready, and gets traffic');
  if (findCondition(before?.conditions, 'BackendsAnswering') && !findCondition(now.conditions, 'BackendsAnswering'))
    tell('Healthy', 'no ready pod fails to answer any more');
  return events;
}
