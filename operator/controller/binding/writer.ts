import type { VipBinding } from '../../api/binding.ts';
import { type ClaimEntry, bindingOfPage } from '../../api/entry.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { Annotation } from '../../api/names.ts';
import { type Address, addressOfBinding, bindingName } from '../../api/values/address.ts';
import { type ClaimState, isPod } from '../../core/ipam/claim-state.ts';
import { isUpToDate } from '../../core/records/entries.ts';
import { type Layout, layOut } from '../../core/records/pages.ts';
import { hasStatus } from '../../kube/client.ts';
import { entryKey } from '../../kube/records.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import type { Context } from '../context.ts';
import type { ExternalIpam } from '../ipam/external-ipam.ts';
import { detailsOf } from '../ipam/requests.ts';
import { Reconciler } from '../reconciler.ts';
import { storedLayoutOf, writePages } from './pages.ts';
import { type BindingPlan, planBinding } from './plan.ts';
import { BindingRelease } from './release.ts';
import { ownerOf, writeStatus } from './status.ts';

/** The least time between writes of an address's pages. Every agent receives a page whole, so changes are batched. */
const PAGES_MS = 300;

/**
 * Whether the address passes to claims that did not have it before. Those must wait for its release, as a node's stale
 * rules for it are harmless only to its earlier claims.
 */
function changesHands({ spec }: VipBinding, claims: ClaimState[]): boolean {
  if (spec.released) return !claims.some(({ uid }) => uid === spec.owner?.uid);
  if (!spec.owner) return !isPod(claims[0]!);
  const users = new Set([keyOf(spec.owner), ...(spec.claims ?? []).map(({ claim }) => claim)]);
  return !claims.some((claim) => users.has(claim.key) && !isPod(claim));
}

/** The only writer of the record. It reconciles each address's VipBinding and ListenerPages with the ledger. */
export class RecordWriter extends Reconciler {
  readonly #ipam: ExternalIpam;
  readonly #release: BindingRelease;
  /** VipBindings that were deleted while in use, kept so that they are recreated on the same node. */
  readonly #deleted = new Map<string, VipBinding>();
  readonly #pausedUntil = new Map<string, number>();
  /**
   * Maps each VipBinding to its planned holder. A plan counts towards the node's load before it is written, or a burst
   * of plans would all choose one node.
   */
  readonly #holderOf = new Map<string, string>();
  readonly #heldBy = new SetMap<string, string>();

  constructor(context: Context, queue: Queue, ipam: ExternalIpam) {
    super(context, queue);
    this.#ipam = ipam;
    this.#release = new BindingRelease(context, ipam);
    const { cluster, acknowledgements } = context;
    const dirty = (addresses: Address[]): void => queue.addAll(addresses.map(bindingName));
    const dirtyPlans = (plans: (ClaimPlan | undefined)[]): void =>
      dirty(plans.flatMap((plan) => plan?.state.grants.map(({ address }) => address) ?? []));

    cluster.ledger.onChange((_, now, before) => dirtyPlans([now, before]));
    cluster.bindings.onChange((name, binding, before) => {
      this.#setHolder(name, binding?.spec.nodes[0]);
      // From a released VipBinding, only the external IPAM record carries over to its successor.
      const spec = before?.spec.released ? { ...before.spec, formerNodes: undefined } : undefined;
      if (!binding && before) this.#deleted.set(name, spec ? { metadata: before.metadata, spec } : before);
      queue.add(name);
    });
    cluster.pages.onChange((_, now, before) => queue.add(bindingOfPage((now ?? before)!)));
    cluster.registry.onAcknowledge((node) => queue.addAll(acknowledgements.awaiting(node)));
    cluster.services.onChange((key) => dirtyPlans(cluster.ledger.onService(key)));
    cluster.onEndpointsChange((key) => dirtyPlans(cluster.ledger.onService(key)));
    cluster.onNodeChange((_, __, addresses) => dirty(addresses));
    cluster.onInventoryChange(() => queue.addAll(cluster.bindings.keys()));
    ipam.onRecord(dirty);
  }

