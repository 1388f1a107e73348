import { type Address, addressOfBinding, bindingName } from '../api/address.ts';
import type { BindingStatus, VipBinding } from '../api/binding.ts';
import { findCondition, type Verdict, withConditions } from '../api/conditions.ts';
import { Kinds } from '../api/kinds.ts';
import { keyOf, serviceKeyOf } from '../api/kubernetes.ts';
import { Annotation } from '../api/names.ts';
import { SetMap } from '../api/set-map.ts';
import { type Tenant, tenantOf } from '../core/tenant.ts';
import { hasStatus } from '../kube/client.ts';
import type { Subject } from '../kube/events.ts';
import type { Outcome } from '../kube/queue.ts';
import { same } from '../kube/same.ts';
import { type Plan, planBinding } from './binding-plan.ts';
import type { Context } from './context.ts';
import { subjectOf } from './generated-claims.ts';
import type { Broker } from './ipam/broker.ts';
import { detailsOf } from './ipam/requests.ts';
import { confirmReleased, ownerMayReturn } from './sweep.ts';

const RECHECK = { againInMs: 250 };
/** The release itself brings the VipBinding round again, so this is only a safety net. */
const AWAIT_RELEASE = { againInMs: 30_000 };
const RELEASING: Verdict = {
  ok: false,
  reason: 'Releasing',
  message: "waiting for the pool's source to release the address",
};

/** Keeps one VipBinding for each address in use, and decides which nodes it names. */
export class BindingReconciler {
  readonly #context: Context;
  readonly #broker: Broker;
  readonly #creating = new Map<string, Promise<void>>();
  /** Bindings that were deleted while in use, so that they come back on the same node. */
  readonly #deleted = new Map<string, VipBinding>();
  /** Decisions count from the moment they are made, or a burst of them would all choose one node. */
  readonly #holderOf = new Map<string, string>();
  readonly #heldBy = new SetMap<string, string>();

  constructor(context: Context, broker: Broker) {
    this.#broker = broker;
    this.#context = context;
    const { cluster, queues } = context;
    const dirty = (addresses: Address[]): void => queues.bindings.addAll(addresses.map(bindingName));
    const onService = (key: string): void =>
      dirty(
        cluster
          .claimsOnService(key)
          .flatMap((claim) => cluster.ledger.tenant(keyOf(claim.metadata))?.grants ?? [])
          .map(({ address }) => address),
      );

    cluster.bindings.onChange((name, binding, before) => {
      this.#count(name, binding?.spec.nodes[0]);
      if (!binding && before) this.#deleted.set(name, before);
      queues.bindings.add(name);
    });
    cluster.claims.onChange((_, now, before) => {
      const grants = [now, before].flatMap((claim) => (claim ? tenantOf(claim).grants : []));
      dirty(grants.map(({ address }) => address));
    });
    cluster.services.onChange(onService);
    cluster.slices.onChange((_, now, before) => onService(serviceKeyOf((now ?? before)!)));
    cluster.onWorldChange(() => queues.bindings.addAll(cluster.bindings.keys()));
  }

