/** A reference count for each key. A key whose count is zero is absent. */
export class Counts<K> extends Map<K, number> {
  /** Returns whether the key's count has left zero or reached it. */
  add(key: K, change: number): boolean {
    const count = (this.get(key) ?? 0) + change;
    if (count > 0) this.set(key, count);
    else this.delete(key);
    return count === Math.max(0, change);
  }
}