  protected async reconcile(name: string): Promise<Outcome> {
    const { cluster } = this.context;
    const address = addressOfBinding(name);
    if (!address || bindingName(address) !== name) return;
    const pauseMs = (this.#pausedUntil.get(name) ?? 0) - performance.now();
    if (pauseMs > 0) return { againInMs: pauseMs };
    this.#pausedUntil.delete(name);

    const [binding, plans] = [cluster.bindings.get(name), cluster.ledger.on(address)];
    const claims = plans.map(({ state }) => state);
    if (claims.length === 0 || (binding && changesHands(binding, claims))) {
      await writePages(address, new Map(), this.context);
      if (claims.length === 0) this.#deleted.delete(name);
      return binding && this.#release.advance(address, binding);
    }
    const entries = plans.map((plan) => this.#entryOf(plan, address));
    const layout = layOut(entries, storedLayoutOf(name, cluster), isPod(claims[0]!));
    const plan = this.#plan(address, plans, layout, binding ?? this.#deleted.get(name));
    if (await writePages(address, layout, this.context)) this.#pausedUntil.set(name, performance.now() + PAGES_MS);
    await (binding ? this.#update(address, binding, plan) : this.#create(name, plan));
  }

  #entryOf(plan: ClaimPlan, address: Address): ClaimEntry {
    const { ledger, records } = this.context.cluster;
    const [wanted, stored] = [ledger.entryFor(plan, address), records.get(entryKey(plan.state.key, address))?.entry];
    return isUpToDate(stored, wanted) ? stored! : wanted;
  }

  #plan(address: Address, plans: ClaimPlan[], layout: Layout, last: VipBinding | undefined): BindingPlan {
    const { cluster, acknowledgements } = this.context;
    const load = (node: string): number => this.#heldBy.count(node);
    const pool = cluster.allocations.poolOf(address) ?? '';
    const stored = last?.spec.pool === pool ? last.spec.record : undefined;
    const session = this.#ipam.sessionOf(pool, stored && last);
    const claims = plans.map(({ state }) => state);
    const record = session
      ? session.track(address, stored, detailsOf(claims, address.family, cluster.inventory.pools.named(pool)))
      : stored;
    const unaware = last ? acknowledgements.unaware(last).filter((node) => last.spec.formerNodes?.includes(node)) : [];
    const plan = planBinding(address, plans, last, { context: this.context, load, record, unaware, layout });
    this.#setHolder(bindingName(address), plan.spec.nodes[0]);
    return plan;
  }

  #setHolder(name: string, holder: string | undefined): void {
    this.#heldBy.delete(this.#holderOf.get(name) ?? '', name);
    this.#holderOf.delete(name);
    if (!holder) return;
    this.#heldBy.add(holder, name);
    this.#holderOf.set(name, holder);
  }

  async #create(name: string, { spec }: BindingPlan): Promise<void> {
    const { cluster, client } = this.context;
    try {
      cluster.bindings.learn(await client.create(Kinds.binding, { metadata: { name }, spec: { ...spec, epoch: 0 } }));
      this.#deleted.delete(name);
    } catch (error) {
      this.#setHolder(name, undefined);
      const theirs = hasStatus(error, 409) && (await client.get(Kinds.binding, { name }));
      if (theirs) cluster.bindings.learn(theirs);
      throw error;
    }
  }

  async #update(address: Address, binding: VipBinding, { spec, verdict, news }: BindingPlan): Promise<void> {
    const { cluster, client, events } = this.context;
    const {
      [Annotation.moveTo]: moveTo,
      [Annotation.rebalancing]: _,
      ...annotations
    } = binding.metadata.annotations ?? {};
    if (same(spec, binding.spec) && moveTo === undefined) {
      const Recorded = this.#ipam.sessionOf(spec.pool, binding)?.verdictOn(address, spec.record);
      return writeStatus(binding, { Placed: verdict, Recorded }, this.context);
    }

    const metadata = { ...binding.metadata, annotations };
    cluster.bindings.learn(await client.replace(Kinds.binding, { metadata, spec }));
    const owner = ownerOf(spec, this.context);
    for (const finding of news) {
      const type = ['Failover', 'MoveRefused'].includes(finding.reason) ? 'Warning' : 'Normal';
      events.record(type, { kind: Kinds.binding, metadata }, finding);
      if (owner) events.record(type, owner, finding);
    }
  }
}
