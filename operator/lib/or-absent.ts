/** Turns an empty list into undefined, so that JSON leaves the field out. */
export const orAbsent = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);
