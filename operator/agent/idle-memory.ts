import { performance } from 'node:perf_hooks';
import { getHeapSpaceStatistics } from 'node:v8';
import { trimHeap } from './linux/malloc.ts';

const CHECK_MS = 5000;
/** The share of its time below which the main thread counts as idle. */
const IDLE_UTILIZATION = 0.05;
const GROWTH_BYTES = 2 << 20;
/** V8 drops the code of functions that have not run during several collections. */
const COLLECTIONS = 3;

/** The young generation is left out, as it fills and empties all the time. */
const heapBytes = (): number =>
  getHeapSpaceStatistics().find(({ space_name: name }) => name === 'old_space')!.space_used_size;

/** Returns the memory that a burst of work has left behind, once the agent is idle. Collecting needs `--expose-gc`. */
export function releaseMemoryWhenIdle(signal: AbortSignal): void {
  let [since, settledBytes, due] = [performance.eventLoopUtilization(), 0, 0];
  const timer = setInterval(() => {
    if (heapBytes() > settledBytes + GROWTH_BYTES) due = COLLECTIONS;
    if (due > 0 && performance.eventLoopUtilization(since).utilization < IDLE_UTILIZATION) {
      globalThis.gc?.();
      [settledBytes, due] = [heapBytes(), due - 1];
    }
    trimHeap();
    since = performance.eventLoopUtilization();
  }, CHECK_MS).unref();
  signal.addEventListener('abort', () => clearInterval(timer));
}
