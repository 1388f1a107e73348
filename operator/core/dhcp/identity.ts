/** How Berth's DHCP client identifies itself. It is all derived from the record's key and its owner. */
import { createHash } from 'node:crypto';
import type { DhcpLeaseSpec } from '../../api/dhcp-lease.ts';

const LONGEST_LABEL = 63;

/** A DhcpLease's name: the client's locally administered MAC, without colons. */
export const leaseNameOf = (key: string): string => `02${createHash('sha256').update(key).digest('hex').slice(0, 10)}`;

/** `owner` is undefined for an address that pods share. */
export function identityOf(
  key: string,
  owner: { namespace: string; name: string } | undefined,
): Pick<DhcpLeaseSpec, 'key' | 'mac' | 'hostname'> {
  const name = leaseNameOf(key);
  const label = owner?.namespace
    ? `${owner.name}-${owner.namespace}`.replaceAll('.', '-')
    : `berth-pods-${name.slice(-6)}`;
  const hostname = label.length > LONGEST_LABEL ? `${label.slice(0, LONGEST_LABEL - 7)}-${name.slice(-6)}` : label;
  return { key, mac: name.replace(/(..)(?!$)/g, '$1:'), hostname };
}
