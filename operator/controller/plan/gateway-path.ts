/** Plans the forwarding of a Gateway's claim. It works like a Service's, but with one slot table for each route. */
import { isRouted } from '../../api/bgp.ts';
import type { Backend } from '../../api/claim.ts';
import { activeAmong, activeBackends, tableIdsOf } from '../../core/forwarding/endpoints.ts';
import { directBackends, routeToService } from '../../core/forwarding/service-forwarding.ts';
import { FEWEST_WEIGHTED_SLOTS, type TableNode } from '../../core/forwarding/slot-table.ts';
import { routesOf } from '../../core/gateway/attachment.ts';
import { routeBackends } from '../../core/gateway/weights.ts';
import type { ClaimState } from '../../core/ipam/claim-state.ts';
import { Counts } from '../../lib/counts.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { SetMap } from '../../lib/set-map.ts';
import type { Context } from '../context.ts';
import { directVipOf, type ForwardingPath, type PathFacts, seedOf, requestedForwardingOf } from './service-path.ts';
import { hashesByClient, slotTableOf } from './slot-tables.ts';

/**
 * The nodes of a route's slot table. Both IP families share the table, so a node gets the larger of its two weights, as
 * a Service may lack one family.
 */
function nodesOfRoute(endpoints: Backend[], backendsByFamily: Backend[][]): TableNode[] {
  const pods = new SetMap<string, string>();
  for (const each of endpoints) if (each.node) pods.add(each.node, tableIdsOf(each)[0]);
  const weights = backendsByFamily.map((backends) => {
    const sums = new Counts<string>();
    for (const { node = '', weight = 0 } of activeAmong(backends)) sums.add(node, weight);
    return sums;
  });
  return pods
    .keys()
    .map((name) => ({ name, weight: Math.max(...weights.map((sums) => sums.get(name) ?? 0)), pods: pods.get(name) }));
}

export function pathToGateway(
  key: string,
  claim: ClaimState,
  { before, isLimited }: PathFacts,
  context: Context,
): ForwardingPath {
  const { cluster } = context;
  const [{ gatewayApi, registry }, { grants, listeners }] = [cluster, claim];
  const gateway = gatewayApi.own(key)!;
  const vips = grants.map(({ address }) => directVipOf(address, cluster));
  const spreads = routesOf(gateway, listeners, gatewayApi.objects).map((route) => {
    const byFamily = vips.map(
      ({ address }) =>
        routeBackends(route, (service) =>
          cluster.slicesOf(service).filter(({ addressType }) => addressType === address.family),
        ).backends,
    );
    return { route, byFamily, endpoints: byFamily.flat(), table: before.gateway?.tables?.[route.name] };
  });
  const [asked, endpoints, nodeOf] = [
    requestedForwardingOf(claim, vips),
    spreads.flatMap((each) => each.endpoints),
    registry.member.bind(registry),
  ];
  const {
    mode,
    reason,
    backends = activeBackends(endpoints),
    lapsed = {},
    isClosed,
    ...verdicts
  } = routeToService({
    wanted: asked === 'KubeProxy' ? 'Auto' : asked,
    noKubeProxy: "kube-proxy does not know a Gateway's address",
    before: { forwarding: before.forwarding, service: before.routes && before.gateway },
    vips,
    listeners,
    endpoints,
    nodes: registry.members,
    nodeOf,
  });

  const [isDirect, served] = [mode === 'Direct', isClosed ? [] : spreads];
  const byClient = (isDirect && hashesByClient(isLimited, served, before.forwarding)) || undefined;
  const planned = (isDirect ? served : []).map(({ route, byFamily, endpoints: own, table: stored }) => {
    const reported = (name: string): ReturnType<typeof nodeOf> => [nodeOf(name)].find((node) => node?.links.length);
    const nodes = nodesOfRoute(
      own,
      byFamily.map((some) => directBackends(some, vips, reported, lapsed).backends),
    );
    // A route's connections end when their pod is no longer an endpoint.
    const request = {
      nodes,
      hasEnded: () => true,
      fewestSlots: FEWEST_WEIGHTED_SLOTS,
      hash: { byClient },
      stored,
      before: before.forwarding,
    };
    return { name: route.name, ...slotTableOf(request, context) };
  });
  const tables = planned.flatMap(({ name, table }) => (table ? [[name, table] as const] : []));
  return {
    ...verdicts,
    backends,
    forwarding: {
      mode,
      reason,
      byClient,
      routed: (isDirect && vips.some(isRouted)) || undefined,
      seed: isDirect ? seedOf(cluster) : undefined,
    },
    routes: orAbsent(served.map(({ route }) => route)),
    gateway: { uid: gateway.metadata.uid, ...lapsed, tables: tables[0] && Object.fromEntries(tables) },
    againInMs: planned.map(({ againInMs }) => againInMs).sort((a, b) => a! - b!)[0],
    endpointNodes: activeBackends(backends).map(({ node = '' }) => node),
    localPolicy: false,
  };
}
