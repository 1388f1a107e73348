import { EventEmitter } from 'node:events';
import { type Address, addressOfBinding, bindingName, parseAddresses } from '../../api/values/address.ts';
import type { VipBinding } from '../../api/binding.ts';
import { denyingPoolOf } from '../../api/deny-page.ts';
import { Kinds } from '../../api/kinds.ts';
import { type Pod, serviceKeyOf, versionOf } from '../../api/kubernetes.ts';
import { ALLOCATED_CONDITION, Game, Label, READINESS_GATE, SYSTEM_NAMESPACE } from '../../api/names.ts';
import type { VipPool } from '../../api/pool.ts';
import type { Finding } from '../../api/reasons.ts';
import { isTrue } from '../../api/conditions.ts';
import { AllocationIndex } from '../../core/ipam/allocation-index.ts';
import { isForAdopted, mayShowOtherBalancer, showsOtherBalancer } from '../../core/ipam/foreign.ts';
import { ClusterNetwork } from '../../core/ipam/network.ts';
import { staticAddressesOf } from '../../core/ipam/static-address.ts';
import { leaseNameOf } from '../../core/dhcp/identity.ts';
import type { Inventory } from '../../core/ipam/inventory.ts';
import { changeOf, type NodeChange, poolSelectsOn } from '../../core/placement/node-changes.ts';
import { STANDBYS } from '../../core/placement/placement.ts';
import { defaultForwardingOf } from '../../core/pools/default-forwarding.ts';
import { Pools } from '../../core/pools/pools.ts';
import type { Follow } from '../../kube/operator.ts';
import { Records } from '../../kube/records.ts';
import { Store } from '../../kube/store.ts';
import {
  identityOf,
  trimNamespace,
  trimNetworkPolicy,
  trimNode,
  trimPod,
  trimService,
  trimSlice,
} from '../../kube/trim.ts';
import type { ChangeListener } from '../../lib/observed-map.ts';
import { same } from '../../lib/same.ts';
import { GatewayApi } from './gateway-api.ts';
import { type ClaimPlan, Ledger } from './ledger.ts';
import { NamespacePods } from './namespace-pods.ts';
import { NodeRegistry } from './node-registry.ts';

interface ClusterEvents {
  inventory: [];
  node: [node: string, change: Exclude<NodeChange, { is: 'general' }>, addresses: Address[]];
}

/**
 * The index key of VipBindings that lack a holder or a standby, whose condition's message may name any node. It is not
 * a valid node name.
 */
const SHORT_OF_NODES = '*';

const nodesNamedBy = ({ spec, status }: VipBinding): string[] => [
  ...spec.nodes,
  ...(spec.formerNodes ?? []),
  ...(spec.routing?.nodes?.map(({ name }) => name) ?? []),
  ...(status?.node ? [status.node] : []),
  ...(spec.nodes.length <= STANDBYS && !spec.released ? [SHORT_OF_NODES] : []),
];

function trimExposedPod(pod: Pod): Pod {
  const trimmed = trimPod(pod);
  const conditions = pod.status?.conditions?.filter(({ type }) => [ALLOCATED_CONDITION, READINESS_GATE].includes(type));
  if (conditions?.length) trimmed.status!.conditions = conditions;
  return trimmed;
}

