/** A map from a key to a set of values, which forgets a key with its last value. */
export class SetMap<K, V> {
  /** Most keys have one value, and an array holds that in a fourth of a Set's memory. */
  readonly #sets = new Map<K, [V] | Set<V>>();

  get size(): number {
    return this.#sets.size;
  }

  add(key: K, value: V): void {
    const values = this.#sets.get(key);
    if (values instanceof Set) values.add(value);
    else this.#sets.set(key, !values || values[0] === value ? [value] : new Set([values[0], value]));
  }

  delete(key: K, value: V): void {
    const values = this.#sets.get(key);
    if (values instanceof Set ? values.delete(value) && values.size === 0 : values?.includes(value))
      this.#sets.delete(key);
  }

  get(key: K): V[] {
    return [...(this.#sets.get(key) ?? [])];
  }

  count(key: K): number {
    const values = this.#sets.get(key);
    return values instanceof Set ? values.size : (values?.length ?? 0);
  }

  keys(): K[] {
    return [...this.#sets.keys()];
  }
}
