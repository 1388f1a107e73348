import * as z from 'zod';
import { LIMITS } from '../limits.ts';
import { DURATION } from '../values/text.ts';

export const text = (description: string): z.ZodString => z.string().max(LIMITS.text).describe(description);
export const texts = (most: number, description: string): z.ZodArray<z.ZodString> =>
  z.array(z.string().max(LIMITS.text)).max(most).describe(description);
export const port = (description: string): z.ZodInt => z.int().min(1).max(65535).describe(description);
export const count = (description: string): z.ZodInt => z.int().min(0).describe(description);

/** CEL rules, as `[rule, message]`. */
export const rules = (...list: [string, string][]): Record<string, unknown> => ({
  'x-kubernetes-validations': list.map(([rule, message]) => ({ rule, message })),
});

export const keyedBy = (key: string): Record<string, unknown> => ({
  'x-kubernetes-list-type': 'map',
  'x-kubernetes-list-map-keys': [key],
});

/**
 * Marks an object that only Berth writes, and always whole. The API server then keeps no managedFields entry for each
 * of its fields, which every write would compute and every watcher receive.
 */
export const ATOMIC = { 'x-kubernetes-map-type': 'atomic' };

export const forwardingSchema = z.enum(['KubeProxy', 'Auto', 'Direct', 'NAT']);

export const schemeSchema = z.enum(['Internal', 'Public']);

export const conditionSchema = z.object({
  type: z.string().describe('What the condition is about.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().describe('The cause, as one word.'),
  message: z.string().describe('The cause and the way out.'),
  lastTransitionTime: z.string().meta({ format: 'date-time', description: 'When the status last changed.' }),
});

export const conditions = (description: string): z.ZodOptional<z.ZodArray<typeof conditionSchema>> =>
  z
    .array(conditionSchema)
    .meta({ description, ...keyedBy('type') })
    .optional();

export const selectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).describe('Labels that must all be present.').optional(),
  matchExpressions: z
    .array(
      z.object({
        key: z.string().describe('The label.'),
        operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('How the label is tested.'),
        values: z.array(z.string()).describe('The values for In and NotIn.').optional(),
      }),
    )
    .describe('Tests that must all pass.')
    .optional(),
});

export const portRangeSchema = z
  .object({
    min: port('The lowest port.').optional(),
    max: port('The highest port, inclusive.').optional(),
    blocked: z.array(port('A port.')).max(LIMITS.poolEntries).describe('Ports that are never handed out.').optional(),
  })
  .meta(rules(['!has(self.min) || !has(self.max) || self.min <= self.max', 'min must not exceed max']));

export const duration = (description: string): z.ZodString => z.string().max(8).regex(DURATION).describe(description);

export const interfaceName = (description: string): z.ZodString =>
  z
    .string()
    .regex(/^[\w.@-]{1,15}$/)
    .describe(description);
