import type * as z from 'zod';
import { ascending } from '../lib/ascending.ts';
import type { conditionSchema } from './schema/common.ts';
import type { Finding, Reason } from './reasons.ts';

export type Condition = z.infer<typeof conditionSchema>;

/** A finding, and whether it makes its condition true. */
export interface Verdict extends Finding {
  ok: boolean;
}

export const failing = (reason: Reason, message: string): Verdict => ({ ok: false, reason, message });

/** Formats a time in whole seconds, as the API server stores no fractions. */
export const timestampOf = (date: Date): string => `${date.toISOString().slice(0, 19)}Z`;

export const findCondition = (conditions: readonly Condition[] | undefined, type: string): Condition | undefined =>
  conditions?.find((condition) => condition.type === type);

export const isTrue = (conditions: readonly Condition[] | undefined, type: string): boolean =>
  findCondition(conditions, type)?.status === 'True';

export const verdictOf = ({ status, reason, message }: Condition): Verdict => ({
  ok: status === 'True',
  reason: reason as Reason,
  message,
});

export function firstFailure(conditions: (Condition | undefined)[]): Verdict | undefined {
  const failed = conditions.find((condition) => condition?.status === 'False');
  return failed && verdictOf(failed);
}

/**
 * Sets conditions by type; an undefined verdict removes one. `lastTransitionTime` changes only with the status, so that
 * repeating a verdict causes no write.
 */
export function withConditions(
  before: readonly Condition[] | undefined,
  verdicts: Record<string, { ok: boolean; reason: string; message: string } | undefined>,
  now: Date,
): Condition[] {
  const updated = Object.entries(verdicts).flatMap(([type, verdict]): Condition | [] => {
    if (!verdict) return [];
    const { ok, reason, message } = verdict;
    const status = ok ? 'True' : 'False';
    const old = findCondition(before, type);
    const lastTransitionTime = old?.status === status ? old.lastTransitionTime : timestampOf(now);
    return { type, status, reason, message, lastTransitionTime };
  });
  const kept = (before ?? []).filter(({ type }) => !(type in verdicts));
  return [...kept, ...updated].sort((a, b) => ascending(a.type, b.type));
}
