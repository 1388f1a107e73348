import { addressOfBinding } from '../../api/values/address.ts';
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { Kinds } from '../../api/kinds.ts';
import type { Service } from '../../api/kubernetes.ts';
import { LIMITS } from '../../api/limits.ts';
import { LOAD_BALANCER_CLASS, podOfClaim, ServiceResult } from '../../api/names.ts';
import type { Finding } from '../../api/reasons.ts';
import { formerOfService } from '../../api/requests/former.ts';
import { isAdopted, isOwnClass, isServed, readService } from '../../api/requests/service-request.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';
import { isGeneratedFor, ownerUid, writeClaim } from '../origin/generated-claims.ts';
import { ANNOTATIONS_REMOVED, RewriteBackoff } from '../origin/rewrite-backoff.ts';
import { differenceTo, ingressOf, nextIngress, resultOf, sameIngress, type DesiredServiceStatus } from './status.ts';

const RIVAL: Finding = {
  reason: 'RivalController',
  message:
    'another controller keeps rewriting this status, so Berth backs off; stop that controller or set loadBalancerClass',
};

/** How long another load balancer has to give a new Service an address, before Berth reports why it gives none. */
const OTHERS_TURN_MS = 5000;

const LEFT_TO_OTHER: Finding = {
  reason: 'OtherLoadBalancer',
  message: `another load balancer is at work, so Berth leaves it new Services with no class; set loadBalancerClass: ${LOAD_BALANCER_CLASS}, or run berth doctor if it is gone`,
};

/** Whether no load balancer has served the Service yet, and neither a class nor the adopt label assigns it to one. */
const isUnassigned = (service: Service): boolean =>
  !service.spec.loadBalancerClass &&
  !isAdopted(service) &&
  !service.status?.loadBalancer?.ingress?.length &&
  !service.metadata.annotations?.[ServiceResult.claim];

/** Keeps one claim for each Service of ours, and the Service's status in step with the record. */
export class ServiceReconciler extends Reconciler {
  readonly #backoff = new RewriteBackoff();
  readonly #annotationBackoff = new RewriteBackoff();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { cluster } = context;
    cluster.services.onChange((key) => queue.add(key));
    cluster.services.onChange((_, now, before) => now && this.#checkExternalIPs(now, before));
    const onClaim = (key: string): unknown => podOfClaim(key) ?? queue.add(key);
    cluster.onRequestChange(onClaim);
    cluster.ledger.onStoredChange(onClaim);
    cluster.bindings.onChange((name) => {
      const address = addressOfBinding(name);
      for (const { key, ownsService } of address ? cluster.allocations.claimsOn(address) : [])
        if (ownsService) queue.add(key);
    });
  }

  protected async reconcile(key: string): Promise<Outcome> {
    const { cluster, settings } = this.context;
    const service = cluster.services.get(key);
    const existing = cluster.claims.get(key);
    const claim = existing && isGeneratedFor(existing, 'service', service) ? existing : undefined;
    const served = service && isServed(service, settings);
    if (!served || (claim && (ownerUid(claim) ?? service.metadata.uid) !== service.metadata.uid)) {
      return this.#release(key, service, claim);
    }
    if (existing && !claim) {
      const message = `a hand-written LoadBalancerClaim has this Service's name; rename one of them, and join its address by sharing key`;
      return this.#writeStatus(key, service, { refusal: { reason: 'ClaimNameTaken', message } });
    }
    if (!claim && service.metadata.deletionTimestamp) return;
    if (!claim && isUnassigned(service) && cluster.hasOtherBalancer) {
      const hasWaited = Date.now() - Date.parse(service.metadata.creationTimestamp) > OTHERS_TURN_MS;
      if (hasWaited) await this.#writeStatus(key, service, { refusal: LEFT_TO_OTHER });
      return { againInMs: OTHERS_TURN_MS };
    }

    const { name, uid, labels } = service.metadata;
    const owner = { apiVersion: 'v1', kind: 'Service', name, uid };
    const generated = { name, source: 'service' as const, origin: service, owner, labels, ...readService(service) };
    const written = await writeClaim(this.context, { ...generated, former: () => formerOfService(service) }, claim);
    const plan = cluster.ledger.stored(key);
    if (plan?.state.uid !== written.metadata.uid) return;
    const ingress = nextIngress(service, plan, cluster);
    const isLeftAlone = !ingress && plan.state.grants.length === 0 && cluster.allocations.foreignIn(key).length > 0;
    return this.#writeStatus(key, service, isLeftAlone ? {} : { plan, ingress });
  }

