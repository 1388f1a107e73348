/**
 * The set userdata by which `nft` prints a map's type as `typeof KEY : VALUE`. A map with a plain integer in its key
 * needs it, or `nft list ruleset` prints a file that `nft` cannot load again. The numbers are from `nft`'s own source.
 */
import { note } from './sets.ts';

const Expression = { verdict: 1, payload: 7, meta: 9, concatenation: 13, numgen: 23 };
const HEADERS = { network: 2, transport: 3 };

const described = (kind: number, details: Buffer[]): Buffer => Buffer.concat([note(0, kind), note(1, ...details)]);
const withFacts = (kind: number, ...facts: number[]): Buffer =>
  described(
    kind,
    facts.map((fact, index) => note(index, fact)),
  );

/**
 * The userdata for these expressions, in order: `ip daddr`, `ip6 daddr`, `meta l4proto`, `meta mark`, `th dport`,
 * `numgen inc mod 1`, `verdict` and `@th,OFFSET,BITS`.
 */
export const Like = {
  IPv4: withFacts(Expression.payload, 12, 12),
  IPv6: withFacts(Expression.payload, 13, 9),
  protocol: withFacts(Expression.meta, 16),
  mark: withFacts(Expression.meta, 3),
  port: withFacts(Expression.payload, 11, 2),
  word: withFacts(Expression.numgen, 0, 1, 0),
  verdict: described(Expression.verdict, []),
  bytesAt: (header: keyof typeof HEADERS, offset: number, length: number): Buffer =>
    withFacts(Expression.payload, 0, 0, HEADERS[header], offset * 8, length * 8),
};

const joined = (parts: Buffer[]): Buffer =>
  parts.length === 1
    ? parts[0]!
    : described(
        Expression.concatenation,
        parts.map((part, index) => note(index, part)),
      );

export const typeOf = (key: Buffer[], value?: Buffer[]): Buffer =>
  Buffer.concat([note(3, joined(key)), ...(value ? [note(4, joined(value))] : [])]);
