import koffi from 'koffi';

const mallocTrim = koffi.load('libc.so.6').func('int malloc_trim(size_t)') as (pad: number) => number;

/** Returns the free pages inside the C heap to the kernel. V8's compiler and a burst of messages leave megabytes there. */
export const trimHeap = (): void => void mallocTrim(0);
