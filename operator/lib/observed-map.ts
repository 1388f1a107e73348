import { EventEmitter } from 'node:events';
import { SetMap } from './set-map.ts';

export type ChangeListener<T> = (key: string, now: T | undefined, before: T | undefined) => void;

/** Values by key, with listeners and indexes that follow each change. */
export class ObservedMap<T> {
  readonly #values = new Map<string, T>();
  readonly #events = new EventEmitter<{ change: Parameters<ChangeListener<T>> }>().setMaxListeners(0);

  get size(): number {
    return this.#values.size;
  }

  get(key: string): T | undefined {
    return this.#values.get(key);
  }

  values(): T[] {
    return [...this.#values.values()];
  }

  keys(): string[] {
    return [...this.#values.keys()];
  }

  /** Listeners are called in the order in which they were added. */
  onChange(listener: ChangeListener<T>): void {
    this.#events.on('change', listener);
  }

  /** Adds an index, and returns its lookup. Call it while the map is empty. */
  index(termsOf: (value: T) => string | string[] | undefined): (term: string) => T[] {
    const keys = new SetMap<string, string>();
    const terms = (value: T | undefined): string[] => [(value && termsOf(value)) ?? []].flat();
    this.onChange((key, now, before) => {
      for (const term of terms(before)) keys.delete(term, key);
      for (const term of terms(now)) keys.add(term, key);
    });
    return (term) => keys.get(term).map((key) => this.#values.get(key)!);
  }

  /** `undefined` deletes the key. */
  protected put(key: string, value: T | undefined): void {
    const before = this.#values.get(key);
    if (value) this.#values.set(key, value);
    else this.#values.delete(key);
    if (value ?? before) this.#events.emit('change', key, value, before);
  }
}
