import type { DenyPageSpec } from '../../api/deny-page.ts';
import type { Denial } from '../../api/traffic.ts';
import { type Address, FAMILIES, type Family, hostLength, parsePrefixed } from '../../api/values/address.ts';
import { Counts } from '../../lib/counts.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Bytes } from '../linux/nftables/sets.ts';
import type { ServedVip } from './dataplane.ts';
import { DENY_SET, denyChains, denyKeysOf, type Prefix } from './firewall/deny-rules.ts';
import type { KeyedParts } from './firewall/keyed-parts.ts';
import type { NamedChain } from './firewall/parts.ts';
import type { Tables } from './firewall/table-parts.ts';
import { element } from './firewall/table-sets.ts';

/** An nftables transaction never yields its CPU, so one with 100,000 keys would delay heartbeats for a second. */
const KEYS_PER_COMMIT = 1000;

interface DenyingPool {
  /** Identifies the pool in the deny set's keys. */
  number: number;
  lengths: Record<Family, Counts<number>>;
  chains: Partial<Record<Family, NamedChain[]>>;
}

/** A DenyPage with the set key of each of its `ranges`, in the same order. */
type KeyedDenyPage = DenyPageSpec & { keys: (Bytes | undefined)[] };

function prefixIn(text: string): Prefix | undefined {
  const { address, prefixLength } = parsePrefixed(text) ?? {};
  return address && { address, prefixLength: prefixLength ?? hostLength(address.family) };
}

/** Drops the clients on the deny lists of a VIP's pool. Only the changed prefixes of a list are written. */
export class DenyLists {
  readonly #tables: Pick<Tables, 'editsOf'>;
  readonly #parts: KeyedParts;
  readonly #pools = new Map<string, DenyingPool>();
  readonly #pages = new Map<string, KeyedDenyPage>();
  /** Reference counts of the set's keys: several lists may share a prefix, and several prefixes a gate. */
  readonly #keys = new Counts<Bytes>();
  readonly #vips = new Map<string, ServedVip>();
  readonly #vipsOf = new SetMap<string, string>();
  /** The pools that have gained or lost a prefix length, and so need new chains. */
  readonly #poolsToRebuild = new Set<string>();
  /** The keys still to be written. The newest go first, so that a single denial does not wait behind a large feed. */
  readonly #unwritten = { added: [] as [Family, Bytes][], removed: [] as [Family, Bytes][] };
  /** The first commit has no key limit: it replaces the previous agent's table, so it must deny the same clients. */
  #isFirstCommit = true;

  constructor(tables: Pick<Tables, 'editsOf'>, parts: KeyedParts) {
    [this.#tables, this.#parts] = [tables, parts];
  }

  setPage(name: string, now: DenyPageSpec | undefined): void {
    const before = this.#pages.get(name);
    if (before && now && before.pool !== now.pool) return (this.setPage(name, undefined), this.setPage(name, now));
    const stale = new Map(before?.ranges.map((text, index) => [text, before.keys[index]]));
    const ranges = [...new Set(now?.ranges)];
    const keys = ranges.map((text) => stale.get(text) ?? this.#use(now!.pool, text, 1));
    for (const text of ranges) stale.delete(text);
    for (const text of stale.keys()) this.#use(before!.pool, text, -1);
    if (now) this.#pages.set(name, { ...now, ranges, keys });
    else this.#pages.delete(name);
  }

  setVip(key: string, vip: ServedVip | undefined): void {
    const before = this.#vips.get(key);
    if (before?.pool === vip?.pool) return;
    if (before) this.#vipsOf.delete(before.pool!, key);
    this.#vips.delete(key);
    if (vip?.pool !== undefined) {
      this.#vips.set(key, vip);
      this.#vipsOf.add(vip.pool, key);
    }
    this.#setParts(key);
  }

  /** Whether some keys wait for another commit. */
  get isBehind(): boolean {
    return this.#unwritten.added.length + this.#unwritten.removed.length > 0;
  }

  /** Writes the next batch of keys, and rebuilds the chains that have changed. Call it before each commit. */
  finish(): void {
    const { added, removed } = this.#unwritten;
    for (let room = this.#isFirstCommit ? Infinity : KEYS_PER_COMMIT; room > 0 && this.isBehind; room--) {
      const [family, key] = added.pop() ?? removed.pop()!;
      this.#tables.editsOf(family).setElement(DENY_SET, key, this.#keys.has(key) ? '' : undefined);
    }
    this.#isFirstCommit = false;
    for (const name of this.#poolsToRebuild) {
      const { number, lengths, chains } = this.#pools.get(name)!;
      for (const family of FAMILIES) {
        const all = [...lengths[family].keys()].sort((a, b) => b - a);
        chains[family] = all.length > 0 ? denyChains(family, number, all) : undefined;
      }
      for (const key of this.#vipsOf.get(name)) this.#setParts(key);
    }
    this.#poolsToRebuild.clear();
  }

  /** The entry by which an address's pool denies a client, if there is one. */
  denialOf(vip: Address, client: Address): Denial | undefined {
    const pool = this.#pools.get(this.#vips.get(vip.text)?.pool ?? '');
    const key = [...(pool?.lengths[client.family].keys() ?? [])]
      .map((prefixLength) => denyKeysOf(pool!.number, { address: client, prefixLength })[0]!)
      .find((each) => this.#keys.has(each));
    const page = key && [...this.#pages.values()].find(({ keys }) => keys.includes(key));
    return page
      ? { range: page.ranges[page.keys.indexOf(key)]!, pool: page.pool, configMap: page.configMap }
      : undefined;
  }

  /** Adds or removes one use of a prefix, and returns its key. */
  #use(name: string, text: string, change: 1 | -1): Bytes | undefined {
    const prefix = prefixIn(text);
    if (!prefix) return undefined;
    if (!this.#pools.has(name))
      this.#pools.set(name, {
        number: this.#pools.size + 1,
        lengths: { IPv4: new Counts(), IPv6: new Counts() },
        chains: {},
      });
    const [{ number, lengths }, { family }] = [this.#pools.get(name)!, prefix.address];
    if (lengths[family].add(prefix.prefixLength, change)) this.#poolsToRebuild.add(name);
    const keys = denyKeysOf(number, prefix);
    for (const key of keys)
      if (this.#keys.add(key, change)) this.#unwritten[change > 0 ? 'added' : 'removed'].push([family, key]);
    return keys[0];
  }

  #setParts(key: string): void {
    const vip = this.#vips.get(key);
    const chains = vip && this.#pools.get(vip.pool!)?.chains[vip.address.family];
    if (!vip || !chains) return this.#parts.set(`the deny lists of ${key}`, undefined);
    const { family } = vip.address;
    const elements = [element(family, 'deny_lists', [vip.address], { jump: chains[0]![0] })];
    this.#parts.set(`the deny lists of ${key}`, { table: family, elements, chains });
  }
}
