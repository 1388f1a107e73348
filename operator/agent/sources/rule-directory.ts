import type { VipBinding } from '../../api/binding.ts';
import { type Backend, type ClaimRules, clientRulesOf, backendServicesOf, type BackendSet } from '../../api/claim.ts';
import type { ServiceReference, SlotTable } from '../../api/entry.ts';
import { type EndpointSlice, namedBy, type Node, serviceKeyOf, ZONE_LABEL } from '../../api/kubernetes.ts';
import { bindingName } from '../../api/values/address.ts';
import { tidy } from '../../api/values/text.ts';
import { awaitedOwners } from '../../core/forwarding/awaited-owners.ts';
import { compactBackends, hintedAddresses, serviceBackends } from '../../core/forwarding/endpoints.ts';
import { type HopNode, nextHop } from '../../core/forwarding/next-hop.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import { directBackends, type LapsedNodes } from '../../core/forwarding/service-forwarding.ts';
import { routeBackends } from '../../core/gateway/weights.ts';
import { entryKey, type StoredEntry } from '../../kube/records.ts';
import { ObservedMap } from '../../lib/observed-map.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { same } from '../../lib/same.ts';
import type { Caches } from './caches.ts';
import type { NodeDirectory } from './node-directory.ts';

export interface JoinedEntry {
  stored: StoredEntry;
  rules: ClaimRules;
  /** The nodes with the Service's endpoints or in its slot table, whether or not packets can be handed to them. */
  endpointNodes: string[];
  /** The UID of the entry's pod, if it ran on this node and has ended, and other nodes DNAT packets to it. */
  endedPod?: string;
}

type Endpoints = BackendSet & Pick<ClaimRules, 'routes'> & { backends: Backend[]; endpointNodes?: string[] };

const keyOf = ({ entry, address }: StoredEntry): string => entryKey(entry.claim, address);
const servicesOf = ({ claim, service, routes }: StoredEntry['entry']): string[] =>
  backendServicesOf(namedBy(claim).namespace!, { backend: { service: service?.name } }, routes);
const zoneOf = (node: Node | undefined): string | undefined => node?.metadata.labels?.[ZONE_LABEL];
const attachmentOf = (binding: VipBinding | undefined): object => {
  const { interface: link, offSubnet, announce } = binding?.spec ?? {};
  return { interface: link, offSubnet, announce };
};

/** Joins each entry of the record with the pods behind it, so that forwarding stays right while no controller runs. */
export class RuleDirectory extends ObservedMap<JoinedEntry> {
  isStarted = false;
  readonly #onEndpointNode = this.index(({ endpointNodes }) => endpointNodes);
  readonly #ended = this.index(({ endedPod }) => endedPod && 'ended');
  readonly #caches: Caches;
  readonly #nodes: NodeDirectory;
  readonly #self: string;

