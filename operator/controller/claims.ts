import { addressOfBinding, bindingName, parseAddresses } from '../api/address.ts';
import { type ClaimStatus, type LoadBalancerClaim, sourceOf } from '../api/claim.ts';
import { findCondition } from '../api/conditions.ts';
import { Kinds } from '../api/kinds.ts';
import { keyOf, serviceKeyOf, versionOf } from '../api/kubernetes.ts';
import { publishedEndpoints } from '../api/pod-result.ts';
import { Problems } from '../api/problems.ts';
import type { Finding, Reason } from '../api/reasons.ts';
import { allocate, type Allocation } from '../core/allocation.ts';
import { allocatePod, type PodFacts } from '../core/pod-allocation.ts';
import { liveAddresses } from '../core/pod-forwarding.ts';
import type { World } from '../core/pool-access.ts';
import { byAge, isPod, type Tenant } from '../core/tenant.ts';
import type { Outcome } from '../kube/queue.ts';
import { same } from '../kube/same.ts';
import type { BindingReconciler } from './bindings.ts';
import { backendErrors } from './claim-path.ts';
import { statusOf } from './claim-status.ts';
import type { Context } from './context.ts';
import { isOutdated, subjectOf } from './generated-claims.ts';
import type { Broker, Orders } from './ipam/broker.ts';
import { allocations, refusals } from './metrics.ts';

/** Pools that are applied together arrive one by one, and the next one may hold the address that a Service shows. */
const POOLS_SETTLE_MS = 3000;
/** Not a valid name, so it cannot be a claim's key. It stands for all claims whose request is not met. */
const UNMET = '*';
const QUIET_REASONS: readonly string[] = [
  'Allocated',
  'SingleFamily',
  'Reserving',
  'Serving',
  'Reserved',
  'NotAllocated',
  'Programming',
  'NoEndpoints',
  'NoLocalEndpoints',
  'Disabled',
  'PolicyAccepted',
  'Healthy',
] satisfies Reason[];

/** Allocates addresses and ports, and writes each claim's status. */
export class ClaimReconciler {
  readonly #context: Context;
  readonly #bindings: BindingReconciler;
  readonly #broker: Broker;
  readonly #unmet = new Set<string>();
  /** Claims that wait for nothing but an agent's Lease. */
  readonly #programming = new Set<string>();
  #poolAddedAt = -Infinity;

