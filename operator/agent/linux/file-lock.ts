import { openSync } from 'node:fs';
import koffi from 'koffi';

const [LOCK_EX, LOCK_NB, LOCK_UN] = [2, 4, 8];
const flock = koffi.load('libc.so.6').func('int flock(int, int)') as (fd: number, operation: number) => number;

/** A lock between processes, which the kernel releases when its holder ends. Only root can open the file. */
export class FileLock {
  readonly #fd: number;

  constructor(path: string) {
    this.#fd = openSync(path, 'a', 0o600);
  }

  /** Takes the lock if it is free, and returns whether this process has it. */
  take(): boolean {
    return flock(this.#fd, LOCK_EX | LOCK_NB) === 0;
  }

  release(): void {
    flock(this.#fd, LOCK_UN);
  }

  /** Tests the lock by taking and releasing it, so call this only while this process does not hold it. */
  isFree(): boolean {
    const isFree = this.take();
    this.release();
    return isFree;
  }
}