  /** Construct this before the caches fill. */
  constructor(caches: Caches, nodes: NodeDirectory, self: string) {
    super();
    [this.#caches, this.#nodes, this.#self] = [caches, nodes, self];
    const { records, bindings, slices, ownPods, ownNode } = caches;
    const onService = records.index(({ entry }) => servicesOf(entry));
    const onPod = records.index(({ entry }) => entry.podUid);
    const join = (keys: string[]): void => {
      if (this.isStarted) for (const key of keys) this.#join(key);
    };

    records.onChange((key) => join([key]));
    bindings.onChange((name, now, before) => {
      const [facts, earlier] = [now, before].map((binding) => [attachmentOf(binding), binding?.spec.sourceRanges]);
      if (!same(facts, earlier)) join(records.keysOn(name));
    });
    slices.onChange((_, now, before) => {
      const services = new Set([now, before].flatMap((slice) => (slice ? serviceKeyOf(slice) : [])));
      join([...services].flatMap(onService).map(keyOf));
    });
    ownPods.onChange((_, now, before) =>
      join([now, before].flatMap((pod) => (pod ? onPod(pod.metadata.uid) : [])).map(keyOf)),
    );
    ownNode.onChange((_, now, before) => zoneOf(now) === zoneOf(before) || join(records.keys()));
    nodes.onChange((name, now, before) => {
      if (!same(now?.hop, before?.hop)) join(this.#onEndpointNode(name).map(({ stored }) => keyOf(stored)));
      const ended = [now, before].flatMap((node) => node?.report.endedPods ?? []);
      if (name !== self) join(ended.flatMap(onPod).map(keyOf));
    });
  }

  /** The UIDs of this node's ended pods that the other nodes must be told of. */
  get endedPods(): string[] {
    return [...new Set(this.#ended('ended').map(({ endedPod }) => endedPod!))].sort();
  }

  /** Call this once the caches are complete. */
  start(): void {
    this.isStarted = true;
    for (const key of this.#caches.records.keys()) this.#join(key);
  }

  #join(key: string): void {
    const stored = this.#caches.records.get(key);
    if (!stored) return this.put(key, undefined);
    const { address, entry } = stored;
    const { listeners, forwarding, egress, policy, previousPolicy, service, podUid } = entry;
    const { backends, endpointNodes, hinted, formerNodes, routes } = this.#endpointsOf(stored);
    const hasEnded = !!podUid && backends.some((backend) => this.#hasEnded(podUid, backend));
    const before = this.get(key)?.rules;
    const rules: ClaimRules = {
      addresses: [{ address: address.text }],
      listeners,
      sourceRanges: this.#caches.admittedBy(stored),
      ...clientRulesOf(entry),
      egress: egress && { routed: egress.routed },
      policy,
      previousPolicy,
      isService: !!(service ?? entry.gateway) || undefined,
      set: entry.set,
      hinted,
      table: service?.table,
      formerNodes,
      awaitedOwners: awaitedOwners({ table: service?.table, backends }, before),
      routes: routes?.map((route) => {
        const earlier = before?.routes?.find((each) => same(each.listeners, route.listeners));
        return { ...route, awaitedOwners: awaitedOwners(route, earlier) };
      }),
      ...compactBackends(hasEnded ? [] : backends),
      forwarding: forwarding && { ...forwarding, reason: undefined },
    };
    const isToBeTold = hasEnded && forwarding?.mode === 'NAT' && backends[0]?.node === this.#self;
    this.put(key, { stored, rules, endpointNodes: endpointNodes ?? [], endedPod: isToBeTold ? podUid : undefined });
  }

  #endpointsOf(stored: StoredEntry): Endpoints {
    const { service, gateway, backends = [] } = stored.entry;
    if (gateway) return this.#endpointsOfRoutes(stored, gateway);
    return service ? this.#endpointsOfService(stored, service) : { backends };
  }

  #slicesOf({ address }: StoredEntry, service: string): EndpointSlice[] {
    return this.#caches.slicesOf(service).filter(({ addressType }) => addressType === address.family);
  }

  #endpointsOfService(stored: StoredEntry, service: ServiceReference): Endpoints {
    const slices = this.#slicesOf(stored, servicesOf(stored.entry)[0]!);
    const hinted = hintedAddresses(slices, this.#self, zoneOf(this.#caches.ownNode.get(this.#self)));
    return { ...this.#reachable(stored, serviceBackends(service, slices), service), hinted };
  }

  #endpointsOfRoutes(
    stored: StoredEntry,
    { tables, ...lapsed }: NonNullable<StoredEntry['entry']['gateway']>,
  ): Endpoints {
    const joined = (stored.entry.routes ?? []).map((route) => {
      const { backends, refusedShare } = routeBackends(route, (service) => this.#slicesOf(stored, service));
      const table = tables?.[route.name];
      return {
        listeners: route.listeners,
        refusedShare,
        table,
        ...this.#reachable(stored, backends, { ...lapsed, table }),
      };
    });
    const all = new Map(
      joined.flatMap(({ backends }) => backends).map(({ address, node, via }) => [address, { address, node, via }]),
    );
    return {
      routes: joined.map((route) => ({ ...route, endpointNodes: undefined })),
      backends: [...all.values()],
      formerNodes: orAbsent(joined.flatMap(({ formerNodes = [] }) => formerNodes)),
      endpointNodes: tidy(joined.flatMap(({ endpointNodes = [] }) => endpointNodes)),
    };
  }

  /** Filters a Service's or a route's endpoints down to those that packets can be sent to. */
  #reachable(
    { address, entry }: StoredEntry,
    endpoints: Backend[],
    service: LapsedNodes & { table?: SlotTable },
  ): Endpoints {
    // A Gateway route keeps connections only to the endpoints that it lists, so it lists unready ones too.
    if (entry.forwarding?.mode !== 'Direct')
      return { backends: entry.gateway ? endpoints : endpoints.filter(({ state }) => state !== 'NotReady') };
    const vip = { address, ...attachmentOf(this.#caches.bindings.get(bindingName(address))) };
    const nodeOf = (name: string): HopNode | undefined => this.#nodes.get(name)?.hop;
    const { backends } = directBackends(endpoints, [vip], nodeOf, service);
    const withEndpoints = new Set(endpoints.flatMap(({ node }) => node ?? []));
    const former = tidy(service.table?.holders.map(({ node }) => node) ?? []).filter(
      (node) => !withEndpoints.has(node),
    );
    const formerNodes = former.flatMap((node) => {
      const hop = service.excludedNodes?.includes(node) ? undefined : nodeOf(node);
      const via = hop && nextHop(vip, hop);
      return typeof via === 'object' ? { node, via: via.text } : [];
    });
    return { backends, formerNodes: orAbsent(formerNodes), endpointNodes: [...withEndpoints, ...former] };
  }

  /** A pod's IP may be reused, so its listeners must end with it. Only the pod's own node sees it end. */
  #hasEnded(uid: string, { node = '', address }: Backend): boolean {
    if (node !== this.#self) return !!this.#nodes.get(node)?.report.endedPods?.includes(uid);
    return !liveAddresses(this.#caches.ownPodsByUid(uid)[0]).some(({ text }) => text === address);
  }
}
