/**
 * Checks a VipBinding against the agents that are alive, since a status outlasts the agent that wrote it. Both `berth
 * status` and `berth explain` use these checks.
 */
import { usesL2 } from '../api/bgp.ts';
import type { VipBinding } from '../api/binding.ts';
import type { Finding } from '../api/reasons.ts';
import type { Address } from '../api/values/address.ts';
import { someOf } from '../api/values/text.ts';
import { describeFlaw } from '../core/placement/eligibility.ts';
import { FAILURES } from '../core/placement/placement.ts';
import type { Snapshot } from './snapshot.ts';

export function whyHolderLost({ status }: VipBinding, { members, knowsAgents }: Snapshot): Finding | undefined {
  if (!status?.node || !knowsAgents || members.some(({ name, agent }) => name === status.node && agent === 'live'))
    return;
  return { reason: 'HolderLost', message: `the agent on ${status.node} is gone, so its report is outdated` };
}

/**
 * Why no node would take over the address. `isFault` is true if a possible standby has failed, and false if the
 * configuration allows none.
 */
export function whyNoStandby(
  address: Address,
  binding: VipBinding,
  snapshot: Snapshot,
): (Finding & { isFault: boolean }) | undefined {
  const { spec, status } = binding;
  if (!snapshot.knowsAgents || !usesL2(spec) || spec.staticPorts || !status?.node) return undefined;
  const others = [...snapshot.flawsOf(address, binding)].filter(([node]) => node !== status.node);
  if (others.some(([node, flaw]) => !flaw && spec.nodes.includes(node))) return undefined;
  const causes = others.flatMap(([node, flaw]) => (flaw ? describeFlaw(node, flaw, snapshot.members, address) : []));
  const hasFailed = ([node, flaw]: (typeof others)[number]): boolean =>
    flaw !== 'interface' && FAILURES.includes(flaw) && !!snapshot.members.find(({ name }) => name === node)?.report;
  return {
    reason: 'NoStandby',
    message: `no node would take ${address.text} from ${status.node}: ${someOf(causes, 3) || 'none is assigned'}`,
    isFault: others.some(hasFailed),
  };
}
