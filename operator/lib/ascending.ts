/** Orders texts by their code units, so alike on every machine. `localeCompare` would also cost a process 3 MiB of tables. */
export const ascending = <T extends string | bigint>(a: T, b: T): number => Number(a > b) - Number(a < b);
