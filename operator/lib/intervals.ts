/** Sets of integers as sorted, disjoint intervals, so that a /64 costs as little as one address. */
import { ascending } from './ascending.ts';

export interface Interval {
  readonly first: bigint;
  readonly last: bigint;
}

export const textOfRanges = (intervals: readonly Interval[]): string =>
  intervals.map(({ first, last }) => `${first}-${last}`).join();

export function merge<T extends Interval>(intervals: readonly T[]): T[] {
  const merged: T[] = [];
  for (const next of intervals.toSorted((a, b) => ascending(a.first, b.first))) {
    const top = merged.at(-1);
    if (!top || next.first > top.last + 1n) merged.push(next);
    else if (next.last > top.last) merged[merged.length - 1] = { ...top, last: next.last };
  }
  return merged;
}

/** The index of the first interval that ends at or after the value. */
function seek(intervals: readonly Interval[], value: bigint): number {
  let [low, high] = [0, intervals.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (intervals[middle]!.last < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

export const includes = (intervals: readonly Interval[], value: bigint): boolean =>
  (intervals[seek(intervals, value)]?.first ?? value + 1n) <= value;

export function subtract(from: readonly Interval[], holes: readonly Interval[]): Interval[] {
  const rest: Interval[] = [];
  for (const { first, last } of from) {
    let start = first;
    for (let index = seek(holes, first); index < holes.length && holes[index]!.first <= last; index++) {
      const hole = holes[index]!;
      if (hole.first > start) rest.push({ first: start, last: hole.first - 1n });
      start = hole.last + 1n;
    }
    if (start <= last) rest.push({ first: start, last });
  }
  return rest;
}

export const intersect = (a: readonly Interval[], b: readonly Interval[]): Interval[] => subtract(a, subtract(a, b));

export const size = (intervals: readonly Interval[]): bigint =>
  intervals.reduce((sum, { first, last }) => sum + last - first + 1n, 0n);

/** A set that changes one value at a time. */
export class IntervalSet {
  readonly intervals: Interval[] = [];

  add(value: bigint): void {
    const start = seek(this.intervals, value - 1n);
    const touching = this.intervals.slice(start, start + 2).filter(({ first }) => first <= value + 1n);
    this.intervals.splice(start, touching.length, ...merge([...touching, { first: value, last: value }]));
  }

  delete(value: bigint): void {
    const index = seek(this.intervals, value);
    const around = this.intervals.slice(index, index + 1);
    this.intervals.splice(index, 1, ...subtract(around, [{ first: value, last: value }]));
  }

  /** The lowest value from `value` up that is not in the set. */
  nextOutside(value: bigint): bigint {
    const interval = this.intervals[seek(this.intervals, value)];
    return interval && interval.first <= value ? interval.last + 1n : value;
  }
}
