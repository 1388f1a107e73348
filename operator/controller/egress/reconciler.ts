import { Kinds } from '../../api/kinds.ts';
import type { Pod } from '../../api/kubernetes.ts';
import { Label, PodAnnotation } from '../../api/names.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import type { Context } from '../context.ts';
import { RewriteBackoff } from '../origin/rewrite-backoff.ts';
import { Reconciler } from '../reconciler.ts';
import { isConfirmed, shownOn, sourcesOf } from './confirmation.ts';

/** The most pods that one pass patches, so that other namespaces get their turn. */
const WRITES_AT_ONCE = 50;

const shows = (pod: Pod, value: string | undefined): boolean =>
  value === shownOn(pod) && !value === !pod.metadata.labels?.[Label.hasEgress];

/** Watches the pods of each namespace that uses egress, and annotates a pod once its connections leave from a VIP. */
export class EgressReconciler extends Reconciler {
  /** The namespaces in which some pod waits for its node's confirmation. */
  readonly #waiting = new Set<string>();
  readonly #backoff = new RewriteBackoff();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { ledger, namespacePods, registry, bindings, podsWithEgress } = context.cluster;
    ledger.onChange((_, now, before) => {
      for (const plan of [now, before]) if (plan?.state.spec.egress) queue.add(plan.state.namespace);
    });
    namespacePods.onChange((namespace, pods) => {
      // A single version means that the pod was just created or deleted.
      if (pods?.length === 1) this.#backoff.forget(pods[0]!.metadata.uid);
      queue.add(namespace);
    });
    podsWithEgress.onChange((_, now, before) => now && !before && queue.add(now.metadata.namespace!));
    bindings.onChange(() => queue.addAll(this.#waiting));
    registry.onAcknowledge(() => queue.addAll(this.#waiting));
    ledger.onStoredChange(() => queue.addAll(this.#waiting));
  }

  protected async reconcile(namespace: string): Promise<Outcome> {
    const { cluster, client } = this.context;
    const claims = cluster.ledger.withEgressIn(namespace);
    if (claims.length > 0 || cluster.podsWithEgressIn(namespace).length > 0) cluster.namespacePods.watch(namespace);
    const store = cluster.namespacePods.of(namespace);
    if (!store || claims.some(({ findings }) => !findings?.egress)) return;
    this.#waiting.delete(namespace);
    const byPod = new Map(claims.flatMap(({ state, findings }) => findings!.egress!.pods.map((uid) => [uid, state])));
    const changes = store.values().flatMap((pod) => {
      const value = this.#valueFor(pod, byPod.get(pod.metadata.uid));
      return shows(pod, value)
        ? []
        : { pod, value, pauseMs: this.#backoff.pauseMs(pod.metadata.uid, performance.now(), value) };
    });
    if (claims.length === 0 && changes.length === 0) return cluster.namespacePods.forget(namespace);
    const due = changes.filter(({ pauseMs }) => pauseMs <= 0);
    for (const { pod, value } of due.slice(0, WRITES_AT_ONCE)) {
      const { uid } = pod.metadata;
      const labels = { [Label.hasEgress]: value ? 'true' : null };
      const metadata = { uid, labels, annotations: { [PodAnnotation.egressFrom]: value ?? null } };
      // Count the write before it is sent, so that a pod whose patch keeps failing backs off and lets others go.
      this.#backoff.wrote(uid, value ?? '', performance.now());
      store.learn(await client.patch(Kinds.pod, pod.metadata, { metadata }, 'status'));
    }
    return due.length < changes.length
      ? { againInMs: Math.min(...changes.map(({ pauseMs }) => pauseMs || Infinity)) }
      : undefined;
  }

  /** The value for a pod's annotation `egressFrom`, or undefined until its node has confirmed the egress. */
  #valueFor(pod: Pod, claim: ClaimState | undefined): string | undefined {
    const value = claim && sourcesOf(pod, claim);
    if (!value || isConfirmed(pod, claim, this.context)) return value;
    this.#waiting.add(pod.metadata.namespace!);
    return undefined;
  }
}
