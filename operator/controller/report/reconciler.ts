import type { ClaimStatus, LoadBalancerClaim } from '../../api/claim.ts';
import { findCondition } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { type Address, addressOfBinding } from '../../api/values/address.ts';
import type { Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Context } from '../context.ts';
import { refusals } from '../metrics.ts';
import { subjectOf } from '../origin/generated-claims.ts';
import { Reconciler } from '../reconciler.ts';
import { milestonesOf, warningsOf } from './events.ts';
import { ANY_NODE, reportOn } from './status.ts';

/** Writes each claim's status, once the record has its plan. */
export class ClaimReporter extends Reconciler {
  readonly #nodesByClaim = new Map<string, string[]>();
  readonly #claimsByNode = new SetMap<string, string>();
  /** For each claim whose Ready reason is Programming, the reason that it had before. */
  readonly #beforeProgramming = new Map<string, string>();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { cluster } = context;
    const dirty = (address: Address | undefined): void =>
      queue.addAll(address ? cluster.allocations.claimsOn(address).map(({ key }) => key) : []);
    cluster.claims.onChange((key) => queue.add(key));
    cluster.ledger.onStoredChange((key) => queue.add(key));
    cluster.bindings.onChange((name) => dirty(addressOfBinding(name)));
    cluster.registry.onAcknowledge((node) => queue.addAll(this.#claimsByNode.get(node)));
    cluster.registry.on('faults', (node) => {
      for (const { state, findings } of cluster.ledger.values())
        if (findings?.endpointNodes.includes(node)) queue.add(state.key);
    });
    cluster.onEndpointsChange((service) => {
      if (cluster.registry.faults.size > 0)
        queue.addAll(cluster.ledger.onService(service).map(({ state }) => state.key));
    });
    cluster.onInventoryChange(() => queue.addAll(cluster.claims.keys()));
    cluster.onNodeChange((_, change, addresses) => {
      addresses.forEach(dirty);
      if (change.is === 'failure') queue.addAll(this.#claimsByNode.get(ANY_NODE));
    });
  }

  protected async reconcile(key: string): Promise<void> {
    const { cluster, client } = this.context;
    const [claim, plan] = [cluster.claims.get(key), cluster.ledger.stored(key)];
    const isPlanned =
      claim && plan?.state.uid === claim.metadata.uid && plan.findings.generation === claim.metadata.generation;
    const report = isPlanned ? reportOn(claim, plan, plan.findings, this.context) : undefined;
    this.#setDependencies(key, report?.dependsOn ?? []);
    if (!claim) this.#beforeProgramming.delete(key);
    if (!claim || !report || same(report.status, claim.status)) return;
    cluster.claims.learn(await client.replace(Kinds.claim, { ...claim, status: report.status }, 'status'));
    this.#recordEvents(claim, report.status);
  }

  #setDependencies(key: string, nodes: string[]): void {
    for (const node of this.#nodesByClaim.get(key) ?? []) this.#claimsByNode.delete(node, key);
    for (const node of nodes) this.#claimsByNode.add(node, key);
    if (nodes.length > 0) this.#nodesByClaim.set(key, nodes);
    else this.#nodesByClaim.delete(key);
  }

  /** Records the Events for a status change. A pod's claim gets only warnings, as pods come by the thousand. */
  #recordEvents(claim: LoadBalancerClaim, status: ClaimStatus): void {
    const { events, cluster } = this.context;
    const [key, warnings] = [keyOf(claim.metadata), warningsOf(status, claim.status)];
    const [reason, reasonBefore] = [status, claim.status].map(
      (each) => findCondition(each?.conditions, 'Ready')?.reason,
    );
    const lastReason = reasonBefore === 'Programming' ? this.#beforeProgramming.get(key) : reasonBefore;
    if (reason === 'Programming' && lastReason) this.#beforeProgramming.set(key, lastReason);
    else this.#beforeProgramming.delete(key);
    const refusal = findCondition(status.conditions, 'Allocated');
    if (refusal?.status === 'False' && warnings.some(({ message }) => message === refusal.message))
      refusals.inc({ reason: refusal.reason });
    const milestones = claim.spec.backend?.pod ? [] : milestonesOf(status, claim.status, lastReason);
    for (const event of [...milestones, ...warnings]) events.record(event.type, subjectOf(claim, cluster), event);
  }
}
