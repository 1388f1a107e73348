/** A set whose members take turns. Adding, deleting and taking a turn cost the same at any size. */
export class Rotation<T> extends Set<T> {
  #turns = this.values();

  /** The member whose turn it is, unless the set is empty. */
  next(): T | undefined {
    const turn = this.#turns.next();
    if (!turn.done) return turn.value;
    this.#turns = this.values();
    return this.#turns.next().value;
  }
}

/** The sorted names that follow `own`, and then those that precede it. */
export const ringAfter = (own: string, sorted: string[]): string[] => [
  ...sorted.filter((name) => name > own),
  ...sorted.filter((name) => name < own),
];
