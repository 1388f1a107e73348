import { EventEmitter } from 'node:events';
import { Kinds } from '../../api/kinds.ts';
import { type Pod, versionOf } from '../../api/kubernetes.ts';
import { PodAnnotation } from '../../api/names.ts';
import type { Follow } from '../../kube/operator.ts';
import { Store } from '../../kube/store.ts';
import { same } from '../../lib/same.ts';
import { trimSelectable } from '../../kube/trim.ts';

/** A call without `pods` means that the namespace's first list is complete. */
type PodListener = (namespace: string, pods?: Pod[]) => void;

/** Compares pods regardless of resourceVersion, as most updates change only fields that the cache trims away. */
const isSame = (a?: Pod, b?: Pod): boolean =>
  !!a && !!b && same(a, { ...b, metadata: { ...b.metadata, resourceVersion: a.metadata.resourceVersion } });

/**
 * Caches the pods of the namespaces that use egress. EndpointSlices are not safe for this: whoever may write one could
 * name another namespace's pod in it.
 */
export class NamespacePods {
  follow?: Follow;
  readonly #watches = new Map<string, { store: Store<Pod>; ending: AbortController }>();
  readonly #events = new EventEmitter<{ change: Parameters<PodListener> }>();

  /** The values of `readdressedAt`, by pod UID. */
  readonly #readdressed = new Map<string, bigint>();

  /** The listener gets the new and the old version of a changed pod. */
  onChange(listener: PodListener): void {
    this.#events.on('change', listener);
  }

  /** A namespace's pods, or undefined until their first list is complete. */
  of(namespace: string): Store<Pod> | undefined {
    const store = this.#watches.get(namespace)?.store;
    return store?.version ? store : undefined;
  }

  /** The resourceVersion at which a pod's IPs last changed while it had the annotation `egressFrom`, or else zero. */
  readdressedAt({ metadata }: Pod): bigint {
    return this.#readdressed.get(metadata.uid) ?? 0n;
  }

  watch(namespace: string): void {
    if (this.#watches.has(namespace)) return;
    const [store, ending] = [new Store(Kinds.pod, trimSelectable), new AbortController()];
    this.#watches.set(namespace, { store, ending });
    const tell = (pods?: Pod[]): void => void this.#events.emit('change', namespace, pods);
    void this.follow?.(store, { namespace }, ending.signal).then(() => {
      store.onChange((_, now, before) => before && this.#noteAddresses(now, before));
      store.onChange((_, now, before) => isSame(now, before) || tell([now, before].filter((pod) => !!pod)));
      tell();
    });
  }

  forget(namespace: string): void {
    const { store, ending } = this.#watches.get(namespace) ?? {};
    ending?.abort();
    for (const { metadata } of store?.values() ?? []) this.#readdressed.delete(metadata.uid);
    this.#watches.delete(namespace);
  }

  #noteAddresses(now: Pod | undefined, { metadata: { uid }, status }: Pod): void {
    if (now?.metadata.uid !== uid || !now.metadata.annotations?.[PodAnnotation.egressFrom])
      this.#readdressed.delete(uid);
    else if (!same(now.status?.podIPs, status?.podIPs)) this.#readdressed.set(uid, versionOf(now));
  }
}
