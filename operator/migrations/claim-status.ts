/** Formats 1 and 2 keep a claim's addresses and ports in its status. Format 3 has them in the VipBinding's entries. */
import type { LoadBalancerClaim } from '../api/claim.ts';
import { findCondition } from '../api/conditions.ts';
import type { Pod, Service } from '../api/kubernetes.ts';
import { referenceTo } from '../core/forwarding/endpoints.ts';
import { reportedStateOf } from '../core/ipam/claim-state.ts';
import type { RecordedClaim } from '../core/records/entries.ts';

interface Lookups {
  service: (key: string) => Service | undefined;
  pod: (key: string) => Pod | undefined;
}

export function recordFromStatus(claim: LoadBalancerClaim, lookups: Lookups): RecordedClaim {
  const state = reportedStateOf(claim);
  const service = lookups.service(`${state.namespace}/${state.spec.backend?.service}`);
  const { sourceRanges, backends, forwarding, egress, policy, previousPolicy, conditions } = claim.status ?? {};
  const policyAccepted = findCondition(conditions, 'PolicyAccepted');
  const isRefusedFromStart = !backends && findCondition(conditions, 'Ready')?.reason === 'DirectUnavailable';
  const isByBerth = forwarding && forwarding.mode !== 'KubeProxy' && !isRefusedFromStart;
  return {
    state,
    origin: state.ownsService ? claim.metadata.ownerReferences?.[0]?.uid : undefined,
    rules: {
      sourceRanges,
      forwarding,
      egress: egress && {
        to: egress.to,
        routed: egress.routed,
        service: state.spec.backend?.service,
        since: state.createdAt,
        families: state.grants.map(({ address }) => address.family),
        nodes: egress.nodes.map(({ name }) => name),
      },
      policy,
      previousPolicy,
      backends: state.spec.backend?.service ? undefined : backends,
      service: service && isByBerth ? referenceTo(service, state.listeners) : undefined,
      podUid: lookups.pod(`${state.namespace}/${state.spec.backend?.pod}`)?.metadata.uid,
      policyRefusal: policyAccepted?.reason === 'RefusedByHAProxy' ? policyAccepted.message.split(';')[0] : undefined,
    },
  };
}
