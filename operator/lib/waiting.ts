import type { IncomingMessage } from 'node:http';
import { setTimeout } from 'node:timers/promises';

/** Sleeps, and wakes early without an error if the signal is aborted. */
export const sleep = (ms: number, signal?: AbortSignal): Promise<void> =>
  setTimeout(ms, undefined, { signal }).catch(() => undefined);

/** The wait after consecutive failures. It doubles up to `most`, with jitter so that processes do not retry in step. */
export const backoff = (failures: number, first: number, most: number): number =>
  Math.min(most, first * 2 ** (failures - 1)) * (0.75 + Math.random() / 4);

/** How long a 429, or a 5xx with Retry-After, asks the client to wait. Undefined for any other response. */
export function retryAfterMs({ statusCode = 0, headers }: IncomingMessage): number | undefined {
  const header = headers['retry-after'];
  if (statusCode !== 429 && !(statusCode >= 500 && header)) return undefined;
  const ms = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return ms > 0 ? ms : 1000;
}
