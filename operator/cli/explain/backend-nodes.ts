import type { LoadBalancerClaim } from '../../api/claim.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import type { Snapshot } from '../snapshot.ts';

/** Describes each backend node of a Direct or NAT claim: its pods' states, and the agents that consider it dead. */
export function backendNodesOf(
  { spec, status }: LoadBalancerClaim,
  snapshot: Snapshot,
): { details?: string[]; isDegraded: boolean } {
  const { backends = [], forwarding } = status ?? {};
  if (!(spec.backend?.service ?? spec.backend?.gateway) || !['Direct', 'NAT'].includes(forwarding?.mode ?? ''))
    return { isDegraded: false };
  // A pod has one backend in each family.
  const pods = [...new Map(backends.map((backend) => [backend.id, backend])).values()];
  const nodes = tidy(backends.flatMap(({ node }) => node ?? []))
    .sort()
    .map((node) => {
      const states = pods.flatMap((backend) => (backend.node === node ? (backend.state ?? 'Ready') : []));
      const counts = tidy(states).map((state) => `${states.filter((each) => each === state).length} ${state}`);
      const evictedBy = snapshot.evictedBy(node);
      const verdict = evictedBy.length > 0 ? `; thought dead by ${someOf(evictedBy)}` : '';
      return { line: `${node}: ${counts.join(', ')}${verdict}`, isEvicted: evictedBy.length > 0 };
    });
  return { details: nodes.map(({ line }) => line), isDegraded: nodes.some(({ isEvicted }) => isEvicted) };
}