  #checkExternalIPs(service: Service, before: Service | undefined): void {
    const tooMany = (each?: Service): boolean => (each?.spec.externalIPs?.length ?? 0) > LIMITS.externalIPs;
    if (!tooMany(service) || tooMany(before)) return;
    const message = `only the first ${LIMITS.externalIPs} externalIPs count as taken; exclude the others from the pools`;
    const subject = { kind: Kinds.service, metadata: service.metadata };
    this.context.events.record('Warning', subject, { reason: 'IgnoredSetting', message });
  }

  /** Removes a claim whose Service is gone, replaced or no longer ours, and all traces on that Service. */
  async #release(key: string, service: Service | undefined, claim: LoadBalancerClaim | undefined): Promise<Outcome> {
    const { client, cluster, settings } = this.context;
    this.#backoff.forget(key);
    this.#annotationBackoff.forget(key);
    const wasOurs = !!claim && ownerUid(claim) === service?.metadata.uid;
    const foreign = !isOwnClass(service?.spec.loadBalancerClass ?? LOAD_BALANCER_CLASS, settings);
    if (service && (!foreign || isAdopted(service) === false) && !isServed(service, settings)) {
      const plan = cluster.ledger.get(key);
      // kube-vip writes the same status as Berth, and keeps it when it gets a Service back, so that is not cleared.
      const showsOurs =
        wasOurs &&
        !cluster.isSharedWithOther(plan) &&
        sameIngress(ingressOf(plan), service.status?.loadBalancer?.ingress);
      await this.#writeStatus(key, service, { ingress: showsOurs ? [] : undefined });
    }
    if (claim) await client.delete(Kinds.claim, claim);
  }

  async #writeStatus(key: string, service: Service, showing: DesiredServiceStatus): Promise<Outcome> {
    const { client, cluster, events } = this.context;
    const { metadata } = service;
    const { plan, refusal } = showing;
    const difference = differenceTo(service, showing, cluster);
    if (!difference) return;
    const { annotations, ingress: newIngress, conditions: newConditions } = difference;
    const onlyAnnotations = !newIngress && !newConditions;
    const wanted = JSON.stringify(resultOf(plan, cluster));
    const pause = Math.max(
      this.#backoff.pauseMs(key, performance.now()),
      onlyAnnotations ? this.#annotationBackoff.pauseMs(key, performance.now(), wanted) : 0,
    );
    if (pause > 0) return { againInMs: pause };

    const patch = {
      metadata: {
        resourceVersion: metadata.resourceVersion,
        annotations,
      },
      status: { loadBalancer: newIngress && { ingress: newIngress }, conditions: newConditions },
    };
    cluster.services.learn(await client.patch(Kinds.service, metadata, patch, 'status'));
    const subject = { kind: Kinds.service, metadata };
    if (refusal && newConditions) events.record('Warning', subject, refusal);
    if (plan && onlyAnnotations && this.#annotationBackoff.wrote(key, wanted, performance.now())) {
      events.record('Warning', subject, ANNOTATIONS_REMOVED);
    }
    if (plan && newIngress && this.#backoff.wrote(key, JSON.stringify(newIngress), performance.now())) {
      events.record('Warning', subject, RIVAL);
    }
  }
}
