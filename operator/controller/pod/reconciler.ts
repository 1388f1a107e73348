import type { LoadBalancerClaim } from '../../api/claim.ts';
import { Kinds } from '../../api/kinds.ts';
import { namedBy, type Pod } from '../../api/kubernetes.ts';
import { LIMITS } from '../../api/limits.ts';
import { Game, Label, podClaimName, podOfClaim } from '../../api/names.ts';
import { formerOfPod } from '../../api/requests/former.ts';
import { type PodRequest, readPod } from '../../api/requests/pod-request.ts';
import type { Finding } from '../../api/reasons.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import { hasStatus, pathOf } from '../../kube/client.ts';
import { messageOf } from '../../lib/log.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';
import { isGeneratedFor, ownerUid, writeClaim } from '../origin/generated-claims.ts';
import { markGameServer } from './agones.ts';
import { PodOwners } from './owners.ts';
import { type Marks, marksOf, NO_MARKS, patchFor, stateOf } from './status.ts';
import { ANNOTATIONS_REMOVED, RewriteBackoff } from '../origin/rewrite-backoff.ts';

/**
 * How long a new pod's first status is delayed. Most pods are Ready by then, which saves a write. After 5 s without a
 * status, kruise-game starts to patch the pod itself.
 */
const FIRST_STATUS_MS = 3000;

const TOO_LARGE: Finding = {
  reason: 'AnnotationsTooLarge',
  message: "the pod's annotations would exceed 256 KiB with its endpoints; shorten the others, or ask for fewer ports",
};

