import pProps from 'p-props';
import { type Address, addressOfBinding, bindingName, parseAddresses } from '../api/values/address.ts';
import { type AgentReport, nodeOfLease, reportOf } from '../api/agent-report.ts';
import type { BerthNode } from '../api/berth-node.ts';
import type { BgpPeer } from '../api/bgp.ts';
import type { PastMove, VipBinding } from '../api/binding.ts';
import type { LoadBalancerClaim } from '../api/claim.ts';
import type { DhcpLease } from '../api/dhcp-lease.ts';
import { Kinds } from '../api/kinds.ts';
import {
  type EndpointSlice,
  keyOf,
  type Lease,
  type Node,
  type Resource,
  type Service,
  type ServiceCidr,
  serviceKeyOf,
} from '../api/kubernetes.ts';
import { Label } from '../api/names.ts';
import type { VipPool } from '../api/pool.ts';
import type { Finding } from '../api/reasons.ts';
import { ascending } from '../lib/ascending.ts';
import { SetMap } from '../lib/set-map.ts';
import { faultsIn, type NodeFaults } from '../core/forwarding/backend-faults.ts';
import { type ReadyPod, readyPodsOf } from '../core/forwarding/faulty-pods.ts';
import type { Candidate } from '../core/placement/candidate.ts';
import { type Flaw, judgeNodes } from '../core/placement/eligibility.ts';
import { AllocationIndex } from '../core/ipam/allocation-index.ts';
import { needsOf } from '../core/placement/needs.ts';
import { ClusterNetwork, type NodeNetwork } from '../core/ipam/network.ts';
import { conditionsOf, internalAddressesOf } from '../core/placement/node-conditions.ts';
import type { Inventory } from '../core/ipam/inventory.ts';
import type { Pool } from '../core/pools/pool.ts';
import { findCondition } from '../api/conditions.ts';
import { type PoolSurroundings, warningsOn } from '../core/pools/warnings.ts';
import { Pools } from '../core/pools/pools.ts';
import { reportedStateOf } from '../core/ipam/claim-state.ts';
import type { Connection } from './connection.ts';
import { whySilent } from './silence.ts';

export interface NodeInfo extends Candidate, NodeNetwork {
  /** Absent if no agent has ever run on the node. */
  report?: AgentReport;
  /** Why the node seems not to answer, though its Lease has not lapsed yet. */
  silence?: string;
}

interface Lists {
  pools: VipPool[];
  claims: LoadBalancerClaim[];
  bindings: VipBinding[];
  services: Service[];
  slices: EndpointSlice[];
  nodes: Node[];
  namespaces: Resource[];
  leases: Lease[];
  berthNodes: BerthNode[];
  bgpPeers: BgpPeer[];
  dhcpLeases: DhcpLease[];
  serviceCidrs: ServiceCidr[];
}

export const isFresh = ({ spec }: Lease): boolean =>
  Date.now() - Date.parse(spec?.renewTime ?? '') < (spec?.leaseDurationSeconds ?? 0) * 1000;

const byKey = <T extends Resource>(objects: T[]): Map<string, T> =>
  new Map(objects.map((object) => [keyOf(object.metadata), object]));

function memberOf(node: Node, lease: Lease | undefined, berthNode: BerthNode | undefined): NodeInfo {
  const { name, labels = {} } = node.metadata;
  const report = lease && reportOf(berthNode);
  const addresses = parseAddresses(node.status?.addresses?.map(({ address }) => address) ?? []);
  const agent = lease && isFresh(lease) ? 'live' : 'gone';
  const { links = [], kernel, proxy, sessions } = report ?? {};
  return {
    name,
    labels,
    addresses,
    internal: internalAddressesOf(node),
    sessions,
    ...conditionsOf(node),
    agent,
    links,
    kernel,
    proxy,
    report,
  };
}

/** The cluster at one moment, in the types that the controller uses. Kinds that the user may not read are empty. */
export class Snapshot {
  readonly pools: VipPool[];
  readonly bgpPeers: BgpPeer[];
  readonly claims: Map<string, LoadBalancerClaim>;
  readonly bindings: Map<string, VipBinding>;
  readonly services: Map<string, Service>;
  readonly dhcpLeases: Map<string, DhcpLease>;
  readonly nodes: Node[];
  readonly members: NodeInfo[];
  readonly inventory: Inventory;
  /** Whether the user may read Nodes, Leases and BerthNodes, which show whether an agent is alive. */
  readonly knowsAgents: boolean;
  readonly surroundings: PoolSurroundings;
  /** The addresses that are not released, sorted by family and value. */
  readonly inUse: { address: Address; binding: VipBinding }[];
  readonly #slices = new SetMap<string, EndpointSlice>();
  readonly #evictedBy = new SetMap<string, string>();
  readonly #faults = new Map<string, NodeFaults | undefined>();

