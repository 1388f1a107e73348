/** Plans the forwarding of a claim whose backend is a Service. */
import { createHash } from 'node:crypto';
import { isRouted } from '../../api/bgp.ts';
import type { Backend, ForwardingRequest } from '../../api/claim.ts';
import { failing, type Verdict } from '../../api/conditions.ts';
import { SYSTEM_NAMESPACE } from '../../api/names.ts';
import { type Address, bindingName } from '../../api/values/address.ts';
import { quote, someOf, tidy } from '../../api/values/text.ts';
import {
  activeBackends,
  endpointNodes,
  referenceTo,
  serviceBackends,
  type UnknownTargetPort,
  unknownTargetPorts,
} from '../../core/forwarding/endpoints.ts';
import type { DirectVip } from '../../core/forwarding/next-hop.ts';
import { routeToService, type ServiceRoute } from '../../core/forwarding/service-forwarding.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import type { EntryRules } from '../../core/records/entries.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { Context } from '../context.ts';
import { hashesByClient, nodesOfService, slotTableOf } from './slot-tables.ts';

export interface PathFacts {
  before: EntryRules;
  /** Whether the claim's request was met, and why. */
  verdict: Verdict;
  proxied: boolean;
  /** The claim limits each client's connections. */
  isLimited: boolean;
  deniesClients: boolean;
}

export interface ForwardingPath extends Pick<
  EntryRules,
  'forwarding' | 'service' | 'routes' | 'gateway' | 'podUid' | 'set'
> {
  backends: Backend[];
  /** The nodes with an endpoint that takes traffic. */
  endpointNodes: string[];
  localPolicy: boolean;
  health?: Verdict;
  completeness?: Verdict;
  /** Why the direct forwarding that was asked for cannot work. */
  refusal?: string;
  /** The time after which the path must be planned again, even if no input changes. */
  againInMs?: number;
}

export const PROXIED = 'HAProxy forwards TCP, and nftables the rest';

/** In IPVS mode, kube-proxy would put the control plane's address on every node. */
const ON_CONTROL_PLANE = "kube-proxy must not know of the control plane's address";

/**
 * The cluster's seed for the flow hash. It never changes, and outside clients do not know it, so they cannot aim their
 * connections at one node.
 */
export const seedOf = ({ namespaces }: Cluster): number =>
  createHash('sha256')
    .update(namespaces.get(SYSTEM_NAMESPACE)?.metadata.uid ?? '')
    .digest()
    .readUInt32BE() >>> 1;

export function directVipOf(address: Address, { bindings, inventory }: Cluster): DirectVip {
  const [spec, pool] = [bindings.get(bindingName(address))?.spec, inventory.pools.listing(address)];
  const { announce, interface: link } = spec ?? pool?.spec ?? {};
  return { address, pool, interface: link, offSubnet: spec?.offSubnet, announce };
}

/**
 * The forwarding mode that the claim or its pools ask for. An address whose pool is gone keeps its mode, as a change
 * would break its connections.
 */
export function requestedForwardingOf({ spec, mode: last }: ClaimState, vips: DirectVip[]): ForwardingRequest {
  const asked = spec.forwarding ?? vips.map(({ pool }) => pool?.spec.serviceForwarding).find(Boolean);
  if (asked) return asked;
  if (vips.every(({ pool }) => pool))
    return vips.every(({ pool }) => pool?.defaultForwarding === 'Auto') ? 'Auto' : 'KubeProxy';
  if (last === 'Direct') return 'Auto';
  return last === 'NAT' ? last : 'KubeProxy';
}

function whyNoKubeProxy({ ownsService, listeners, spec }: ClaimState, verdict: Verdict): string | undefined {
  if (!ownsService) return "kube-proxy knows only the addresses in a Service's status";
  const lacksPorts = verdict.reason === 'PortConflict' && listeners.length !== spec.listeners?.length;
  return lacksPorts ? "kube-proxy would also take the port that belongs to the address's other user" : undefined;
}

/**
 * Why the Service cannot be left to a kube-proxy replacement. A replacement enforces `loadBalancerSourceRanges`, but
 * none of Berth's other client restrictions.
 */
function whyNoReplacement(
  key: string,
  { spec }: ClaimState,
  vips: DirectVip[],
  facts: PathFacts,
  cluster: Cluster,
): string | undefined {
  const hasRules =
    facts.isLimited ||
    facts.deniesClients ||
    (spec.sourceRanges && !cluster.services.get(key)?.spec.loadBalancerSourceRanges?.length) ||
    vips.some(({ pool }) => pool?.spec.sourceRanges ?? pool?.spec.deniedRanges ?? pool?.spec.deniedRangesFrom);
  const node = hasRules ? cluster.registry.members.find(({ kernel }) => kernel?.proxyReplacement) : undefined;
  return (
    node &&
    `${node.kernel?.proxyReplacement} replaces kube-proxy on ${node.name}, and would ignore the rules for clients`
  );
}

