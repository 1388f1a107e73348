import { Kinds } from '../../api/kinds.ts';
import type { Pod } from '../../api/kubernetes.ts';
import { PodAnnotation } from '../../api/names.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import type { Context } from '../context.ts';
import { RewriteBackoff } from '../origin/rewrite-backoff.ts';
import { Reconciler } from '../reconciler.ts';

/** After so many, other namespaces get their turn. */
const WRITES_AT_ONCE = 50;

const shownOn = ({ metadata }: Pod): string | undefined => metadata.annotations?.[PodAnnotation.egressFrom];

/** Follows the pods of each namespace that uses egress, and tells a pod once it leaves from a VIP. */
export class EgressReconciler extends Reconciler {
  /** The namespaces in which some pod waits for its node. */
  readonly #waiting = new Set<string>();
  readonly #backoff = new RewriteBackoff();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { ledger, namespacePods, registry } = context.cluster;
    ledger.onChange((_, now, before) => {
      for (const plan of [now, before]) if (plan?.state.spec.egress) queue.add(plan.state.namespace);
    });
    namespacePods.onChange((namespace, pods) => {
      // One that is new or gone.
      if (pods?.length === 1) this.#backoff.forget(pods[0]!.metadata.uid);
      queue.add(namespace);
    });
    registry.onAcknowledge(() => queue.addAll(this.#waiting));
    ledger.onStoredChange(() => queue.addAll(this.#waiting));
  }

  protected async reconcile(namespace: string): Promise<Outcome> {
    const { cluster, client } = this.context;
    const claims = cluster.ledger.withEgressIn(namespace);
    if (claims.length > 0) cluster.namespacePods.watch(namespace);
    const store = cluster.namespacePods.of(namespace);
    this.#waiting.delete(namespace);
    const byPod = new Map(
      claims.flatMap((claim) =>
        (claim.rules.egress?.nodes ?? []).flatMap(({ pods }) => pods.map((pod) => [pod, claim] as const)),
      ),
    );
    const changes = (store?.values() ?? []).flatMap((pod) => {
      const value = this.#valueFor(pod, byPod);
      return value === shownOn(pod)
        ? []
        : { pod, value, pauseMs: this.#backoff.pauseMs(pod.metadata.uid, performance.now(), value) };
    });
    if (claims.length === 0 && changes.length === 0) return cluster.namespacePods.forget(namespace);
    const due = changes.filter(({ pauseMs }) => pauseMs <= 0);
    for (const { pod, value } of due.slice(0, WRITES_AT_ONCE)) {
      const { uid } = pod.metadata;
      const metadata = { uid, annotations: { [PodAnnotation.egressFrom]: value ?? null } };
      // First, so that a pod whose write fails again and again gives way to the others.
      this.#backoff.wrote(uid, value ?? '', performance.now());
      store?.learn(await client.patch(Kinds.pod, pod.metadata, { metadata }, 'status'));
    }
    return due.length < changes.length
      ? { againInMs: Math.min(...changes.map(({ pauseMs }) => pauseMs || Infinity)) }
      : undefined;
  }

  /** The addresses that the pod leaves from. A new value waits until the pod's node has applied it. */
  #valueFor(pod: Pod, byPod: Map<string, ClaimPlan>): string | undefined {
    const { cluster, acknowledgements } = this.context;
    const uses = liveAddresses(pod).flatMap(({ text, family }) => {
      const state = byPod.get(text)?.state;
      const vip = state?.grants.find(({ address }) => address.family === family)?.address;
      if (!state || !vip) return [];
      return {
        vip,
        isApplied: !!cluster.ledger.stored(state.key) && acknowledgements.hasApplied(pod.spec.nodeName ?? '', state),
      };
    });
    const value = uses.map(({ vip }) => vip.text).join() || undefined;
    if (value === shownOn(pod) || uses.every(({ isApplied }) => isApplied)) return value;
    this.#waiting.add(pod.metadata.namespace!);
    return undefined;
  }
}