  constructor(lists: Lists, forbidden: ReadonlySet<string> = new Set()) {
    this.knowsAgents = ![Kinds.node, Kinds.lease, Kinds.berthNode].some(({ plural }) => forbidden.has(plural));
    this.pools = lists.pools;
    this.nodes = lists.nodes;
    this.bgpPeers = lists.bgpPeers;
    this.claims = byKey(lists.claims);
    this.bindings = byKey(lists.bindings);
    this.services = byKey(lists.services);
    this.dhcpLeases = byKey(lists.dhcpLeases);
    const leases = new Map(lists.leases.map((lease) => [nodeOfLease(lease), lease]));
    const berthNodes = byKey(lists.berthNodes);
    this.members = lists.nodes.map((node) =>
      memberOf(node, leases.get(node.metadata.name), berthNodes.get(node.metadata.name)),
    );
    const live = this.members.filter(({ agent }) => agent === 'live');
    for (const { name, report } of live) {
      for (const node of report?.evicted ?? []) this.#evictedBy.add(node, name);
      this.#faults.set(name, report && faultsIn(report));
    }
    const moves = new SetMap<string, PastMove>();
    for (const { spec } of lists.bindings) for (const move of spec.moves ?? []) moves.add(move.from, move);
    for (const node of live)
      node.silence = whySilent(node.name, leases.get(node.name)!, this.evictedBy(node.name), moves.get(node.name));
    this.surroundings = {
      clusterRanges: [
        ...lists.serviceCidrs.flatMap(({ spec }) => spec.cidrs),
        ...lists.nodes.flatMap(({ spec }) => spec?.podCIDRs ?? []),
      ],
      knowsSubnets: this.members.some(({ links }) => links.length > 0),
    };
    this.inUse = lists.bindings
      .flatMap((binding) => {
        const address = addressOfBinding(binding.metadata.name);
        return address && !binding.spec.released ? { address, binding } : [];
      })
      .sort((a, b) => ascending(a.address.family, b.address.family) || ascending(a.address.value, b.address.value));
    for (const slice of lists.slices) this.#slices.add(serviceKeyOf(slice), slice);

    const allocations = new AllocationIndex();
    for (const [key, claim] of this.claims) allocations.setClaim(key, reportedStateOf(claim));
    for (const [key, service] of this.services) allocations.setService(key, service);
    for (const pool of lists.pools) allocations.setPool(pool.metadata.name, pool);
    for (const [name, binding] of this.bindings) allocations.setBinding(name, binding);
    const network = new ClusterNetwork(
      this.members,
      lists.pools.flatMap(({ spec }) => spec.addresses ?? []),
      { routers: parseAddresses(lists.bgpPeers.map(({ spec }) => spec.address)) },
    );
    const namespaces = byKey(lists.namespaces);
    this.inventory = {
      network,
      allocations,
      pools: new Pools(lists.pools, network, (address) => allocations.poolOf(address)),
      namespaceLabels: (name) => namespaces.get(name)?.metadata.labels,
    };
  }

  static async read(connection: Connection): Promise<Snapshot> {
    const { berthNamespace, forbidden } = connection;
    const lists = await pProps({
      pools: connection.list(Kinds.pool),
      claims: connection.listInReadableNamespaces(Kinds.claim),
      bindings: connection.list(Kinds.binding),
      services: connection.listInReadableNamespaces(Kinds.service),
      slices: connection.listInReadableNamespaces(Kinds.endpointSlice),
      nodes: connection.list(Kinds.node),
      namespaces: connection.list(Kinds.namespace),
      leases: connection.list(Kinds.lease, { namespace: berthNamespace, labelSelector: Label.agent }),
      berthNodes: connection.list(Kinds.berthNode),
      bgpPeers: connection.list(Kinds.bgpPeer),
      dhcpLeases: connection.list(Kinds.dhcpLease),
      serviceCidrs: connection.list(Kinds.serviceCidr),
    });
    return new Snapshot(lists, forbidden);
  }

  readonly slicesOf = (service: string): EndpointSlice[] => this.#slices.get(service);

  readonly faultsOn = (node: string): NodeFaults | undefined => this.#faults.get(node);

  /** The live agents that get no answer from a node. */
  evictedBy(node: string): string[] {
    return this.#evictedBy.get(node);
  }

  readyPodsOf({ metadata, spec, status = {} }: LoadBalancerClaim): ReadyPod[] {
    return readyPodsOf({ namespace: metadata.namespace, spec }, status, this.slicesOf);
  }

  /** The claims that have a ready pod on a node. */
  claimsServedOn(name: string): LoadBalancerClaim[] {
    return [...this.claims.values()].filter((claim) => this.readyPodsOf(claim).some(({ node }) => node === name));
  }

  bindingsOf(claim: LoadBalancerClaim): VipBinding[] {
    return reportedStateOf(claim).grants.flatMap(({ address }) => this.bindingOf(address) ?? []);
  }

  bindingOf(address: Address): VipBinding | undefined {
    return this.bindings.get(bindingName(address));
  }

  warningsOn(pool: Pool): Finding[] {
    // Only the controller reads the deny lists' ConfigMaps, so their errors come from the pool's status.
    const ready = findCondition(
      this.pools.find(({ metadata }) => metadata.name === pool.name)?.status?.conditions,
      'Ready',
    );
    const ofLists: Finding[] =
      ready?.reason === 'InvalidDenyList' ? [{ reason: ready.reason, message: ready.message }] : [];
    return [...ofLists, ...warningsOn(pool, this.inventory, this.surroundings)];
  }

  /** Maps each node to the flaw that keeps it from holding the address, or to undefined if it is eligible. */
  flawsOf(address: Address, { spec }: VipBinding, members = this.members): Map<string, Flaw | undefined> {
    const needs = needsOf(address, this.inventory.allocations.claimsOn(address), spec, this);
    const flawOf = judgeNodes(members, needs, spec.nodes);
    return new Map(members.map((node) => [node.name, flawOf(node)]));
  }
}
