import type { Kind } from '../api/kinds.ts';
import { keyOf, type Resource, versionOf } from '../api/kubernetes.ts';
import { ObservedMap } from '../lib/observed-map.ts';

/** The cached objects of one kind. A watch fills it, and a process's own writes show in it at once. */
export class Store<T extends Resource> extends ObservedMap<T> {
  readonly kind: Kind<T>;
  /** Resolves once the first complete list is in. */
  readonly listed: Promise<void>;
  /** Every change up to this resourceVersion is in the store. Zero until the first complete list. */
  version = 0n;
  /** True if the kind is optional and its CRD is not installed. */
  isAbsent = false;
  readonly #keep: (object: T) => T;
  #markListed!: () => void;

  /** `keep` cuts an object down to the fields in use. */
  constructor(kind: Kind<T>, keep: (object: T) => T = (object) => object) {
    super();
    this.kind = kind;
    this.#keep = keep;
    this.listed = new Promise((resolve) => (this.#markListed = resolve));
  }

  /** Caches the reply to a read or write, unless the watch is already past its version and may have seen a deletion. */
  learn(object: T): void {
    if (versionOf(object) > this.version) this.#put(this.trim(object));
  }

  trim(object: T): T {
    delete (object.metadata as { managedFields?: unknown }).managedFields;
    return this.#keep(object);
  }

  /** Applies a watch event. */
  apply(object: T, deleted: boolean): void {
    this.version = versionOf(object);
    if (deleted) this.#remove(keyOf(object.metadata), this.version);
    else this.#put(this.trim(object));
  }

  /** Replaces the contents with a complete list of trimmed objects. Those it lacks were deleted while no watch ran. */
  replace(objects: T[], version: bigint): void {
    // A lower version means that etcd was restored from a backup, and nothing cached is newer than the list.
    const rewound = version < this.version;
    this.version = version;
    const listed = new Set(objects.map(({ metadata }) => keyOf(metadata)));
    for (const key of this.keys()) if (!listed.has(key)) this.#remove(key, rewound ? undefined : version);
    for (const object of objects) {
      const cached = this.get(keyOf(object.metadata));
      // After a restore, etcd may already have passed the cache's version again. So a cached object wins only if it was
      // written after the list.
      const undone = !!cached && versionOf(cached) > versionOf(object) && versionOf(cached) <= version;
      this.#put(object, rewound || undone);
    }
    this.#markListed();
  }

  #put(object: T, evenIfOlder = false): void {
    const key = keyOf(object.metadata);
    const before = this.get(key);
    if (!before || evenIfOlder || versionOf(before) < versionOf(object)) this.put(key, object);
  }

  #remove(key: string, upTo: bigint | undefined): void {
    const before = this.get(key);
    if (before && (upTo === undefined || versionOf(before) <= upTo)) this.put(key, undefined);
  }
}
