/** Schemas and helpers for the fields that other load balancers' resources have in common. */
import * as z from 'zod';
import type { Selector } from '../../api/pool.ts';
import { selectorSchema } from '../../api/schema/common.ts';
import { tidy } from '../../api/values/text.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import type { InputObject } from './source.ts';
import { scalar } from './translation.ts';

export type Note = (text: string) => void;

export const listOf = <T>(item: z.ZodType<T>): z.ZodType<T[]> =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);
export const selector = selectorSchema.extend({ matchLabels: z.record(z.string(), scalar).optional() });
/** Schema for an integer of at least `least`. It also accepts a quoted number, as the legacy formats do. */
export const whole = (least = 0): z.ZodType<number> =>
  z.preprocess(
    (given) => (typeof given === 'string' && /^\d+$/.test(given) ? Number(given) : given),
    z.int().min(least),
  );
export const [text, flag, number] = [scalar.nullish(), z.boolean().nullish(), whole().nullish()];
export const selectors = listOf(selector);
export const metadata = z.object({ name: scalar, labels: z.record(z.string(), scalar).nullish() });

/**
 * Merges alternative selectors into one, since Berth's resources take only one. That works only if they match different
 * values of one label. Otherwise keeps the first selector, and adds a note.
 */
export function anyOf(field: string, list: Selector[], note: Note): Selector | undefined {
  const distinct = [...new Map(list.map((each) => [JSON.stringify(each), each])).values()];
  if (distinct.length <= 1) return distinct[0];
  const pairs = distinct.flatMap(({ matchLabels = {}, matchExpressions = [] }) =>
    Object.keys(matchLabels).length === 1 && matchExpressions.length === 0 ? Object.entries(matchLabels) : [],
  );
  const [key, other] = tidy(pairs.map(([name]) => name));
  if (key && !other && pairs.length === distinct.length)
    return { matchExpressions: [{ key, operator: 'In', values: pairs.map(([, value]) => value) }] };
  note(`only the first of ${distinct.length} ${field} is kept; give all that they select a common label`);
  return distinct[0];
}

export function allOf(...list: (Selector | undefined)[]): Selector | undefined {
  const joined: Required<Selector> = { matchLabels: {}, matchExpressions: [] };
  for (const { matchLabels = {}, matchExpressions = [] } of list.map((each) => each ?? {})) {
    joined.matchExpressions.push(...matchExpressions);
    for (const [key, value] of Object.entries(matchLabels))
      if (Object.hasOwn(joined.matchLabels, key))
        joined.matchExpressions.push({ key, operator: 'In', values: [value] });
      else joined.matchLabels[key] = value;
  }
  const matchLabels = Object.keys(joined.matchLabels).length > 0 ? joined.matchLabels : undefined;
  const matchExpressions = orAbsent(joined.matchExpressions);
  return (matchLabels ?? matchExpressions) && { matchLabels, matchExpressions };
}

/** Schema for a resource whose spec may be omitted. */
export const objectOf = <T extends z.ZodRawShape>(spec: T) =>
  z.object({ metadata, spec: z.preprocess((given) => given ?? {}, z.object(spec)) });

export const ofKind = (sources: InputObject[], kind: string): InputObject[] =>
  sources.filter((source) => source.kind === kind);
