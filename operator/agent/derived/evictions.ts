import { type Address, contains, type Family, type Range } from '../../api/values/address.ts';
import { MONITOR } from '../../core/l2/timings.ts';

/** Another node has stopped answering heartbeats on one of this node's links, or answers again. */
export interface Silence {
  node: string;
  link: number;
  family: Family;
  /** The link's subnets of that family. */
  subnets: Range[];
  isSilent: boolean;
}

/** An `evicted` node gets no new flows. Once it is `dead`, it also loses its existing flows. */
export type NodeLiveness = 'up' | 'evicted' | 'dead';

/** Which backend nodes this node avoids. It learns of them by heartbeats, and never from the API server. */
export class Evictions {
  readonly #onChange: () => void;
  /** The silent nodes, by name and then by link and family. */
  readonly #silences = new Map<string, Map<string, Silence>>();
  /** The nodes that have just fallen silent or just returned. */
  readonly #recent = new Map<string, NodeJS.Timeout>();
  readonly #changed = new Set<string>();

  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  get hasChanges(): boolean {
    return this.#changed.size > 0;
  }

  /**
   * Whether no node has recently fallen silent or returned. Until that is so, a connection that no node is found to
   * have may be on a node that others skipped by mistake.
   */
  get isSettled(): boolean {
    return this.#recent.size === 0;
  }

  get nodes(): string[] {
    return [...this.#silences.keys()].sort();
  }

  /** With `via`, only the link that leads to that address counts. */
  livenessOf(node: string | undefined, via?: Address): NodeLiveness {
    const silences = this.#silences.get(node ?? '');
    const concerns = ({ subnets }: Silence): boolean => !via || subnets.some((subnet) => contains(subnet, via));
    if (!silences || ![...silences.values()].some(concerns)) return 'up';
    return this.#recent.has(node!) ? 'evicted' : 'dead';
  }

  /** Returns whether the node has just become evicted, or has just ceased to be. */
  note(silence: Silence): boolean {
    const { node, link, family, isSilent } = silence;
    const wasEvicted = this.#silences.has(node);
    const silences = this.#silences.get(node) ?? new Map<string, Silence>();
    if (isSilent) silences.set(`${link} ${family}`, silence);
    else silences.delete(`${link} ${family}`);
    if (silences.size > 0) this.#silences.set(node, silences);
    else this.#silences.delete(node);
    clearTimeout(this.#recent.get(node));
    const settle = (): void => {
      this.#recent.delete(node);
      this.#touch(node);
    };
    this.#recent.set(node, setTimeout(settle, MONITOR.settleMs).unref());
    this.#touch(node);
    return wasEvicted !== this.#silences.has(node);
  }

  /** The nodes whose liveness may have changed since the last call. */
  takeChanges(): string[] {
    const nodes = [...this.#changed];
    this.#changed.clear();
    return nodes;
  }

  #touch(node: string): void {
    this.#changed.add(node);
    this.#onChange();
  }
}
