/** Turns Berth's resources into the values of the desired state. */
import type { AgentReport } from '../../api/agent-report.ts';
import { usesL2 } from '../../api/bgp.ts';
import type { VipBinding } from '../../api/binding.ts';
import { findCondition } from '../../api/conditions.ts';
import { denyingPoolOf } from '../../api/deny-page.ts';
import type { Node, Pod } from '../../api/kubernetes.ts';
import { type Address, addressOfBinding, formatRange, subnetOf } from '../../api/values/address.ts';
import { liveAddresses } from '../../core/forwarding/pod-forwarding.ts';
import { conditionsOf, internalAddressesOf } from '../../core/placement/node-conditions.ts';
import type { OwnNode, PeerNode, Vip } from './desired-state.ts';

export function vipOf({ metadata, spec, status }: VipBinding): Vip | undefined {
  const address = addressOfBinding(metadata.name);
  const isForeign = findCondition(status?.conditions, 'Ready')?.reason === 'ForeignMAC';
  return (
    address && {
      address,
      id: metadata.uid,
      createdAt: Date.parse(metadata.creationTimestamp) || undefined,
      prefixLength: spec.prefixLength,
      pool: denyingPoolOf(spec),
      interface: spec.interface,
      gateway: spec.gateway,
      offSubnet: spec.offSubnet,
      ping: spec.ping,
      announce: spec.announce,
      routing: spec.routing,
      isStatic: spec.staticPorts && true,
      egress: spec.egress,
      inside: spec.inside,
      nodes: spec.nodes,
      epoch: spec.epoch,
      reportedEpoch: status?.epoch,
      failoverMs: spec.failoverAfterMs,
      announcementsPerSecond: spec.announcementsPerSecond,
      isHeld: (!usesL2(spec) || (status?.epoch !== undefined && !isForeign)) && spec.nodes.length > 0,
      released: spec.released,
    }
  );
}

export function peerOf({ links, proxy, addresses, secondLinks, kernel }: AgentReport): PeerNode {
  const learned = secondLinks?.filter((link) => link.learned);
  return { links, proxy, addresses, secondLinks: learned?.[0] && learned, filteredLinks: kernel?.filteredLinks };
}

/** The node's `podCIDRs`. If it has none, the /24 and /64 subnets that its pods are in. */
function podRangesOf({ spec }: Node, pods: () => Pod[]): string[] {
  const subnetText = (address: Address): string =>
    formatRange(subnetOf({ address, prefixLength: address.family === 'IPv4' ? 24 : 64 }));
  return spec?.podCIDRs ?? [...new Set(pods().flatMap(liveAddresses).map(subnetText))].sort();
}

export function ownNodeOf(node: Node, pods: () => Pod[]): OwnNode {
  const { outOfService, networkUnavailable, shuttingDown } = conditionsOf(node);
  return {
    labels: node.metadata.labels ?? {},
    addresses: internalAddressesOf(node).map(({ text }) => text),
    podRanges: podRangesOf(node, pods),
    isUnfit: outOfService || networkUnavailable || shuttingDown || undefined,
  };
}
