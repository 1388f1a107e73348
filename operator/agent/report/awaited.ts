import { type Acknowledgement, NOTHING_APPLIED } from '../../api/acknowledgement.ts';
import type { VipBinding } from '../../api/binding.ts';
import { versionOf } from '../../api/kubernetes.ts';
import { PodAnnotation } from '../../api/names.ts';
import { bindingName } from '../../api/values/address.ts';
import { relaysOf } from '../../core/records/entries.ts';
import type { Caches } from '../sources/caches.ts';
import type { ClusterSource } from '../sources/cluster-source.ts';
import type { JoinedEntry } from '../sources/rule-directory.ts';

type AcknowledgedField = 'addresses' | 'bindings' | 'pages' | 'pods';

const STORES = { addresses: 'bindings', bindings: 'bindings', pages: 'pages', pods: 'ownPods' } as const;

/**
 * Tracks which acknowledgements are worth renewing the Lease early: those of objects that give this node a role. Every
 * renewal carries all acknowledgements, so one that is missed here is only delayed.
 */
export class Awaited {
  readonly #versions = { ...NOTHING_APPLIED };
  readonly #caches: Caches;
  readonly #onRise: () => void;

  constructor(
    node: string,
    caches: Caches,
    { rules, egress }: Pick<ClusterSource, 'rules' | 'egress'>,
    onRise: () => void,
  ) {
    [this.#caches, this.#onRise] = [caches, onRise];
    const note = ({ stored, rules: own }: JoinedEntry, binding: VipBinding | undefined): void => {
      const isRelay = relaysOf(own).includes(node) || !!stored.entry.egress?.nodes.includes(node);
      const isHolder = binding?.spec.nodes[0] === node || binding?.status?.node === node;
      if (isRelay || isHolder) this.#raise(stored.kind, stored.version);
      // A relay is a node that packets are handed to. Its rules ignore an address until it knows that it is held.
      if (isRelay && binding?.status?.node) this.#raise('addresses', versionOf(binding));
    };
    const partIn = ({ stored, rules: own }: JoinedEntry): string => `${stored.version} ${relaysOf(own).includes(node)}`;
    rules.onChange((_, now, before) => {
      if (now && (!before || partIn(now) !== partIn(before)))
        note(now, caches.bindings.get(bindingName(now.stored.address)));
    });
    caches.ownPods.onChange((_, pod) => {
      const isTold = pod?.metadata.annotations?.[PodAnnotation.egressFrom];
      if (pod?.status?.podIPs && !isTold && egress.isSelected(pod)) this.#raise('pods', versionOf(pod));
    });
    caches.bindings.onChange((name, binding, before) => {
      if (!binding) return;
      const { spec, status } = binding;
      if (spec.formerNodes?.includes(node) || (spec.nodes.length === 0 && status?.node === node))
        this.#raise('addresses', versionOf(binding));
      if (before && status?.node === before.status?.node && spec.nodes[0] === before.spec.nodes[0]) return;
      for (const joined of caches.records.keysOn(name).flatMap((key) => rules.get(key) ?? [])) note(joined, binding);
    });
  }

  isNews(applied: Acknowledgement, told: Acknowledgement): boolean {
    return (['addresses', 'bindings', 'pages', 'pods'] as const).some(
      (field) => told[field] < this.#versions[field] && applied[field] > told[field],
    );
  }

  #raise(field: AcknowledgedField, version: bigint): void {
    // The cache's version goes down when etcd is restored from a backup.
    const isOutdated = this.#versions[field] > this.#caches[STORES[field]].version;
    if (isOutdated || version > this.#versions[field]) this.#versions[field] = version;
    this.#onRise();
  }
}
