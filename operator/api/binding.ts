import type * as z from 'zod';
import type { Resource } from './kubernetes.ts';
import type { bindingSpecSchema, bindingStatusSchema } from './schema/binding.ts';

export type BindingSpec = z.infer<typeof bindingSpecSchema>;
export type BindingStatus = z.infer<typeof bindingStatusSchema>;

export type OutsideRecord = NonNullable<BindingSpec['record']>;
export type PastMove = NonNullable<BindingSpec['moves']>[number];
export type PortSlice = NonNullable<BindingSpec['egress']>[number];
export type BackendHealth = NonNullable<BindingStatus['backends']>[number];

export interface VipBinding extends Resource {
  spec: BindingSpec;
  status?: BindingStatus;
}
