/** The record of who has an address: one entry for each claim, in the address's VipBinding or in one of its pages. */
import type * as z from 'zod';
import type { Resource } from './kubernetes.ts';
import type { entrySchema, pageSpecSchema, slotTableSchema } from './schema/entry.ts';

/** The `spec.format` of the VipBindings that this release writes. Formats 1 and 2 lack that field and the entries. */
export const RECORD_FORMAT = 3;

export type ClaimEntry = z.infer<typeof entrySchema>;
export type ServiceReference = NonNullable<ClaimEntry['service']>;

export type EgressRules = NonNullable<ClaimEntry['egress']>;
export type SlotTable = z.infer<typeof slotTableSchema>;

export interface ListenerPage extends Resource {
  spec: z.infer<typeof pageSpecSchema>;
}

/** Pages count from 1. */
export const pageName = (binding: string, number: number): string => `${binding}-page-${number}`;
export const bindingOfPage = ({ metadata }: Resource): string => metadata.name.replace(/-page-\d+$/, '');
export const numberOfPage = ({ metadata }: Resource): number => Number(/\d+$/.exec(metadata.name)?.[0]);
