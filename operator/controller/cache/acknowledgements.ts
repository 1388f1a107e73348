import type { VipBinding } from '../../api/binding.ts';
import { versionOf } from '../../api/kubernetes.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import { entryKey, type Records } from '../../kube/records.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Cluster } from './cluster.ts';
import type { NodeRegistry } from './node-registry.ts';

/** The versions at which this leader first saw something of a VipBinding. They are never earlier than the true ones. */
interface Versions {
  /** Its present spec. */
  told: bigint;
  /** A holder's report. */
  held?: bigint;
}

/** The nodes that are to stay away from an address. With no node listed, that includes the last holder. */
function dismissedBy({ spec, status }: VipBinding): string[] {
  const holder = spec.nodes.length === 0 && status?.node ? [status.node] : [];
  return [...new Set([...(spec.formerNodes ?? []), ...holder])];
}

/** Knows which nodes have caught up with a VipBinding or a claim. */
export class Acknowledgements {
  readonly #registry: NodeRegistry;
  readonly #records: Records;
  readonly #versions = new Map<string, Versions>();
  readonly #bindingsByDismissed = new SetMap<string, string>();

  constructor({ bindings, registry, records }: Cluster) {
    this.#records = records;
    this.#registry = registry;
    bindings.onChange((name, now, before) => this.#note(name, now, before));
  }

  /** The nodes that have lost their role, and may still serve the address as they do not know it. */
  unaware(binding: VipBinding): string[] {
    const told = this.#versions.get(binding.metadata.name)?.told ?? versionOf(binding);
    return dismissedBy(binding).filter((node) => !this.#isHarmless(node, told));
  }

  /** Whether the address is released, and some node may still lead its clients to the previous user. */
  isDraining(binding: VipBinding): boolean {
    return !!binding.spec.released && this.unaware(binding).length > 0;
  }

  /** Whether a node has the rules for a claim's entries, as they are stored now. */
  hasApplied(node: string, { key, grants }: ClaimState): boolean {
    const entries = grants.map(({ address }) => this.#records.get(entryKey(key, address)));
    return entries.every((stored) => stored && this.#registry.applied(node)[stored.kind] >= stored.version);
  }

  /** Whether a node knows that the address is held. Until then its rules leave the address alone. */
  knowsHeld(node: string, binding: VipBinding): boolean {
    const held = this.#versions.get(binding.metadata.name)?.held;
    return held !== undefined && (node === binding.status?.node || this.#registry.applied(node).addresses >= held);
  }

  /** The names of the VipBindings that may be waiting for a node. */
  awaiting(node: string): string[] {
    return this.#bindingsByDismissed.get(node);
  }

  #isHarmless(node: string, told: bigint): boolean {
    const member = this.#registry.member(node);
    return !member || !!member.outOfService || this.#registry.applied(node).addresses >= told;
  }

  #note(name: string, now: VipBinding | undefined, before: VipBinding | undefined): void {
    for (const node of before ? dismissedBy(before) : []) this.#bindingsByDismissed.delete(node, name);
    if (!now) return void this.#versions.delete(name);
    for (const node of dismissedBy(now)) this.#bindingsByDismissed.add(node, name);

    const version = versionOf(now);
    // A lower version means that etcd was restored from a backup.
    const continues = before?.metadata.uid === now.metadata.uid && versionOf(before) < version;
    const known = continues ? this.#versions.get(name) : undefined;
    this.#versions.set(name, {
      told: known && before?.metadata.generation === now.metadata.generation ? known.told : version,
      held: now.status?.node ? (known?.held ?? version) : undefined,
    });
  }
}
