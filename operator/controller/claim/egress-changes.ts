import type { LoadBalancerClaim } from '../../api/claim.ts';
import { matches } from '../../core/placement/selector.ts';
import { same } from '../../lib/same.ts';
import type { Cluster } from '../cache/cluster.ts';
import { selectorOf } from './egress.ts';

/** Calls back with the claims whose egress may depend on what has just changed. */
export function onEgressChange(cluster: Cluster, listener: (claims: LoadBalancerClaim[]) => void): void {
  const { namespacePods, claims, registry, egressClaimsIn } = cluster;
  namespacePods.onChange((namespace, pods) => {
    const selects = (claim: LoadBalancerClaim): boolean =>
      !pods || pods.some(({ metadata }) => matches({ matchLabels: selectorOf(claim, cluster) }, metadata.labels));
    listener(egressClaimsIn(namespace).filter(selects));
  });
  claims.onChange((_, now, before) => {
    if (!same(now?.status?.egress?.nodes, before?.status?.egress?.nodes))
      listener(egressClaimsIn((now ?? before)!.metadata.namespace!));
  });
  registry.onReport((_, now, before) => {
    if (!same(now.exhausted, before?.exhausted)) listener(claims.values().filter(({ status }) => status?.egress));
  });
}
