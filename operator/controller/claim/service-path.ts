/** Works out the path of a claim whose backend is a Service. */
import { createHash } from 'node:crypto';
import { isRouted } from '../../api/bgp.ts';
import { type ForwardingRequest, type LoadBalancerClaim, sourceOf } from '../../api/claim.ts';
import { SYSTEM_NAMESPACE } from '../../api/names.ts';
import { type Address, bindingName } from '../../api/values/address.ts';
import { activeBackends, endpointNodes, serviceBackends } from '../../core/forwarding/endpoints.ts';
import type { DirectVip } from '../../core/forwarding/next-hop.ts';
import { routeToService, type ServiceRoute } from '../../core/forwarding/service-forwarding.ts';
import type { Allocation } from '../../core/ipam/allocation.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { Path } from './path.ts';

export const PROXIED = 'HAProxy forwards TCP, and nftables the rest';

/** In IPVS mode it would put the address on every node. */
const ON_CONTROL_PLANE = "kube-proxy must not know of the control plane's address";

/** It never changes, and no client outside knows it, so none can aim its connections at one node. */
const seedOf = ({ namespaces }: Cluster): number =>
  createHash('sha256')
    .update(namespaces.get(SYSTEM_NAMESPACE)?.metadata.uid ?? '')
    .digest()
    .readUInt32BE() >>> 1;

export function directVipOf(address: Address, { bindings, inventory }: Cluster): DirectVip {
  const [spec, pool] = [bindings.get(bindingName(address))?.spec, inventory.pools.listing(address)];
  return { address, pool, offSubnet: spec?.offSubnet, announce: (spec ?? pool?.spec)?.announce };
}

/** An address whose pool is gone keeps its mode, as a change would break its connections. */
function wantedBy({ spec, status }: LoadBalancerClaim, vips: DirectVip[]): ForwardingRequest {
  const asked = spec.forwarding ?? vips.map(({ pool }) => pool?.spec.serviceForwarding).find(Boolean);
  if (asked || vips.every(({ pool }) => pool)) return asked ?? 'KubeProxy';
  const last = status?.forwarding?.mode;
  if (last === 'Direct') return 'Auto';
  return last === 'NAT' ? last : 'KubeProxy';
}

function whyNoKubeProxy(claim: LoadBalancerClaim, { listeners, verdict }: Allocation): string | undefined {
  if (sourceOf(claim) !== 'service') return "kube-proxy knows only the addresses in a Service's status";
  const lacksPorts = verdict.reason === 'PortConflict' && listeners.length !== claim.spec.listeners?.length;
  return lacksPorts ? "kube-proxy would also take the port that belongs to the address's other user" : undefined;
}

export function pathToService(
  key: string,
  claim: LoadBalancerClaim,
  allocation: Allocation & { proxied: boolean },
  cluster: Cluster,
): Path {
  const { grants, listeners, proxied } = allocation;
  const service = cluster.services.get(key);
  const slices = cluster
    .slicesOf(key)
    .filter(({ addressType }) => grants.some(({ address }) => address.family === addressType));
  const vips = grants.map(({ address }) => directVipOf(address, cluster));
  const isOnControlPlane = grants.some(({ address }) => cluster.allocations.staticPortsOn(address));
  const asked = wantedBy(claim, vips);
  const wanted = isOnControlPlane && asked === 'KubeProxy' ? 'Auto' : asked;
  const noKubeProxy = isOnControlPlane ? ON_CONTROL_PLANE : whyNoKubeProxy(claim, allocation);
  const isDefault = wanted === 'KubeProxy' && !noKubeProxy && !proxied;
  const endpoints = service && !isDefault ? serviceBackends(service, slices, listeners) : [];
  const { members: nodes, hasOldAgents } = cluster.registry;
  // A new agent that cannot write its BerthNode looks old too, and must not change a mode that is in use.
  const isByBerth = ['Direct', 'NAT'].includes(claim.status?.forwarding?.mode ?? '');
  const needsKubeProxy = hasOldAgents && !isByBerth ? 'an agent of release 0.1.0 still runs' : undefined;
  const refusal = claim.spec.forwarding === 'Direct' ? 'it has a proxy setting, which needs HAProxy' : undefined;
  const route: ServiceRoute = proxied
    ? { mode: 'Proxy', reason: PROXIED, refusal }
    : routeToService({ wanted, vips, listeners, endpoints, nodes, needsKubeProxy, noKubeProxy, before: claim.status });

  const { mode, reason, backends = activeBackends(endpoints), ...verdicts } = route;
  const localPolicy = mode !== 'Direct' && service?.spec.externalTrafficPolicy === 'Local';
  if (mode === 'KubeProxy') {
    const { ready, terminating } = endpointNodes(slices);
    return {
      ...verdicts,
      backends: [],
      forwarding: { mode, reason },
      endpointNodes: [...ready, ...terminating],
      localPolicy,
    };
  }
  const forwarding = {
    mode,
    reason,
    local: localPolicy || undefined,
    affinity: service?.spec.sessionAffinity === 'ClientIP' || undefined,
    routed: (mode === 'Direct' && vips.some(isRouted)) || undefined,
    seed: mode === 'Direct' ? seedOf(cluster) : undefined,
  };
  return {
    ...verdicts,
    backends,
    forwarding,
    endpointNodes: activeBackends(backends).map(({ node = '' }) => node),
    localPolicy,
  };
}
