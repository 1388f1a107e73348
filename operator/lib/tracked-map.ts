/** A map that remembers which keys have changed, so that work can follow the changes. */
export class TrackedMap<K, V> extends Map<K, V> {
  #changed = new Set<K>();

  override set(key: K, value: V): this {
    if (this.get(key) !== value) this.#changed.add(key);
    return super.set(key, value);
  }

  override delete(key: K): boolean {
    if (this.has(key)) this.#changed.add(key);
    return super.delete(key);
  }

  get hasChanges(): boolean {
    return this.#changed.size > 0;
  }

  /** The keys that have changed since the last call, each with its value now. */
  takeChanges(): Map<K, V | undefined> {
    const changed = this.#changed;
    this.#changed = new Set();
    return new Map([...changed].map((key) => [key, this.get(key)]));
  }
}
