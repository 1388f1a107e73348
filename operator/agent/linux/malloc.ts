import koffi from 'koffi';

const mallocTrim = koffi.load('libc.so.6').func('int malloc_trim(size_t)') as (pad: number) => number;

/** Gives the C heap's free pages back to the kernel. V8's compiler and bursts of messages leave megabytes there. */
export const trimHeap = (): void => void mallocTrim(0);
