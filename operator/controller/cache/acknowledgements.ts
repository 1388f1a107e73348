import type { VipBinding } from '../../api/binding.ts';
import { versionOf } from '../../api/kubernetes.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import { entryKey, type Records } from '../../kube/records.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Cluster } from './cluster.ts';
import type { NodeRegistry } from './node-registry.ts';

/** The resourceVersions at which this leader first saw a VipBinding's changes, which may have happened earlier. */
interface AwaitedVersions {
  /** When the current spec was first seen. */
  specVersion: bigint;
  /** When the status was first seen to name a holder. */
  held?: bigint;
}

/** The nodes that must stop serving an address: its former nodes, and the last holder if the spec lists no node. */
function dismissedBy({ spec, status }: VipBinding): string[] {
  const holder = spec.nodes.length === 0 && status?.node ? [status.node] : [];
  return [...new Set([...(spec.formerNodes ?? []), ...holder])];
}

/** Tracks which nodes have applied a VipBinding, or a claim's entries. */
export class Acknowledgements {
  readonly #registry: NodeRegistry;
  readonly #records: Records;
  readonly #versions = new Map<string, AwaitedVersions>();
  readonly #bindingsByDismissed = new SetMap<string, string>();

  constructor({ bindings, registry, records }: Cluster) {
    this.#records = records;
    this.#registry = registry;
    bindings.onChange((name, now, before) => this.#note(name, now, before));
  }

  /** The nodes that have lost their role but have not acknowledged that, and so may still serve the address. */
  unaware(binding: VipBinding): string[] {
    const specVersion = this.#versions.get(binding.metadata.name)?.specVersion ?? versionOf(binding);
    return dismissedBy(binding).filter((node) => !this.#hasLetGo(node, specVersion));
  }

  /** Whether the address is released, but some node may still forward its traffic to the previous claim's backends. */
  isDraining(binding: VipBinding): boolean {
    return !!binding.spec.released && this.unaware(binding).length > 0;
  }

  /** Whether a node has the rules for a claim's entries, as they are stored now. */
  hasApplied(node: string, { key, grants }: ClaimState): boolean {
    const entries = grants.map(({ address }) => this.#records.get(entryKey(key, address)));
    return entries.every((stored) => stored && this.#registry.applied(node)[stored.kind] >= stored.version);
  }

  /** Whether a node has seen that the address has a holder. Until then the node's rules ignore the address. */
  knowsHeld(node: string, binding: VipBinding): boolean {
    const held = this.#versions.get(binding.metadata.name)?.held;
    return held !== undefined && (node === binding.status?.node || this.#registry.applied(node).addresses >= held);
  }

  /** The names of the VipBindings that may be waiting for this node's acknowledgement. */
  awaiting(node: string): string[] {
    return this.#bindingsByDismissed.get(node);
  }

  #hasLetGo(node: string, specVersion: bigint): boolean {
    const member = this.#registry.member(node);
    return !member || !!member.outOfService || this.#registry.applied(node).addresses >= specVersion;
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
      specVersion: known && before?.metadata.generation === now.metadata.generation ? known.specVersion : version,
      held: now.status?.node ? (known?.held ?? version) : undefined,
    });
  }
}
