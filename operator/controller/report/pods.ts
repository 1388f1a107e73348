import { type ReadyPod, readyPodsOf } from '../../core/forwarding/faulty-pods.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { ClaimPlan } from '../cache/ledger.ts';

/** A claim's ready pods, in the families that it has an address of. */
export function readyPodsIn({ state, rules }: ClaimPlan, cluster: Cluster): ReadyPod[] {
  const families: string[] = state.grants.map(({ address }) => address.family);
  return readyPodsOf(state, rules, (service) =>
    cluster.slicesOf(service).filter(({ addressType }) => families.length === 0 || families.includes(addressType)),
  );
}
