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
  /** The kind of object that has it, and the version at which this process first saw it there, its table of slots aside. */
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

/** The entries of all VipBindings and pages, by `entryKey`. A page's change tells only of the entries that differ. */
export class Records extends ObservedMap<StoredEntry> {
  /** By the name of their VipBinding. */
  readonly pagesOf: (binding: string) => ListenerPage[];
  readonly #bindings: Store<VipBinding>;
  readonly #keysByBinding = new SetMap<string, string>();

  /** Make it before the stores fill. */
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
    // An entry that moves is in two objects for a moment, and the newer one counts.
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
    // The older copy would stay in memory beside the newer.
    if (continues && same(now.entry, before.entry)) return void (before.entry = now.entry);
    // A table changes with every pod, and nothing waits for the nodes to acknowledge it.
    if (continues && same(withoutTable(now.entry), withoutTable(before.entry))) now.version = before.version;
    if (now) this.#keysByBinding.add(binding, key);
    else this.#keysByBinding.delete(binding, key);
    this.put(key, now);
  }
}
