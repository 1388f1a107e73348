import type { BoundLease, DhcpLeaseStatus } from '../../api/dhcp-lease.ts';

/** RFC 2131 wants ten seconds after a declined address, and at most 64 between attempts. */
const ACQUIRE_MS = { first: 10_000, most: 64_000 };
/** Sooner than its minute, which would leave a short lease one try. */
const RENEW_MS = { least: 2000, most: 300_000 };

/** When a client next speaks, after an attempt that has just ended. `failures` in a row have ended with no lease. */
export function nextAttemptAt({ bound, failure }: DhcpLeaseStatus, failures: number, now: number): number {
  if (!bound) return failures === 0 ? now : now + Math.min(ACQUIRE_MS.most, ACQUIRE_MS.first * 2 ** (failures - 1));
  if (!failure) return Math.max(now + RENEW_MS.least, Date.parse(bound.renewAt));
  const left = Date.parse(bound.expiresAt) - now;
  return now + Math.min(left, RENEW_MS.most, Math.max(RENEW_MS.least, left / 2));
}

/** When a node that has heard of no renewal asks the server itself. The node whose task it is has had its turn by then. */
export const overdueAt = ({ renewAt, rebindAt }: BoundLease): number =>
  (Date.parse(renewAt) + Date.parse(rebindAt)) / 2;

/** What follows from an attempt that has failed. */
export function unanswered({ bound, lost }: DhcpLeaseStatus, failure: string, now: number): DhcpLeaseStatus {
  if (!bound || now < Date.parse(bound.expiresAt)) return { bound, lost, failure };
  return { failure, lost: { address: bound.address, cause: `it ran out, as ${failure}` } };
}
