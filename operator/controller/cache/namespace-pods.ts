import { EventEmitter } from 'node:events';
import { Kinds } from '../../api/kinds.ts';
import type { Pod } from '../../api/kubernetes.ts';
import type { Follow } from '../../kube/operator.ts';
import { Store } from '../../kube/store.ts';
import { same } from '../../lib/same.ts';
import { trimSelectable } from '../../kube/trim.ts';

/** With no pods, the namespace's first list is complete. */
type PodListener = (namespace: string, pods?: Pod[]) => void;

/** Most updates of a pod are to fields that the cache leaves out. */
const isSame = (a?: Pod, b?: Pod): boolean =>
  !!a && !!b && same(a, { ...b, metadata: { ...b.metadata, resourceVersion: a.metadata.resourceVersion } });

/**
 * The pods of the namespaces that use egress. EndpointSlices would not do: whoever may write one could name another
 * namespace's pod in it.
 */
export class NamespacePods {
  follow?: Follow;
  readonly #watches = new Map<string, { store: Store<Pod>; ending: AbortController }>();
  readonly #events = new EventEmitter<{ change: Parameters<PodListener> }>();

  /** Called with a changed pod, as it is and as it was. */
  onChange(listener: PodListener): void {
    this.#events.on('change', listener);
  }

  /** Nothing until they are all known. */
  of(namespace: string): Store<Pod> | undefined {
    const store = this.#watches.get(namespace)?.store;
    return store?.version ? store : undefined;
  }

  watch(namespace: string): void {
    if (this.#watches.has(namespace)) return;
    const [store, ending] = [new Store(Kinds.pod, trimSelectable), new AbortController()];
    this.#watches.set(namespace, { store, ending });
    const tell = (pods?: Pod[]): void => void this.#events.emit('change', namespace, pods);
    void this.follow?.(store, { namespace }, ending.signal).then(() => {
      store.onChange((_, now, before) => isSame(now, before) || tell([now, before].filter((pod) => !!pod)));
      tell();
    });
  }

  forget(namespace: string): void {
    this.#watches.get(namespace)?.ending.abort();
    this.#watches.delete(namespace);
  }
}
