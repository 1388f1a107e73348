import type { VipBinding } from '../api/binding.ts';
import { bindingOfPage, type ClaimEntry, type ListenerPage } from '../api/entry.ts';
import { versionOf } from '../api/kubernetes.ts';
import { type Address, addressOfBinding, bindingName } from '../api/values/address.ts';
import { ObservedMap } from '../lib/observed-map.ts';
import { same } from '../lib/same.ts';
import { SetMap } from '../lib/set-map.ts';
import type { Store } from './store.ts';

/** One claim's entry for one address. */
export interface StoredEntry {
  address: Address;
  entry: ClaimEntry;
  /**
   * The kind of object that stores the entry. `version` is that object's resourceVersion when this process first saw
   * the entry as it is now, ignoring changes of its slot tables.
   */
  kind: 'bindings' | 'pages';
  version: bigint;
}

export const entryKey = (claim: string, { text }: Address): string => `${claim}@${text}`;
export const claimOfEntryKey = (key: string): string => key.split('@')[0]!;

const withoutTable = (entry: ClaimEntry): object => ({
  ...entry,
  service: { ...entry.service, table: undefined },
  gateway: { ...entry.gateway, tables: undefined },
});

/** The entries of all VipBindings and ListenerPages, by `entryKey`. Only entries that differ count as changed. */
export class Records extends ObservedMap<StoredEntry> {
  /** Returns the ListenerPages of a VipBinding, given its name. */
  readonly pagesOf: (binding: string) => ListenerPage[];
  readonly #bindings: Store<VipBinding>;
  readonly #keysByBinding = new SetMap<string, string>();

  /** Construct this before the stores are filled, as it learns only from their changes. */
  constructor(bindings: Store<VipBinding>, pages: Store<ListenerPage>) {
    super();
    this.#bindings = bindings;
    this.pagesOf = pages.index(bindingOfPage);
    bindings.onChange((name, now, before) => this.#read(name, now, before));
    pages.onChange((_, now, before) => this.#read(bindingOfPage((now ?? before)!), now, before));
  }

  keysOn(binding: string): string[] {
    return this.#keysByBinding.get(binding);
  }

  #read(name: string, now?: VipBinding | ListenerPage, before?: VipBinding | ListenerPage): void {
    const address = addressOfBinding(name);
    if (!address || bindingName(address) !== name) return;
    const claims = new Set([now, before].flatMap((object) => object?.spec.claims?.map(({ claim }) => claim) ?? []));
    const binding = claims.size > 0 ? this.#bindings.get(name) : undefined;
    // An entry that moves between objects is in both for a moment, and the newer object wins.
    const objects = [...(binding ? [binding] : []), ...(claims.size > 0 ? this.pagesOf(name) : [])];
    const found = new Map<string, StoredEntry>();
    for (const object of objects.sort((a, b) => Number(versionOf(a) - versionOf(b)))) {
      const [kind, version] = [object === binding ? 'bindings' : 'pages', versionOf(object)] as const;
      for (const entry of object.spec.claims ?? [])
        if (claims.has(entry.claim)) found.set(entry.claim, { address, entry, kind, version });
    }
    for (const claim of claims) this.#set(name, entryKey(claim, address), found.get(claim));
  }

  #set(binding: string, key: string, now: StoredEntry | undefined): void {
    const before = this.get(key);
    // A lower version means that etcd was restored from a backup.
    const continues = now && before?.kind === now.kind && before.version <= now.version;
    // Point to the new object's equal entry, so that the old copy can be garbage collected.
    if (continues && same(now.entry, before.entry)) return void (before.entry = now.entry);
    // Keep the version if only slot tables changed: they change with every pod, and need no acknowledgement.
    if (continues && same(withoutTable(now.entry), withoutTable(before.entry))) now.version = before.version;
    if (now) this.#keysByBinding.add(binding, key);
    else this.#keysByBinding.delete(binding, key);
    this.put(key, now);
  }
}
