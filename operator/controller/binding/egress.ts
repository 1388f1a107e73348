import type { BindingSpec } from '../../api/binding.ts';
import type { Address } from '../../api/values/address.ts';
import { tidy } from '../../api/values/text.ts';
import { assignSlices } from '../../core/egress/port-slices.ts';
import { insideOf } from '../../core/egress/selection.ts';
import { nextHop } from '../../core/forwarding/next-hop.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import { type Context, podRangesOf } from '../context.ts';
import { orAbsent } from '../../lib/or-absent.ts';

/**
 * Assigns each node a slice of an address's egress source ports. Claims can share the address, so this is done for the
 * VipBinding, whose one writer sees them all.
 */
export function slicesOf(
  address: Address,
  plans: ClaimPlan[],
  { spec, last }: { spec: BindingSpec; last?: BindingSpec },
  context: Context,
): Pick<BindingSpec, 'egress' | 'inside' | 'withoutPorts'> {
  const { cluster } = context;
  const users = plans.flatMap(({ rules }) => rules.egress ?? []);
  if (users.length === 0) return {};
  const before = last?.egress ?? [];
  const vip = { ...spec, address, pool: cluster.inventory.pools.listing(address) };
  const viaOf = (name: string): string | undefined => {
    const node = cluster.registry.member(name);
    const hop = node && nextHop(vip, node, true);
    return typeof hop === 'string' ? before.find((slice) => slice.node === name)?.via : hop?.text;
  };
  const nodes = tidy(users.flatMap((egress) => egress.nodes));
  const listeners = plans.flatMap(({ state }) => state.listeners);
  const taken = [...listeners.flatMap(({ port, count = 1 }) => [port, port + count - 1]), ...(spec.staticPorts ?? [])];
  const egress = assignSlices(before, { nodes, viaOf, taken });
  const withoutPorts = nodes.filter((name) => viaOf(name) && !egress.some(({ node }) => node === name));
  const inside = insideOf(cluster.registry.members, podRangesOf(context));
  return { egress: orAbsent(egress), inside, withoutPorts: orAbsent(withoutPorts) };
}
