import type * as z from 'zod';
import type { Resource } from './kubernetes.ts';
import type { portRangeSchema, schemeSchema, selectorSchema } from './schema/common.ts';
import type { poolSpecSchema, poolStatusSchema } from './schema/pool.ts';

export type Scheme = z.infer<typeof schemeSchema>;
export type Selector = z.infer<typeof selectorSchema>;
export type PortRange = z.infer<typeof portRangeSchema>;
export type PoolSpec = z.infer<typeof poolSpecSchema>;
export type OutsideSource = Pick<PoolSpec, 'netbox' | 'provisioner' | 'dhcp'>;
export type PoolStatus = z.infer<typeof poolStatusSchema>;

export interface VipPool extends Resource {
  spec: PoolSpec;
  status?: PoolStatus;
}
