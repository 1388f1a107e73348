import { setTimeout } from 'node:timers/promises';

/** Sleeps, and wakes early without an error if the signal is aborted. */
export const sleep = (ms: number, signal?: AbortSignal): Promise<void> =>
  setTimeout(ms, undefined, { signal }).catch(() => undefined);

/** The wait after some failures in a row: it doubles up to `most`, with jitter so that processes do not retry in step. */
export const backoff = (failures: number, first: number, most: number): number =>
  Math.min(most, first * 2 ** (failures - 1)) * (0.75 + Math.random() / 4);
