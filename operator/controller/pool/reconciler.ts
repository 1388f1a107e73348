import { findCondition } from '../../api/conditions.ts';
import { denyingPoolOf } from '../../api/deny-page.ts';
import { Kinds } from '../../api/kinds.ts';
import { Annotation } from '../../api/names.ts';
import type { Finding } from '../../api/reasons.ts';
import { shownAddresses } from '../../api/requests/service-request.ts';
import { bindingStateOf } from '../../core/ipam/binding-state.ts';
import { isPod } from '../../core/ipam/claim-state.ts';
import { RETRY_OCCUPIED_MS } from '../../core/pools/pool-history.ts';
import { hasStatus } from '../../kube/client.ts';
import type { ObservedMap } from '../../lib/observed-map.ts';
import type { Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { type Context, podRangesOf } from '../context.ts';
import type { ExternalIpam } from '../ipam/external-ipam.ts';
import { Reconciler } from '../reconciler.ts';
import { DenyPageWriter } from './deny-pages.ts';
import { statusOf } from '../../core/pools/status.ts';

/** Usage figures are only informational, so they are delayed to report a burst of allocations in one write. */
const USAGE_DELAY_MS = 1000;
/** The queue key for reading the ServiceCIDRs. It is not a valid name, so no pool can have it. */
const SERVICE_RANGES = '*';
const SERVICE_RANGES_MS = 600_000;
const REVIEW_MS = RETRY_OCCUPIED_MS / 10;

/** Writes each pool's validity, usage and deny lists, and records its default forwarding mode. */
export class PoolReconciler extends Reconciler {
  readonly #ipam: ExternalIpam;
  readonly #denyPages: DenyPageWriter;
  #serviceRanges?: string[];

  constructor(context: Context, queue: Queue, ipam: ExternalIpam) {
    super(context, queue);
    this.#ipam = ipam;
    this.#denyPages = new DenyPageWriter(context);
    const { cluster } = context;
    const recount = (): void => cluster.pools.keys().forEach((name) => queue.addLater(name, USAGE_DELAY_MS));
    cluster.onInventoryChange(() => queue.addAll(cluster.pools.keys()));
    const recountOn = <T>(source: ObservedMap<T>, usageOf: (value: T) => unknown): void =>
      source.onChange((_, now, before) => same(now && usageOf(now), before && usageOf(before)) || recount());
    recountOn(cluster.ledger, ({ state }) => [state.grants, isPod(state) && state.listeners]);
    recountOn(cluster.bindings, bindingStateOf);
    recountOn(cluster.services, (service) => [shownAddresses(service), service.spec.externalIPs]);
    cluster.pools.onChange(recount);
    cluster.pools.onChange((name, now) => now ?? queue.add(name));
    cluster.configMaps.onChange(() => queue.addAll(cluster.pools.keys()));
    cluster.denyPages.onChange((_, now, before) => queue.addLater((now ?? before)!.spec.pool, USAGE_DELAY_MS));
    cluster.bindings.onChange((_, __, before) => {
      const pool = before && denyingPoolOf(before.spec);
      if (pool && !cluster.pools.get(pool)) queue.addLater(pool, USAGE_DELAY_MS);
    });
    ipam.onSource((pool) => queue.add(pool));
    queue.add(SERVICE_RANGES);
    queue.addEvery(SERVICE_RANGES, SERVICE_RANGES_MS, context.term.signal);
  }

  protected async reconcile(name: string): Promise<void> {
    if (name === SERVICE_RANGES) return this.#readServiceRanges();
    const { cluster, client, events } = this.context;
    const denyListErrors = await this.#denyPages.write(name);
    const resource = cluster.pools.get(name);
    const pool = cluster.inventory.pools.named(name);
    if (!resource || !pool || !this.#serviceRanges) return;

    const { metadata } = resource;
    if (metadata.annotations?.[Annotation.defaultForwarding] !== pool.defaultForwarding) {
      const annotations = { [Annotation.defaultForwarding]: pool.defaultForwarding };
      const { uid, resourceVersion } = metadata;
      cluster.pools.learn(
        await client.patch(Kinds.pool, metadata, { metadata: { uid, resourceVersion, annotations } }),
      );
      return this.queue.add(name);
    }
    const history = cluster.allocations.historyOf(name);
    if (history.occupied.length > 0) {
      const answering = cluster.allocations
        .drawnFrom(name)
        .flatMap((each) => cluster.allocations.bindingStateOf(each)?.occupant ?? []);
      history.review(new Date(), new Set(answering));
    }
    const status = statusOf(resource, cluster.inventory, this.#ipam.sessionOf(name)?.verdict, {
      clusterRanges: [...this.#serviceRanges, ...podRangesOf(this.context)],
      knowsSubnets: cluster.registry.members.some(({ links }) => links.length > 0),
      denyListErrors,
    });
    if (!status) return;
    if (status.occupied) this.queue.addLater(name, REVIEW_MS);
    if (same(status, resource.status)) return;
    cluster.pools.learn(await client.replace(Kinds.pool, { ...resource, status }, 'status'));
    const { reason, message } = findCondition(status.conditions, 'Ready')!;
    if (reason !== 'Valid' && !same(status.conditions, resource.status?.conditions))
      events.record('Warning', { kind: Kinds.pool, metadata }, { reason, message } as Finding);
  }

  /** Polls the ServiceCIDRs. They get no watch, as they seldom change and Kubernetes serves them only from 1.33. */
  async #readServiceRanges(): Promise<void> {
    const { client, cluster } = this.context;
    try {
      this.#serviceRanges = (await client.list(Kinds.serviceCidr, {})).items.flatMap(({ spec }) => spec.cidrs);
    } catch (error) {
      this.#serviceRanges ??= [];
      if (!hasStatus(error, 403, 404)) throw error;
    } finally {
      this.queue.addAll(cluster.pools.keys());
    }
  }
}
