import { EventEmitter } from 'node:events';
import { Kinds } from '../../api/kinds.ts';
import { parseAddress } from '../../api/values/address.ts';
import { tableIdOfPod } from '../../core/forwarding/endpoints.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import type { Client } from '../../kube/client.ts';
import { trimPod } from '../../kube/trim.ts';
import type { Queue } from '../../lib/queue.ts';

/** A node's pods mostly leave together, so the questions about them wait a moment for each other. */
const GATHER_MS = 1000;
const ANSWER_LASTS_MS = 60_000;
/** An endpoint that is no pod cannot be asked after. It gets as long as kube-proxy keeps an idle connection. */
const OTHER_ENDPOINT_MS = 86_400_000;

interface Question {
  hasEnded?: boolean;
  /** The claims that wait for the answer, or for a change of it. */
  claims: Set<string>;
}

/**
 * Knows whether a pod that has left a Service's endpoints still runs, as after a change of the selector. It asks the API
 * server for the pods of one namespace on one node, as a watch on all pods would cost far more.
 */
export class DepartedPods {
  readonly #client: Client;
  readonly #queue: Queue;
  /** By namespace and node, and then by the pod. */
  readonly #questions = new Map<string, Map<string, Question>>();
  readonly #events = new EventEmitter<{ news: [claims: string[]] }>();

  constructor(client: Client, queue: Queue, signal: AbortSignal) {
    [this.#client, this.#queue] = [client, queue];
    queue.start((place) => this.#ask(place), signal);
  }

  /** Called with the claims that should ask again. */
  onNews(listener: (claims: string[]) => void): void {
    this.#events.on('news', listener);
  }

  /** It is false until the answer has come. */
  hasEnded(claim: { key: string; namespace: string }, node: string, pod: string): boolean {
    const place = `${claim.namespace}/${node}`;
    const questions = this.#questions.get(place) ?? this.#questions.set(place, new Map()).get(place)!;
    if (!questions.has(pod)) {
      const isPod = !parseAddress(pod);
      questions.set(pod, { claims: new Set(), hasEnded: isPod ? undefined : false });
      if (isPod) this.#queue.addLater(place, GATHER_MS);
      else setTimeout(() => this.#answer(place, pod, true), OTHER_ENDPOINT_MS).unref();
    }
    questions.get(pod)!.claims.add(claim.key);
    return !!questions.get(pod)!.hasEnded;
  }

  async #ask(place: string): Promise<void> {
    const [namespace, node] = place.split('/');
    const open = [...(this.#questions.get(place) ?? [])].filter(([, { hasEnded }]) => hasEnded === undefined);
    // The API server's cache has an index of the pods by their node.
    const scope = { namespace, fieldSelector: `spec.nodeName=${node}`, resourceVersion: '0' as const };
    const { items } = await this.#client.list(Kinds.pod, scope, trimPod);
    const running = new Set(items.flatMap((pod) => (liveAddresses(pod)[0] ? tableIdOfPod(pod.metadata.uid) : [])));
    for (const [pod] of open) this.#answer(place, pod, !running.has(pod));
  }

  #answer(place: string, pod: string, hasEnded: boolean): void {
    const questions = this.#questions.get(place)!;
    const question = Object.assign(questions.get(pod)!, { hasEnded });
    if (hasEnded) this.#events.emit('news', [...question.claims]);
    const expire = (): void => {
      questions.delete(pod);
      if (questions.size === 0) this.#questions.delete(place);
      if (!hasEnded) this.#events.emit('news', [...question.claims]);
    };
    setTimeout(expire, ANSWER_LASTS_MS).unref();
  }
}
