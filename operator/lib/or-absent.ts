/** An empty list is left out of an object. */
export const orAbsent = <T>(list: T[]): T[] | undefined => (list.length > 0 ? list : undefined);