/** Keeps one claim for each pod that asks for ports, and tells the pod what it got. */
export class PodReconciler extends Reconciler {
  readonly #owners: PodOwners;
  readonly #backoff = new RewriteBackoff();
  /** The pods that have been told that their endpoints do not fit. */
  readonly #tooLarge = new Set<string>();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    this.#owners = new PodOwners(context.client);
    const { cluster } = context;
    cluster.onPodChange((key) => queue.add(key));
    cluster.claims.onChange((key) => {
      const pod = podOfClaim(key);
      if (pod) queue.add(pod);
    });
  }

  protected async reconcile(key: string): Promise<Outcome> {
    const { cluster, settings } = this.context;
    const pod = cluster.pod(key);
    const existing = cluster.claims.get(podClaimName(key));
    const claim = existing && isGeneratedFor(existing, 'pod', pod) ? existing : undefined;
    const request = pod && readPod(pod, settings.serveTencentClb);
    if (!request) {
      this.#backoff.forget(key);
      this.#tooLarge.delete(key);
      return claim && this.#release(key, claim);
    }

    const { name, uid, labels, deletionTimestamp } = pod.metadata;
    if (existing && !claim) {
      return this.#refuse(pod, request, {
        reason: 'ClaimNameTaken',
        message: `a hand-written claim is named ${podClaimName(name)}; rename it`,
      });
    }
    if (podClaimName(name).length > LIMITS.text) {
      return this.#refuse(pod, request, {
        reason: 'InvalidRequest',
        message: "the pod's name is too long for a claim; shorten it",
      });
    }
    if (!claim && deletionTimestamp) return;

    const claimOwner = (claim && ownerUid(claim)) ?? uid;
    const set = request.fixed || claimOwner !== uid ? await this.#owners.setOf(pod) : undefined;
    // The claim belongs to an earlier pod or set of the same name. Deleting it requeues this pod.
    if (claim && claimOwner !== uid && claimOwner !== set?.uid) return this.#replace(key, pod, claim);

    const outlivesPod = request.problems.errors.length > 0 && claim ? claimOwner !== uid : request.fixed;
    const owner = outlivesPod && set ? set : { apiVersion: 'v1', kind: 'Pod', name, uid };
    const setName = labels?.[Game.ownerSet];
    const generated = { ...request, name: podClaimName(name), source: 'pod' as const, origin: pod, owner };
    const written = await writeClaim(
      this.context,
      { ...generated, labels: setName ? { [Game.ownerSet]: setName } : {}, former: () => formerOfPod(pod) },
      claim,
    );
    // Wait for the claim's status. Until that is written, the pod's annotation is the only record of its ports.
    if (written.status?.observedGeneration !== written.metadata.generation) return;

    const unwritten = labels?.[Label.ready] === undefined && stateOf(pod, written) === 'Waiting';
    const wait = Date.parse(written.metadata.creationTimestamp) + FIRST_STATUS_MS - Date.now();
    if (unwritten && wait > 0 && wait <= FIRST_STATUS_MS) return { againInMs: wait };
    // A pod with an IP is about to be Ready, so skip the Waiting status unless kruise-game needs a first one.
    const owesStatus = request.isGameServer && !pod.metadata.annotations?.[Game.networkStatus];
    if (unwritten && !owesStatus && liveAddresses(pod).length > 0) return;
    return this.#publish(key, pod, request, written);
  }

  async #publish(key: string, pod: Pod, request: PodRequest, claim: LoadBalancerClaim): Promise<Outcome> {
    const marks = marksOf(pod, request, claim);
    if (!patchFor(pod, marks)) return;
    // The backoff compares these values and not `marks`, which omits a network status that the pod already has.
    const news = [pod.metadata.uid, claim.metadata.resourceVersion, stateOf(pod, claim), marks.labels];
    const wanted = JSON.stringify(news);
    const pause = this.#backoff.pauseMs(key, performance.now(), wanted);
    if (pause > 0) return { againInMs: pause };
    const tell = (finding: Finding): void =>
      this.context.events.record('Warning', { kind: Kinds.pod, metadata: pod.metadata }, finding);
    try {
      await this.#writeMarks(pod, marks);
    } catch (error) {
      if (!hasStatus(error, 422) || !/annotations: Too long/.test(messageOf(error))) throw error;
      if (!this.#tooLarge.has(key)) tell(TOO_LARGE);
      this.#tooLarge.add(key);
      await this.#writeMarks(pod, marksOf(pod, request, undefined));
      return;
    }
    this.#tooLarge.delete(key);
    if (this.#backoff.wrote(key, wanted, performance.now())) tell(ANNOTATIONS_REMOVED);
  }

  /**
   * Cleans up after a pod that is gone or no longer asks for ports. Only a claim that a set owns outlives its pod,
   * until the garbage collector deletes it.
   */
  async #release(key: string, claim: LoadBalancerClaim): Promise<void> {
    const { client, cluster, settings } = this.context;
    const ofSet = claim.metadata.ownerReferences?.[0]?.kind !== 'Pod';
    if (ofSet && !claim.status?.backends && !cluster.pod(key)) return;
    const fresh = await client.get(Kinds.pod, namedBy(key));
    const watched = [Label.expose, Game.ownerSet].some((label) => fresh?.metadata.labels?.[label] !== undefined);
    if (fresh && watched && readPod(fresh, settings.serveTencentClb)) return cluster.learnPod(fresh);
    if (fresh) await this.#writeMarks(fresh, NO_MARKS);
    if (fresh || !ofSet) await client.delete(Kinds.claim, claim);
  }

  async #replace(key: string, pod: Pod, claim: LoadBalancerClaim): Promise<void> {
    const { client, cluster } = this.context;
    // Read the pod directly, as the cached pod may be the outdated one, and not the claim.
    const fresh = await client.get(Kinds.pod, namedBy(key));
    if (fresh?.metadata.uid === pod.metadata.uid) await client.delete(Kinds.claim, claim);
    else if (fresh) cluster.learnPod(fresh);
  }

  async #refuse(pod: Pod, request: PodRequest, refusal: Finding): Promise<void> {
    const told = await this.#writeMarks(pod, marksOf(pod, request, undefined));
    if (told) this.context.events.record('Warning', { kind: Kinds.pod, metadata: pod.metadata }, refusal);
  }

  // Patches through pods/status, which works while kruise-game's webhook is down.
  async #writeMarks(pod: Pod, marks: Marks): Promise<boolean> {
    const { client, cluster } = this.context;
    const body = patchFor(pod, marks);
    if (!body) return false;
    // Patch the GameServer first: once the pod is patched, nothing would cause a failed write to be retried.
    await markGameServer(client, pod, marks);
    // A plain merge patch would replace the kubelet's conditions.
    const contentType = 'application/strategic-merge-patch+json';
    const path = pathOf(Kinds.pod, pod.metadata, 'status');
    cluster.learnPod(await client.json<Pod>({ method: 'PATCH', path, body, contentType }));
    return true;
  }
}
