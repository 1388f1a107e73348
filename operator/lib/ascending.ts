/** Compares strings by code units, so alike on every machine. `localeCompare` would also load 3 MiB of tables. */
export const ascending = <T extends string | bigint>(a: T, b: T): number => Number(a > b) - Number(a < b);