  constructor(context: Context, bindings: BindingReconciler, broker: Broker) {
    this.#broker = broker;
    this.#context = context;
    this.#bindings = bindings;
    const { cluster, queues } = context;
    const dirty = (claims: LoadBalancerClaim[]): void =>
      queues.claims.addAll(claims.map(({ metadata }) => keyOf(metadata)));
    // The more claims wait, the more changes are gathered before they are all tried again.
    const retryUnmet = (): void => queues.claims.addLater(UNMET, 20 + this.#unmet.size);

    cluster.claims.onChange((key) => queues.claims.add(key));
    cluster.services.onChange((key) => dirty(cluster.claimsOnService(key)));
    cluster.onPodChange((key) => dirty(cluster.claimsOnPod(key)));
    cluster.slices.onChange((_, now, before) => dirty(cluster.claimsOnService(serviceKeyOf((now ?? before)!))));
    cluster.bindings.onChange((name, binding) => {
      const address = addressOfBinding(name);
      queues.claims.addAll(address ? cluster.ledger.tenantsOf(address).map(({ key }) => key) : []);
      if (binding?.spec.owner) queues.claims.add(keyOf(binding.spec.owner));
    });
    cluster.leases.onChange(() => queues.claims.addAll(this.#programming));
    cluster.onWorldChange(() => queues.claims.addAll(this.#oldestFirst(cluster.claims.keys())));
    cluster.pools.onChange((_, now, before) => now && !before && (this.#poolAddedAt = performance.now()));
    for (const store of [cluster.claims, cluster.bindings, cluster.services, cluster.namespaces])
      store.onChange(retryUnmet);
  }

  async reconcile(key: string): Promise<Outcome> {
    const { cluster, client, queues } = this.#context;
    if (key === UNMET) return queues.claims.addAll(this.#oldestFirst([...this.#unmet]));
    // If the last write failed, an address may lose its last tenant here.
    queues.bindings.addAll(
      cluster.ledger.tenant(key, 'pending')?.grants.map(({ address }) => bindingName(address)) ?? [],
    );
    cluster.ledger.setTenant(key, undefined, 'pending');
    this.#unmet.delete(key);
    this.#programming.delete(key);
    const claim = cluster.claims.get(key);
    const tenant = cluster.ledger.tenant(key);
    const orders: Orders = new Map();
    if (!claim) this.#broker.place(key, orders);
    if (!claim || !tenant || isOutdated(claim, this.#context)) return;
    const settling = this.#poolAddedAt + POOLS_SETTLE_MS - performance.now();
    if (settling > 0 && this.#showsUnknownAddress(tenant)) return { againInMs: settling };

    const allocation = this.#allocate(claim, tenant, this.#broker.worldFor(tenant, orders));
    const { grants, listeners, verdict } = allocation;
    if (!verdict.ok || verdict.reason === 'SingleFamily' || verdict.reason === 'UnknownPool') this.#unmet.add(key);
    const status = statusOf(claim, allocation, this.#context);
    const held = grants.every(({ address }) => cluster.bindings.get(bindingName(address))?.status?.node);
    if (held && findCondition(status.conditions, 'Ready')?.reason === 'Programming') this.#programming.add(key);
    const unchanged = same(status, claim.status);
    // Entered before the first await, so that no other worker hands out the same.
    if (!unchanged) cluster.ledger.setTenant(key, { ...tenant, grants, listeners }, 'pending');
    this.#broker.place(key, orders);
    if (unchanged) {
      const awaitsWatch = listeners.some(({ unconfirmed }) => unconfirmed) && cluster.claims.version < versionOf(claim);
      return awaitsWatch ? { againInMs: 50 } : undefined;
    }

    for (const { address } of grants) await this.#bindings.secure(address);
    const owned = grants.every(({ address }) => cluster.ledger.deedOf(address)?.owner?.uid === tenant.uid);
    if (tenant.ownsService && !claim.status && owned) {
      cluster.promised.set(key, { ...claim, status });
      queues.services.add(key);
    }
    const written = client.replace(Kinds.claim, { ...claim, status }, 'status');
    cluster.claims.learn(await written.finally(() => cluster.promised.delete(key)));
    for (const { address, pool } of grants)
      if (!tenant.grants.some((had) => had.address.text === address.text)) allocations.inc({ pool });
    this.#tell(claim, status);
  }

  #allocate(claim: LoadBalancerClaim, tenant: Tenant, world: World): Allocation {
    const { cluster } = this.#context;
    const errors = [...Problems.of(claim).errors, ...backendErrors(claim, this.#context)];
    if (!isPod(tenant)) return allocate(tenant, errors, world);
    const pod = cluster.pod(`${tenant.namespace}/${tenant.spec.backend?.pod}`);
    const endpoints = pod && !claim.status && sourceOf(claim) ? publishedEndpoints(pod) : [];
    const told = endpoints.map(({ address }) => address);
    const hidden = cluster.world.pools.all.flatMap(({ publishAs }) =>
      [...publishAs].filter(([, name]) => told.includes(name)),
    );
    const published: PodFacts['published'] = {
      addresses: parseAddresses([...new Set([...told, ...hidden.map(([vip]) => vip)])]),
      ports: new Map(endpoints.map(({ targetPort, port }) => [String(targetPort), port])),
    };
    return allocatePod(tenant, { errors, published, families: liveAddresses(pod).map(({ family }) => family) }, world);
  }

  #showsUnknownAddress({ key, ownsService, grants }: Tenant): boolean {
    const { ledger, pools, network } = this.#context.cluster.world;
    const shown = ownsService && grants.length === 0 ? ledger.shownBy(key) : [];
    return shown.some((address) => !pools.listing(address) && !network.whyReserved(address) && !ledger.deedOf(address));
  }

  #oldestFirst(keys: string[]): string[] {
    const tenants = keys.flatMap((key) => this.#context.cluster.ledger.tenant(key) ?? []);
    return tenants.sort(byAge).map(({ key }) => key);
  }

  /** Records an Event for each condition that has newly turned to something that a user must act on. */
  #tell(claim: LoadBalancerClaim, status: ClaimStatus): void {
    const { events, cluster } = this.#context;
    for (const { type, status: met, reason, message } of status.conditions ?? []) {
      if (QUIET_REASONS.includes(reason) || findCondition(claim.status?.conditions, type)?.message === message)
        continue;
      if (type === 'Allocated' && met === 'False') refusals.inc({ reason });
      events.record('Warning', subjectOf(claim, cluster), { reason, message } as Finding);
    }
  }
}
