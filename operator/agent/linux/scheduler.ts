import { getPriority } from 'node:os';
import koffi from 'koffi';

const SCHED_SETATTR: Partial<Record<string, number>> = { x64: 314, arm64: 274 };
const ATTRIBUTES = { bytes: 48, nice: 16, runtime: 24 };
/** The least that the kernel allows. */
const SLICE_NANOSECONDS = 100_000n;

const syscall = koffi.load('libc.so.6').func('long syscall(long, long, void *, long)');

/**
 * Asks that the calling thread runs in short turns, which the kernel then gives it sooner. It gets no more CPU time by
 * that, and needs no privilege. Linux before 6.12 ignores it.
 */
export function requestShortTurns(): void {
  const attributes = Buffer.alloc(ATTRIBUTES.bytes);
  attributes.writeUInt32LE(ATTRIBUTES.bytes);
  attributes.writeInt32LE(getPriority(), ATTRIBUTES.nice);
  attributes.writeBigUInt64LE(SLICE_NANOSECONDS, ATTRIBUTES.runtime);
  if (SCHED_SETATTR[process.arch]) syscall(SCHED_SETATTR[process.arch], 0, attributes, 0);
}
