import type { Resource } from '../api/kubernetes.ts';
import type { Store } from './store.ts';

/** Whoever asks about an older deletion reads from the API server instead. */
const MOST = 10_000;

/** The latest deletions in a store that has every object of its kind. A cache may lack an object, but never invents its end. */
export class Deletions<T extends Resource> {
  readonly #uids = new Map<string, string>();

  constructor(store: Store<T>) {
    store.onChange((key, now, before) => {
      this.#uids.delete(key);
      if (!now) this.#uids.set(key, before!.metadata.uid);
      if (this.#uids.size > MOST) this.#uids.delete(this.#uids.keys().next().value!);
    });
  }

  /** The UID of the last object of that name, if it was seen to go and no other has come. */
  uidOf(key: string): string | undefined {
    return this.#uids.get(key);
  }
}
