/** An nftables table as a value. */
import type { NFPROTO } from '../netlink.ts';
import type { Rule } from './expressions.ts';
import type { Bytes, Element, SetType } from './sets.ts';

export interface Hook {
  type: 'filter' | 'nat' | 'route';
  number: number;
  priority: number;
  /** The name of the interface, for a hook at the ingress. */
  device?: string;
}

/** The part of a table that never changes. */
export interface Schema {
  family: keyof typeof NFPROTO;
  name: string;
  /** Set before the table is first written, if the kernel turns out to have no `fib`. */
  lacksFib?: boolean;
  counters: readonly string[];
  sets: Record<string, SetType>;
  chains: Record<string, { hook?: Hook; rules: Rule[] }>;
}

/** The names of the objects in a kernel's table, without its rules and their anonymous sets. */
export interface TableNames {
  sets: string[];
  /** Each base chain with the policy `accept` comes with its hook. */
  chains: [name: string, hook?: Hook][];
  counters: string[];
}

/** A function that builds a chain's rules. A chain with a `hook` is a base chain. */
export type Chain = (() => Rule[]) & { hook?: Hook };

/** The part of a table that changes with the cluster. */
export interface TableContents {
  /** For each set, its keys, each with its value in a map and with '' in a set. */
  sets: Map<string, Map<Bytes, Bytes>>;
  /** The chains by name. A name must always stand for the same rules, as an existing chain is never rewritten. */
  chains: Map<string, Chain>;
}

export const noContents = (): TableContents => ({ sets: new Map(), chains: new Map() });

function mapIn<V>(maps: Map<string, Map<Bytes, V>>, name: string): Map<Bytes, V> {
  return maps.get(name) ?? maps.set(name, new Map()).get(name)!;
}

/** Changes to a table's contents. `undefined` deletes an element or a chain. */
export class Edits {
  readonly sets = new Map<string, Map<Bytes, Bytes | undefined>>();
  readonly chains = new Map<string, Chain | undefined>();

  setElement(set: string, key: Bytes, value: Bytes | undefined): void {
    mapIn(this.sets, set).set(key, value);
  }

  /** Moves all edits to a new object, and leaves this one empty. */
  take(): Edits {
    const taken = new Edits();
    for (const entry of this.sets) taken.sets.set(...entry);
    for (const entry of this.chains) taken.chains.set(...entry);
    this.sets.clear();
    this.chains.clear();
    return taken;
  }

  /** Takes back earlier edits that could not be written, unless newer ones replace them. */
  putBack({ sets, chains }: Edits): void {
    for (const [name, chain] of chains) if (!this.chains.has(name)) this.chains.set(name, chain);
    for (const [set, elements] of sets) this.sets.set(set, new Map([...elements, ...(this.sets.get(set) ?? [])]));
  }

  applyTo(contents: TableContents): TableContents {
    const put = <V>(into: Map<string, V>, changes: Map<string, V | undefined>): void => {
      for (const [key, value] of changes) {
        if (value === undefined) into.delete(key);
        else into.set(key, value);
      }
    };
    for (const [set, elements] of this.sets) put(mapIn(contents.sets, set), elements);
    put(contents.chains, this.chains);
    return contents;
  }
}

export const copyOf = ({ sets, chains }: TableContents): TableContents => ({
  sets: new Map([...sets].map(([set, elements]) => [set, new Map(elements)])),
  chains: new Map(chains),
});

export interface SetChange {
  set: string;
  removed: Element[];
  added: Element[];
}

/** The elements to remove from and add to each set. The cost depends on the edits, and not on the table's size. */
export function setChanges(before: TableContents | undefined, edits: Edits | TableContents): SetChange[] {
  return [...edits.sets].flatMap(([set, elements]) => {
    const change: SetChange = { set, removed: [], added: [] };
    for (const [key, value] of elements) {
      const old = before?.sets.get(set)?.get(key);
      if (old !== value && old !== undefined) change.removed.push([key, '']);
      if (old !== value && value !== undefined) change.added.push([key, value]);
    }
    return change.removed.length + change.added.length > 0 ? change : [];
  });
}

/** Identifies a set element in `PartsRefused`, where a chain is identified by its name. */
export const elementId = (set: string, key: Bytes): string => `${set} ${key}`;
