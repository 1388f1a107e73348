import type { ClaimStatus, LoadBalancerClaim } from '../../api/claim.ts';
import { findCondition } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import type { Finding, Reason } from '../../api/reasons.ts';
import { type Address, addressOfBinding } from '../../api/values/address.ts';
import type { Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Context } from '../context.ts';
import { refusals } from '../metrics.ts';
import { subjectOf } from '../origin/generated-claims.ts';
import { Reconciler } from '../reconciler.ts';
import { ANY_NODE, reportOn } from './status.ts';

const QUIET_REASONS: readonly string[] = [
  'Allocated',
  'SingleFamily',
  'Reserving',
  'Swapping',
  'Serving',
  'Reserved',
  'NotAllocated',
  'Programming',
  'NoEndpoints',
  'NoLocalEndpoints',
  'Disabled',
  'PolicyAccepted',
  'Healthy',
  'EgressActive',
] as const satisfies Reason[];

/** Writes each claim's status, once the record has its plan. */
export class ClaimReporter extends Reconciler {
  readonly #nodesByClaim = new Map<string, string[]>();
  readonly #claimsByNode = new SetMap<string, string>();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { cluster } = context;
    const dirty = (address: Address | undefined): void =>
      queue.addAll(address ? cluster.allocations.claimsOn(address).map(({ key }) => key) : []);
    cluster.claims.onChange((key) => queue.add(key));
    cluster.ledger.onStoredChange((key) => queue.add(key));
    cluster.bindings.onChange((name) => dirty(addressOfBinding(name)));
    cluster.registry.onAcknowledge((node) => queue.addAll(this.#claimsByNode.get(node)));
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
    this.#depend(key, report?.dependsOn ?? []);
    if (!claim || !report || same(report.status, claim.status)) return;
    cluster.claims.learn(await client.replace(Kinds.claim, { ...claim, status: report.status }, 'status'));
    this.#tell(claim, report.status);
  }

  #depend(key: string, nodes: string[]): void {
    for (const node of this.#nodesByClaim.get(key) ?? []) this.#claimsByNode.delete(node, key);
    for (const node of nodes) this.#claimsByNode.add(node, key);
    if (nodes.length > 0) this.#nodesByClaim.set(key, nodes);
    else this.#nodesByClaim.delete(key);
  }

  /** Records an Event for each condition that has newly turned to something that a user must act on. */
  #tell(claim: LoadBalancerClaim, status: ClaimStatus): void {
    const { events, cluster } = this.context;
    for (const { type, status: met, reason, message } of status.conditions ?? []) {
      if (QUIET_REASONS.includes(reason) || findCondition(claim.status?.conditions, type)?.message === message)
        continue;
      if (type === 'Allocated' && met === 'False') refusals.inc({ reason });
      events.record('Warning', subjectOf(claim, cluster), { reason, message } as Finding);
    }
  }
}