  /** Makes sure that an address in the ledger has its VipBinding. Throws if somebody else was first. */
  async secure(address: Address): Promise<void> {
    const name = bindingName(address);
    if (this.#context.cluster.bindings.get(name)) return;
    const creation = this.#creating.get(name) ?? this.#create(address, name).finally(() => this.#creating.delete(name));
    this.#creating.set(name, creation);
    await creation;
  }

  async reconcile(name: string): Promise<Outcome> {
    const { cluster, client } = this.#context;
    const address = addressOfBinding(name);
    if (!address || bindingName(address) !== name) return;
    const binding = cluster.bindings.get(name);
    const tenants = cluster.ledger.tenantsOf(address);
    if (!binding) {
      if (tenants.length > 0) await this.secure(address);
      return void this.#deleted.delete(name);
    }
    const ownerLeft = binding.spec.owner && tenants[0]?.key !== keyOf(binding.spec.owner);
    if (ownerLeft && ownerMayReturn(address, binding, this.#context)) return RECHECK;
    if (tenants.length > 0) return this.#update(address, binding, this.#plan(address, tenants, binding));

    const unused = (): boolean => cluster.ledger.tenantsOf(address).length === 0;
    if (!(await confirmReleased(address, binding, this.#context)) || !unused()) return RECHECK;
    const { pool, record } = binding.spec;
    const desk = this.#broker.deskOf(pool, binding);
    if (record && !desk) return RECHECK;
    if (!desk || desk.release(address, record, unused)) return client.delete(Kinds.binding, binding);
    // The address leaves its node now, and the VipBinding stays as the reminder to release it.
    if (binding.spec.nodes.length > 0)
      await client.replace(Kinds.binding, { ...binding, spec: { ...binding.spec, nodes: [] } });
    else await this.#updateStatus(address, binding, RELEASING);
    return AWAIT_RELEASE;
  }

  #plan(address: Address, tenants: Tenant[], last: VipBinding | undefined): Plan {
    const { cluster } = this.#context;
    const load = (node: string): number => this.#heldBy.count(node);
    const pool = cluster.ledger.poolOf(address) ?? '';
    const stored = last?.spec.pool === pool ? last.spec.record : undefined;
    const desk = this.#broker.deskOf(pool, stored && last);
    const record = desk
      ? desk.track(address, stored, detailsOf(tenants, address.family, cluster.world.pools.named(pool)))
      : stored;
    const plan = planBinding(address, tenants, last, { cluster, load, record });
    this.#count(bindingName(address), plan.spec.nodes[0]);
    return plan;
  }

  #count(name: string, holder: string | undefined): void {
    this.#heldBy.delete(this.#holderOf.get(name) ?? '', name);
    this.#holderOf.delete(name);
    if (!holder) return;
    this.#heldBy.add(holder, name);
    this.#holderOf.set(name, holder);
  }

  async #create(address: Address, name: string): Promise<void> {
    const { cluster, client } = this.#context;
    const { spec } = this.#plan(address, cluster.ledger.tenantsOf(address), this.#deleted.get(name));
    try {
      cluster.bindings.learn(await client.create(Kinds.binding, { metadata: { name }, spec: { ...spec, epoch: 0 } }));
    } catch (error) {
      this.#count(name, undefined);
      const theirs = hasStatus(error, 409) && (await client.get(Kinds.binding, { name }));
      if (theirs) cluster.bindings.learn(theirs);
      throw error;
    }
  }

  async #update(address: Address, binding: VipBinding, { spec, verdict, news }: Plan): Promise<void> {
    const { cluster, client, events } = this.#context;
    const { [Annotation.moveTo]: moveTo, ...annotations } = binding.metadata.annotations ?? {};
    if (same(spec, binding.spec) && moveTo === undefined) return this.#updateStatus(address, binding, verdict);

    const metadata = { ...binding.metadata, annotations };
    cluster.bindings.learn(await client.replace(Kinds.binding, { metadata, spec }));
    const owner = this.#ownerOf(spec);
    for (const finding of news) {
      const type = ['Failover', 'MoveRefused'].includes(finding.reason) ? 'Warning' : 'Normal';
      events.record(type, { kind: Kinds.binding, metadata }, finding);
      if (owner) events.record(type, owner, finding);
    }
  }

  /** The status is the holder's. The controller only adds what no holder is there to say. */
  async #updateStatus(address: Address, binding: VipBinding, Placed: Verdict): Promise<void> {
    const { cluster, client, events } = this.#context;
    const before = binding.status ?? {};
    const lastPlaced = findCondition(before.conditions, 'Placed');
    const Recorded = this.#broker.deskOf(binding.spec.pool, binding)?.verdictOn(address, binding.spec.record);
    // A condition that has never been false is not worth a write.
    const verdicts = Object.entries({ Placed, Recorded }).filter(
      ([type, verdict]) => verdict && (verdict.reason !== type || findCondition(before.conditions, type)),
    );
    if (verdicts.length === 0) return;
    let status: BindingStatus = {
      ...before,
      conditions: withConditions(before.conditions, Object.fromEntries(verdicts), new Date()),
    };
    if (before.node && !Placed.ok && (cluster.roster.member(before.node)?.agent ?? 'gone') === 'gone') {
      const Ready: Verdict = { ok: false, reason: 'HolderLost', message: `the agent on ${before.node} is gone` };
      status = { epoch: before.epoch, conditions: withConditions(status.conditions, { Ready }, new Date()) };
    }
    if (same(status, before)) return;
    cluster.bindings.learn(await client.replace(Kinds.binding, { ...binding, status }, 'status'));
    if (['Placed', 'Releasing', lastPlaced?.reason].includes(Placed.reason)) return;
    events.record(
      'Warning',
      this.#ownerOf(binding.spec) ?? { kind: Kinds.binding, metadata: binding.metadata },
      Placed,
    );
  }

  #ownerOf({ owner }: VipBinding['spec']): Subject | undefined {
    const { cluster } = this.#context;
    const claim = owner && cluster.claims.get(keyOf(owner));
    return claim && subjectOf(claim, cluster);
  }
}
