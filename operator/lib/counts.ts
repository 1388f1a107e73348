/** How often each key is in use. A key that nothing uses is absent. */
export class Counts<K> extends Map<K, number> {
  /** Returns whether the key has come into use, or gone out of it. */
  add(key: K, change: number): boolean {
    const count = (this.get(key) ?? 0) + change;
    if (count > 0) this.set(key, count);
    else this.delete(key);
    return count === Math.max(0, change);
  }
}
