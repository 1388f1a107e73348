import type * as z from 'zod';
import type { Resource } from './kubernetes.ts';
import type { dhcpLeaseSpecSchema, dhcpLeaseStatusSchema } from './schema/dhcp-lease.ts';

export type DhcpLeaseSpec = z.infer<typeof dhcpLeaseSpecSchema>;
export type DhcpLeaseStatus = z.infer<typeof dhcpLeaseStatusSchema>;
export type BoundLease = NonNullable<DhcpLeaseStatus['bound']>;

export interface DhcpLease extends Resource {
  spec: DhcpLeaseSpec;
  status?: DhcpLeaseStatus;
}
