/** A pool's deny list is split into DenyPages, so that an edit sends the agents only a small object. */
import type * as z from 'zod';
import type { BindingSpec } from './binding.ts';
import type { Resource } from './kubernetes.ts';
import type { denyPageSpecSchema } from './schema/deny-page.ts';

export type DenyPageSpec = z.infer<typeof denyPageSpecSchema>;

export interface DenyPage extends Resource {
  spec: DenyPageSpec;
}

/** The pool whose deny lists apply to a VipBinding's address. */
export const denyingPoolOf = ({ listedIn, pool }: BindingSpec): string => listedIn ?? pool;
