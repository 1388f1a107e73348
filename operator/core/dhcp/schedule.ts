import type { BoundLease, DhcpLeaseStatus } from '../../api/dhcp-lease.ts';

/** RFC 2131 wants ten seconds after a declined address, and at most 64 between attempts. */
const ACQUIRE_MS = { first: 10_000, most: 64_000 };
/** The limits of the wait between renewal attempts. RFC 2131's least, a minute, would leave a short lease one try. */
const RENEW_MS = { least: 2000, most: 300_000 };

/** When the client tries next, after an attempt has ended. `failures` counts attempts in a row that got no lease. */
export function nextAttemptAt({ bound, failure }: DhcpLeaseStatus, failures: number, now: number): number {
  if (!bound) return failures === 0 ? now : now + Math.min(ACQUIRE_MS.most, ACQUIRE_MS.first * 2 ** (failures - 1));
  if (!failure) return Math.max(now + RENEW_MS.least, Date.parse(bound.renewAt));
  const left = Date.parse(bound.expiresAt) - now;
  return now + Math.min(left, RENEW_MS.most, Math.max(RENEW_MS.least, left / 2));
}

/**
 * When a node that has heard of no renewal renews the lease itself: halfway from T1 to T2, after the assigned node's
 * turn.
 */
export const overdueAt = ({ renewAt, rebindAt }: BoundLease): number =>
  (Date.parse(renewAt) + Date.parse(rebindAt)) / 2;

/** The lease's status after a failed attempt. */
export function unanswered({ bound, lost }: DhcpLeaseStatus, failure: string, now: number): DhcpLeaseStatus {
  if (!bound || now < Date.parse(bound.expiresAt)) return { bound, lost, failure };
  return { failure, lost: { address: bound.address, cause: `it ran out, as ${failure}` } };
}