/** Adds to a path's verdict the named target ports that no ready pod has. If all are such, no endpoint takes traffic. */
function withUnknownPorts(path: ForwardingPath, unknown: UnknownTargetPort[], portCount: number): ForwardingPath {
  if (unknown.length === 0) return path;
  const names = someOf(tidy(unknown.map(({ port, name }) => `${quote(name)}, the targetPort of port ${port}`)), 2);
  const also = path.completeness ? `; also, ${path.completeness.message}` : '';
  return {
    ...path,
    completeness: failing('NoEndpoints', `no ready pod has a port named ${names}${also}`),
    endpointNodes: unknown.length === portCount ? [] : path.endpointNodes,
  };
}

export function pathToService(key: string, claim: ClaimState, facts: PathFacts, context: Context): ForwardingPath {
  const { before, verdict, proxied, isLimited } = facts;
  const { cluster } = context;
  const { grants, listeners } = claim;
  const service = cluster.services.get(key);
  const slices = cluster
    .slicesOf(key)
    .filter(({ addressType }) => grants.some(({ address }) => address.family === addressType));
  const unknownPorts = service ? unknownTargetPorts(service, listeners, slices) : [];
  const vips = grants.map(({ address }) => directVipOf(address, cluster));
  const isOnControlPlane = grants.some(({ address }) => cluster.allocations.staticPortsOn(address));
  const asked = requestedForwardingOf(claim, vips);
  const wanted = isOnControlPlane && asked === 'KubeProxy' ? 'Auto' : asked;
  const noKubeProxy = isOnControlPlane
    ? ON_CONTROL_PLANE
    : (whyNoKubeProxy(claim, verdict) ?? whyNoReplacement(key, claim, vips, facts, cluster));
  const isLeftAlone = wanted === 'KubeProxy' && !noKubeProxy && !proxied;
  const reference = service && !isLeftAlone ? referenceTo(service, listeners) : undefined;
  const endpoints = reference ? serviceBackends(reference, slices) : [];
  const [nodes, nodeOf] = [cluster.registry.members, cluster.registry.member.bind(cluster.registry)];
  const refusal = claim.spec.forwarding === 'Direct' ? 'it has a proxy setting, which needs HAProxy' : undefined;
  const route: ServiceRoute = proxied
    ? { mode: 'Proxy', reason: PROXIED, refusal }
    : routeToService({ wanted, vips, listeners, endpoints, nodes, nodeOf, noKubeProxy, before });

  const { mode, reason, backends = activeBackends(endpoints), lapsed, isClosed, ...verdicts } = route;
  const localPolicy = mode !== 'Direct' && service?.spec.externalTrafficPolicy === 'Local';
  if (mode === 'KubeProxy') {
    const { ready, terminating } = endpointNodes(slices);
    const path = {
      ...verdicts,
      backends: [],
      forwarding: { mode, reason },
      endpointNodes: [...ready, ...terminating],
      localPolicy,
    };
    return withUnknownPorts(path, unknownPorts, listeners.length);
  }
  const affinity = service?.spec.sessionAffinity === 'ClientIP' || undefined;
  const stored = before.service?.table;
  const isDirect = mode === 'Direct' && reference && !isClosed;
  const byClient =
    (mode === 'Direct' && hashesByClient(isLimited, [{ endpoints, table: stored }], before.forwarding)) || undefined;
  const { table, againInMs } = isDirect
    ? slotTableOf(
        {
          nodes: nodesOfService(reference, endpoints, backends),
          hasEnded: (node, pod) => context.departedPods.hasEnded(claim, node, pod),
          hash: { affinity, byClient },
          stored,
          before: before.forwarding,
        },
        context,
      )
    : {};
  const forwarding = {
    mode,
    reason,
    local: localPolicy || undefined,
    affinity,
    affinitySeconds: affinity && service?.spec.sessionAffinityConfig?.clientIP?.timeoutSeconds,
    byClient,
    routed: (mode === 'Direct' && vips.some(isRouted)) || undefined,
    seed: mode === 'Direct' ? seedOf(cluster) : undefined,
  };
  const path = {
    ...verdicts,
    backends,
    forwarding,
    service: reference && !isClosed ? { ...reference, ...lapsed, table } : undefined,
    againInMs,
    endpointNodes: activeBackends(backends).map(({ node = '' }) => node),
    localPolicy,
  };
  return withUnknownPorts(path, unknownPorts, listeners.length);
}
