/** Describes a claim's client restrictions, other than its own source ranges: pool ranges, deny lists and limits. */
import type { LoadBalancerClaim } from '../../api/claim.ts';
import { denyingPoolOf } from '../../api/deny-page.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import type { Snapshot } from '../snapshot.ts';

export function clientDetails(claim: LoadBalancerClaim, snapshot: Snapshot): string[] {
  const { deniedRanges, connectionLimit, connectionRate, forwarding } = claim.status ?? {};
  const ofPools = snapshot.bindingsOf(claim).flatMap(({ spec }) => {
    const name = denyingPoolOf(spec);
    const { deniedRanges: own = [], deniedRangesFrom = [] } = snapshot.inventory.pools.named(name)?.spec ?? {};
    const denied = someOf([...deniedRangesFrom.map((each) => `ConfigMap ${each}`), ...own]);
    return [
      spec.sourceRanges ? `pool ${name} admits at most ${someOf(spec.sourceRanges) || 'nobody'}` : '',
      denied && `pool ${name} denies ${denied}`,
    ];
  });
  const limits = [
    connectionLimit && `${connectionLimit} open connections`,
    connectionRate && `${connectionRate} new connections a second`,
  ]
    .filter(Boolean)
    .join(' and ');
  const isSpread = forwarding?.seed !== undefined && !forwarding.byClient && !forwarding.affinity;
  return tidy([
    ...ofPools,
    deniedRanges ? `it denies ${someOf(deniedRanges)}` : '',
    limits && `each client may have ${limits}${isSpread ? ', on each node with a pod' : ''}`,
  ]);
}
