/** Works out where a claim's packets go, and who forwards them. */
import { bindingName } from '../../api/values/address.ts';
import { type Backend, type NodeBackend, sourceOf } from '../../api/claim.ts';
import { gatewayClaimName, SYSTEM_NAMESPACE } from '../../api/names.ts';
import { healthVerdict, nodeBackends } from '../../core/forwarding/node-backends.ts';
import { routeToPod, whyNoHandover } from '../../core/forwarding/pod-forwarding.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import { setNameOf } from '../../core/podports/pod-sets.ts';
import { same } from '../../lib/same.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { Context } from '../context.ts';
import { pathToGateway } from './gateway-path.ts';
import { directVipOf, type ForwardingPath, type PathFacts, pathToService, PROXIED } from './service-path.ts';

/**
 * Checks that a claim may use its backend. Node backends can be any address, so only the administrators' namespaces may
 * have them. Only a Gateway's generated claim may use its routes.
 */
export function backendErrors({ key, namespace, spec }: ClaimState, { settings, cluster }: Context): string[] {
  const { gateway } = spec.backend ?? {};
  if (gateway) {
    const claim = key === `${namespace}/${gatewayClaimName(gateway)}` ? cluster.claims.get(key) : undefined;
    return claim && sourceOf(claim) === 'gateway'
      ? []
      : ['backend.gateway is only for the claim that Berth generates; use backend.service'];
  }
  const trusted = [settings.namespace, SYSTEM_NAMESPACE];
  if (!spec.backend?.nodes || trusted.includes(namespace)) return [];
  return [`backend.nodes is honoured only in ${trusted.join(' and ')}; move the claim there`];
}

function pathToNodes({ key, grants }: ClaimState, wanted: NodeBackend, cluster: Cluster): ForwardingPath {
  const found = nodeBackends(
    wanted,
    grants.map(({ address }) => address.family),
    cluster.nodes.values(),
  );
  const reports = grants.flatMap(({ address }) => cluster.bindings.get(bindingName(address))?.status?.backends ?? []);
  const backends = found.backends.map((backend) => {
    const report = reports.find(({ claim, address }) => claim === key && address === backend.address);
    return { ...backend, healthy: report?.healthy, failure: report?.failure };
  });
  return {
    backends,
    forwarding: { mode: 'Proxy', reason: PROXIED },
    endpointNodes: backends.map(({ node = '' }) => node),
    localPolicy: false,
    health: healthVerdict({ ...found, backends }),
  };
}

const endsOf = (backends: Backend[]): unknown[] => backends.map(({ address, node }) => [address, node]);

function pathToPod(key: string, { grants }: ClaimState, { before }: PathFacts, cluster: Cluster): ForwardingPath {
  const pod = cluster.pod(key);
  const { registry } = cluster;
  const specs = grants.map(({ address }) => cluster.bindings.get(bindingName(address))?.spec);
  const vips = grants.map(({ address }, index) => {
    const vip = directVipOf(address, cluster);
    return { ...vip, noHandover: whyNoHandover(vip, specs[index]?.nodes ?? [], registry.members) };
  });
  const { backends = [], forwarding } = before;
  const planned = routeToPod(pod, vips, registry.member(pod?.spec.nodeName), forwarding);
  // While a node involved has no report, keep the earlier forwarding, unless the pod's address or node has changed.
  const involved = [pod?.spec.nodeName, ...specs.flatMap((spec) => spec?.nodes ?? [])];
  const unknown = involved.some((node) => registry.member(node)?.unreported);
  const route = unknown && same(endsOf(planned.backends), endsOf(backends)) ? { backends, forwarding } : planned;
  const endpointNodes = route.backends.map(({ node = '' }) => node);
  return {
    ...route,
    podUid: pod?.metadata.uid,
    set: pod ? setNameOf(pod) : before.set,
    endpointNodes,
    localPolicy: false,
  };
}

export function forwardingPathOf(claim: ClaimState, facts: PathFacts, context: Context): ForwardingPath {
  const { cluster } = context;
  const { pod, service, nodes, gateway } = claim.spec.backend ?? {};
  const key = `${claim.namespace}/${pod ?? service ?? gateway}`;
  if (pod) return pathToPod(key, claim, facts, cluster);
  if (claim.grants.length === 0 || !claim.spec.backend || backendErrors(claim, context).length > 0)
    return { backends: [], endpointNodes: [], localPolicy: false };
  if (gateway) return pathToGateway(key, claim, facts, context);
  return nodes ? pathToNodes(claim, nodes, cluster) : pathToService(key, claim, facts, context);
}
