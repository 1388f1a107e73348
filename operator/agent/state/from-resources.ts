/** Turns Berth's resources into the values of the desired state. */
import type { AgentReport } from '../../api/agent-report.ts';
import type { VipBinding } from '../../api/binding.ts';
import type { ClaimStatus } from '../../api/claim.ts';
import { findCondition } from '../../api/conditions.ts';
import { addressOfBinding } from '../../api/values/address.ts';
import type { Peer, Vip } from './desired-state.ts';

export function vipOf({ metadata, spec, status }: VipBinding): Vip | undefined {
  const address = addressOfBinding(metadata.name);
  const isForeign = findCondition(status?.conditions, 'Ready')?.reason === 'ForeignMAC';
  return (
    address && {
      address,
      id: metadata.uid,
      createdAt: Date.parse(metadata.creationTimestamp) || undefined,
      prefixLength: spec.prefixLength,
      interface: spec.interface,
      offSubnet: spec.offSubnet,
      nodes: spec.nodes,
      epoch: spec.epoch,
      reportedEpoch: status?.epoch,
      failoverMs: spec.failoverAfterMs,
      isHeld: status?.epoch !== undefined && !isForeign && spec.nodes.length > 0,
      released: spec.released,
    }
  );
}

/** Only what becomes a rule. A claim with no address has none. */
export function rulesOf(status: ClaimStatus = {}): ClaimStatus | undefined {
  const { addresses, listeners, sourceRanges, backends, portSets, forwarding, policy, previousPolicy } = status;
  return (
    addresses && {
      addresses: addresses.map(({ address, scheme }) => ({ address, scheme, pool: '' })),
      listeners,
      sourceRanges,
      backends,
      portSets,
      policy,
      previousPolicy,
      forwarding: forwarding && { ...forwarding, reason: undefined },
    }
  );
}

export const peerOf = ({ links, proxy }: AgentReport): Peer => ({ links, proxy });
