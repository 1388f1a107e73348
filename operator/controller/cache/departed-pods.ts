import { EventEmitter } from 'node:events';
import { Kinds } from '../../api/kinds.ts';
import { parseAddress } from '../../api/values/address.ts';
import { tableIdOfPod } from '../../core/forwarding/endpoints.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import type { Client } from '../../kube/client.ts';
import { trimPod } from '../../kube/trim.ts';
import type { Queue } from '../../lib/queue.ts';

/** A node's pods mostly leave together, so lookups wait this long in order to share one list request. */
const GATHER_MS = 1000;
const ANSWER_LASTS_MS = 60_000;
/**
 * An endpoint that is not a pod cannot be looked up. It counts as ended after this long, which is how long kube-proxy
 * keeps an idle connection.
 */
const OTHER_ENDPOINT_MS = 86_400_000;

interface Lookup {
  hasEnded?: boolean;
  /** The claims to notify when the pod has ended, or when the answer that it still runs expires. */
  claims: Set<string>;
}

/**
 * Finds out whether a pod that has left a Service's endpoints still runs, as it does after a selector change. It lists
 * the pods of one namespace on one node, because watching all pods would cost far more.
 */
export class DepartedPods {
  readonly #client: Client;
  readonly #queue: Queue;
  /** Keyed by `namespace/node`, then by the pod's id in the slot table. */
  readonly #lookups = new Map<string, Map<string, Lookup>>();
  readonly #events = new EventEmitter<{ news: [claims: string[]] }>();

  constructor(client: Client, queue: Queue, signal: AbortSignal) {
    [this.#client, this.#queue] = [client, queue];
    queue.start((place) => this.#lookUp(place), signal);
  }

  /** The listener gets the keys of the claims that should call `hasEnded` again. */
  onNews(listener: (claims: string[]) => void): void {
    this.#events.on('news', listener);
  }

  /** Whether the pod is known to have ended. The first call starts a lookup; until that is done, this is false. */
  hasEnded(claim: { key: string; namespace: string }, node: string, pod: string): boolean {
    const place = `${claim.namespace}/${node}`;
    const lookups = this.#lookups.get(place) ?? this.#lookups.set(place, new Map()).get(place)!;
    if (!lookups.has(pod)) {
      const isPod = !parseAddress(pod);
      lookups.set(pod, { claims: new Set(), hasEnded: isPod ? undefined : false });
      if (isPod) this.#queue.addLater(place, GATHER_MS);
      else setTimeout(() => this.#answer(place, pod, true), OTHER_ENDPOINT_MS).unref();
    }
    lookups.get(pod)!.claims.add(claim.key);
    return !!lookups.get(pod)!.hasEnded;
  }

  async #lookUp(place: string): Promise<void> {
    const [namespace, node] = place.split('/');
    const open = [...(this.#lookups.get(place) ?? [])].filter(([, { hasEnded }]) => hasEnded === undefined);
    // This list is cheap, as the API server's watch cache indexes pods by node.
    const scope = { namespace, fieldSelector: `spec.nodeName=${node}`, resourceVersion: '0' as const };
    const { items } = await this.#client.list(Kinds.pod, scope, trimPod);
    const running = new Set(items.flatMap((pod) => (liveAddresses(pod)[0] ? tableIdOfPod(pod.metadata.uid) : [])));
    for (const [pod] of open) this.#answer(place, pod, !running.has(pod));
  }

  #answer(place: string, pod: string, hasEnded: boolean): void {
    const lookups = this.#lookups.get(place)!;
    const lookup = Object.assign(lookups.get(pod)!, { hasEnded });
    if (hasEnded) this.#events.emit('news', [...lookup.claims]);
    const expire = (): void => {
      lookups.delete(pod);
      if (lookups.size === 0) this.#lookups.delete(place);
      if (!hasEnded) this.#events.emit('news', [...lookup.claims]);
    };
    setTimeout(expire, ANSWER_LASTS_MS).unref();
  }
}