/** The controller's caches, and the indexes that are kept in step with them. */
export class Cluster {
  readonly pools = new Store(Kinds.pool);
  readonly claims = new Store(Kinds.claim);
  readonly bindings = new Store(Kinds.binding);
  readonly pages = new Store(Kinds.page);
  readonly denyPages = new Store(Kinds.denyPage);
  readonly denyPagesOf = this.denyPages.index(({ spec }) => spec.pool);
  readonly bindingsDeniedBy = this.bindings.index(({ spec }) => denyingPoolOf(spec));
  /** Only the ConfigMaps in Berth's own namespace. */
  readonly configMaps = new Store(Kinds.configMap);
  readonly services = new Store(Kinds.service, trimService);
  readonly slices = new Store(Kinds.endpointSlice, trimSlice);
  readonly namespaces = new Store(Kinds.namespace, trimNamespace);
  readonly nodes = new Store(Kinds.node, trimNode);
  readonly leases = new Store(Kinds.lease);
  readonly berthNodes = new Store(Kinds.berthNode);
  readonly bgpPeers = new Store(Kinds.bgpPeer);
  readonly dhcpLeases = new Store(Kinds.dhcpLease);
  readonly networkPolicies = new Store(Kinds.networkPolicy, trimNetworkPolicy);
  readonly gatewayApi = new GatewayApi(this.services, this.namespaces);
  readonly namespacePods = new NamespacePods();
  /** The pods that have the egress annotation, watched so that it is removed even after their claim is gone. */
  readonly podsWithEgress = new Store(Kinds.pod, ({ metadata }) => ({ metadata: identityOf(metadata), spec: {} }));
  readonly podsWithEgressIn = this.podsWithEgress.index(({ metadata }) => metadata.namespace);
  readonly registry = new NodeRegistry(this.nodes, this.leases, this.berthNodes);
  readonly allocations = new AllocationIndex();
  readonly records = new Records(this.bindings, this.pages);
  readonly ledger = new Ledger(this.allocations, this.bindings, this.records);
  /** Returns a Service's EndpointSlices, given its key. */
  readonly slicesOf = this.slices.index(serviceKeyOf);
  readonly policiesIn = this.networkPolicies.index(({ metadata }) => metadata.namespace);
  /** Returns the VipBindings that use a DhcpLease, given its name. */
  readonly bindingsOnLease = this.bindings.index(
    ({ spec: { record } }) => record?.source.dhcp && leaseNameOf(record.key),
  );
  // A label selector cannot say "or", so pods come from two watches.
  readonly #podsByLabel = new Map(
    [Label.expose, Game.ownerSet].map((label) => [label, new Store(Kinds.pod, trimExposedPod)]),
  );
  /** The mirror pods of static agents. */
  readonly #staticPods = new Store(Kinds.pod, trimPod);
  readonly #servicesByOrigin = this.services.index((service) => (mayShowOtherBalancer(service) ? 'other' : undefined));
  readonly #bindingsNaming = this.bindings.index(nodesNamedBy);
  readonly #events = new EventEmitter<ClusterEvents>();
  #inventory?: Inventory;

  constructor() {
    this.services.onChange((key, service) => this.allocations.setService(key, service));
    this.pools.onChange((name, now, before) => this.allocations.setPool(name, now, before));
    this.bindings.onChange((name, binding) => this.allocations.setBinding(name, binding));
    this.registry.onChange((node, now, before) => this.#nodeChanged(node, changeOf(now, before)));
    this.bgpPeers.onChange((_, now, before) => now?.spec.address !== before?.spec.address && this.#inventoryChanged());
    this.#staticPods.onChange((_, now, before) => {
      if (same(now?.metadata.annotations, before?.metadata.annotations)) return;
      this.allocations.staticAddresses = staticAddressesOf(this.#staticPods.values());
      this.#inventoryChanged();
    });
    this.pools.onChange((_, now, before) => {
      const edited =
        now?.metadata.uid !== before?.metadata.uid || now?.metadata.generation !== before?.metadata.generation;
      const standingOf = (pool?: VipPool): unknown =>
        pool && [isTrue(pool.status?.conditions, 'Ready'), defaultForwardingOf(pool)];
      if (edited || !same(standingOf(now), standingOf(before))) this.#inventoryChanged();
    });
  }

  /** Starts the watches. Resolves once all have their first complete list, except those of the Gateway API. */
  async follow(follow: Follow, namespace: string): Promise<void> {
    this.namespacePods.follow = follow;
    void this.gatewayApi.follow(follow);
    await Promise.all([
      follow(this.pools),
      follow(this.claims),
      follow(this.bindings),
      follow(this.pages),
      follow(this.denyPages),
      follow(this.configMaps, { namespace }),
      follow(this.services),
      follow(this.slices),
      follow(this.namespaces),
      follow(this.nodes),
      follow(this.berthNodes),
      follow(this.bgpPeers),
      follow(this.dhcpLeases),
      follow(this.networkPolicies),
      follow(this.podsWithEgress, { labelSelector: Label.hasEgress }),
      follow(this.#staticPods, { namespace: SYSTEM_NAMESPACE, labelSelector: Label.static }),
      follow(this.leases, { namespace, labelSelector: Label.agent }),
      ...[...this.#podsByLabel].map(([labelSelector, store]) => follow(store, { labelSelector })),
    ]);
  }

  get inventory(): Inventory {
    if (this.#inventory) return this.#inventory;
    const resources = this.pools.values();
    const network = new ClusterNetwork(
      this.registry.members,
      resources.flatMap(({ spec }) => spec.addresses ?? []),
      {
        staticVips: [...this.allocations.staticAddresses.values()].map(({ address }) => address),
        gateways: parseAddresses(resources.flatMap(({ spec }) => spec.gateways ?? [])),
        routers: parseAddresses(this.bgpPeers.values().map(({ spec }) => spec.address)),
      },
    );
    const namespaceLabels: Inventory['namespaceLabels'] = (name) => this.namespaces.get(name)?.metadata.labels;
    return (this.#inventory = {
      network,
      pools: new Pools(resources, network, (address) => this.allocations.poolOf(address)),
      allocations: this.allocations,
      namespaceLabels,
      whyLapsed: (address) => this.#whyLapsed(address),
    });
  }

  /** Whether another load balancer serves the Services that have no loadBalancerClass. */
  get hasOtherBalancer(): boolean {
    const services = this.#servicesByOrigin('other');
    return this.pools.values().some(isForAdopted) || services.some((each) => showsOtherBalancer(each, this.inventory));
  }

  /** Whether the plan has an address from a pool of `berth adopt`, which the other load balancer still uses too. */
  isSharedWithOther(plan: ClaimPlan | undefined): boolean {
    return !!plan?.state.grants.some(({ pool }) => isForAdopted(this.pools.get(pool)));
  }

  /** The listener is called for a change that can affect any address, such as to a pool's spec or a node's links. */
  onInventoryChange(listener: () => void): void {
    this.#events.on('inventory', listener);
  }

  /** The listener is called when a node fails or its labels change, with the addresses that this can affect. */
  onNodeChange(listener: (...args: ClusterEvents['node']) => void): void {
    this.#events.on('node', listener);
  }

  /** The listener gets the key of each claim that has changed in more than its status. */
  onRequestChange(listener: (key: string) => void): void {
    this.claims.onChange((key, now, before) => {
      const [metadata, earlier] = [now, before].map((claim) => claim && { ...claim.metadata, resourceVersion: '' });
      if (!same(metadata, earlier)) listener(key);
    });
  }

  /** The listener gets the key of each Service whose EndpointSlices have changed. */
  onEndpointsChange(listener: (service: string) => void): void {
    this.slices.onChange((_, now, before) => {
      for (const key of new Set([now, before].flatMap((slice) => (slice ? serviceKeyOf(slice) : [])))) listener(key);
    });
  }

  pod(key: string): Pod | undefined {
    const copies = [...this.#podsByLabel.values()].flatMap((store) => store.get(key) ?? []);
    return copies.sort((a, b) => Number(versionOf(b) - versionOf(a)))[0];
  }

  learnPod(pod: Pod): void {
    for (const [label, store] of this.#podsByLabel) if (pod.metadata.labels?.[label] !== undefined) store.learn(pod);
  }

  onPodChange(listener: ChangeListener<Pod>): void {
    for (const store of this.#podsByLabel.values()) store.onChange(listener);
  }

  #whyLapsed(address: Address): Finding | undefined {
    const record = this.dhcpLeases.size > 0 ? this.bindings.get(bindingName(address))?.spec.record : undefined;
    const { lost, bound } = (record?.source.dhcp && this.dhcpLeases.get(leaseNameOf(record.key))?.status) ?? {};
    if (lost?.address !== address.text && (bound?.address ?? address.text) === address.text) return undefined;
    const cause = lost?.address === address.text ? lost.cause : 'the server has given the client another address';
    return { reason: 'LeaseEnded', message: `the lease of ${address.text} has ended: ${cause}` };
  }

  #inventoryChanged(): void {
    this.#inventory = undefined;
    this.#events.emit('inventory');
  }

  #nodeChanged(node: string, change: NodeChange): void {
    // An expired Lease counts only while another is renewed, so losing the last live agent affects every address.
    const wasLast = change.is === 'failure' && !this.registry.members.some(({ agent }) => agent === 'live');
    if (change.is === 'general' || wasLast) return this.#inventoryChanged();
    const addressesOf = (bindings: VipBinding[]): Address[] =>
      bindings.flatMap(({ metadata }) => addressOfBinding(metadata.name) ?? []);
    if (change.is === 'failure')
      return void this.#events.emit(
        'node',
        node,
        change,
        addressesOf([node, SHORT_OF_NODES].flatMap(this.#bindingsNaming)),
      );
    const { pools } = this.inventory;
    const selecting = pools.all.filter(({ spec }) => poolSelectsOn(spec, change.keys));
    const all = selecting.length > 0 ? addressesOf(this.bindings.values()) : [];
    this.#events.emit(
      'node',
      node,
      change,
      all.filter((address) => selecting.includes(pools.listing(address)!)),
    );
  }
}
