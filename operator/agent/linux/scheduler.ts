import { getPriority } from 'node:os';
import koffi from 'koffi';

const SCHED_SETATTR: Partial<Record<string, number>> = { x64: 314, arm64: 274 };
/** The size of `struct sched_attr`, and the offsets of `sched_nice` and `sched_runtime`. */
const SCHED_ATTR = { bytes: 48, nice: 16, runtime: 24 };
/** The shortest time slice that the kernel allows. */
const SLICE_NANOSECONDS = 100_000n;

const syscall = koffi.load('libc.so.6').func('long syscall(long, long, void *, long)');

/**
 * Requests a short time slice for the calling thread by sched_setattr(2), so that the kernel schedules it sooner. The
 * thread gets no more CPU time by that, and needs no privilege. Linux before 6.12 ignores the request.
 */
export function requestShortTimeSlice(): void {
  const attributes = Buffer.alloc(SCHED_ATTR.bytes);
  attributes.writeUInt32LE(SCHED_ATTR.bytes);
  attributes.writeInt32LE(getPriority(), SCHED_ATTR.nice);
  attributes.writeBigUInt64LE(SLICE_NANOSECONDS, SCHED_ATTR.runtime);
  if (SCHED_SETATTR[process.arch]) syscall(SCHED_SETATTR[process.arch], 0, attributes, 0);
}
