import type { LoadBalancerClaim } from '../../api/claim.ts';
import type { Address } from '../../api/values/address.ts';
import { byAge, type Grant, requestOf } from '../../core/ipam/claim-state.ts';
import { isMisplaced } from '../../core/ipam/occupied.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import type { Context } from '../context.ts';
import type { ExternalIpam, Orders } from '../ipam/external-ipam.ts';
import { grantedAddresses } from '../metrics.ts';
import { isOutdated, outlivesClaim, subjectOf } from '../origin/generated-claims.ts';
import { Reconciler } from '../reconciler.ts';
import { planClaim } from './claim-plan.ts';
import { onPlanInputChange } from './inputs.ts';

/**
 * Pools that are applied together arrive one by one. A claim whose former address is in no pool yet waits this long
 * after each new pool, as the next may have it.
 */
const POOLS_SETTLE_MS = 3000;
/** The queue keys for all claims, and for those whose request is not met. Neither is a valid claim key. */
const [ALL, UNMET] = ['*', '*unmet'];

/** Plans each claim, and enters the plan in the ledger. Planning is synchronous, so no two plans overlap. */
export class Planner extends Reconciler {
  readonly #ipam: ExternalIpam;
  readonly #unmet = new Set<string>();
  #poolAddedAt = -Infinity;

  constructor(context: Context, queue: Queue, ipam: ExternalIpam) {
    super(context, queue);
    this.#ipam = ipam;
    const { cluster } = context;
    onPlanInputChange(cluster, (keys) => queue.addAll(keys));
    context.departedPods.onNews((claims) => queue.addAll(claims));
    ipam.onAnswer((claims) => queue.addAll(claims));
    cluster.onInventoryChange(() => queue.add(ALL));
    cluster.pools.onChange((_, now, before) => now && !before && (this.#poolAddedAt = performance.now()));
    // The delay grows with the number of unmet claims, so that more changes share one retry of them all.
    const retryUnmet = (): unknown => this.#unmet.size > 0 && queue.addLater(UNMET, 20 + this.#unmet.size);
    for (const source of [cluster.pools, cluster.ledger, cluster.bindings, cluster.services, cluster.namespaces])
      source.onChange(retryUnmet);
  }

  override start(signal: AbortSignal): void {
    // The lists are sorted by name. Plan by age instead, so that a pool's last address goes to the oldest claim.
    this.queue.moveToEnd(this.#oldestFirst(this.context.cluster.ledger.keys()));
    super.start(signal);
  }

  protected reconcile(key: string): Promise<Outcome> {
    if (key !== ALL && key !== UNMET) return Promise.resolve(this.#plan(key));
    const keys = key === ALL ? this.context.cluster.ledger.keys() : [...this.#unmet];
    return Promise.resolve(this.queue.addAll(this.#oldestFirst(keys)));
  }

  #plan(key: string): Outcome {
    const { cluster } = this.context;
    const [claim, orders] = [cluster.claims.get(key), new Map() as Orders];
    this.#unmet.delete(key);
    const before = this.#inherit(key, claim);
    if (!claim) this.#ipam.place(key, orders);
    if (!claim || isOutdated(claim, this.context)) return;
    const settling = this.#poolAddedAt + POOLS_SETTLE_MS - performance.now();
    if (settling > 0 && !before?.state.grants[0] && this.#hadUnknownAddress(claim)) return { againInMs: settling };

    const { againInMs, ...plan } = planClaim(
      claim,
      before,
      (state) => this.#ipam.inventoryFor(state, orders),
      this.context,
    );
    cluster.ledger.set(key, plan);
    this.#ipam.place(key, orders);
    const [{ grants }, { ok, reason }] = [plan.state, plan.findings!.allocated];
    const isMet = ok && !['SingleFamily', 'UnknownPool'].includes(reason);
    if (!isMet || grants.some((grant) => isMisplaced(grant, cluster.allocations))) this.#unmet.add(key);
    this.#reportNewGrants(claim, before?.state.grants ?? [], grants);
    if (againInMs) return { againInMs };
  }

  /**
   * Returns the claim's earlier plan, which a recreated claim may inherit. There are no finalizers, so this is also
   * where a deleted claim's plan is removed.
   */
  #inherit(key: string, claim: LoadBalancerClaim | undefined): ClaimPlan | undefined {
    const { ledger } = this.context.cluster;
    const plan = ledger.get(key);
    if (!plan || plan.state.uid === claim?.metadata.uid) return plan;
    if (!outlivesClaim(plan, claim, this.context)) ledger.set(key, undefined);
    else if (claim)
      ledger.set(key, { ...plan, state: { ...plan.state, uid: claim.metadata.uid }, findings: undefined });
    return ledger.get(key);
  }

  #hadUnknownAddress(claim: LoadBalancerClaim): boolean {
    const { pools, network } = this.context.cluster.inventory;
    const isUnknown = (address: Address): boolean => !pools.listing(address) && !network.whyReserved(address);
    return !!requestOf(claim).former?.some(isUnknown);
  }

  #oldestFirst(keys: string[]): string[] {
    const states = keys.flatMap((key) => this.context.cluster.ledger.get(key)?.state ?? []);
    return states.sort(byAge).map(({ key }) => key);
  }

  #reportNewGrants(claim: LoadBalancerClaim, before: Grant[], now: Grant[]): void {
    const { events, cluster } = this.context;
    for (const { address, pool } of now) {
      const had = before.find((grant) => grant.address.family === address.family);
      if (had?.address.text === address.text) continue;
      grantedAddresses.inc({ pool });
      const occupant = had?.picked && cluster.allocations.bindingStateOf(had.address)?.occupant;
      const message = `${occupant} already answers for ${had?.address.text}, so ${address.text} takes its place`;
      if (occupant) events.record('Warning', subjectOf(claim, cluster), { reason: 'ForeignMAC', message });
    }
  }
}
