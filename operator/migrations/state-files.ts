/** Format 1 keeps an agent's view as whole objects in `view.json`. Format 2 has one value per key, in a journal. */
import type { BerthNodeStatus } from '../api/berth-node.ts';
import type { VipBinding } from '../api/binding.ts';
import type { ClaimStatus, LoadBalancerClaim } from '../api/claim.ts';
import { nodeOfLease } from '../api/agent-report.ts';
import { findCondition } from '../api/conditions.ts';
import { keyOf, type Lease } from '../api/kubernetes.ts';
import { addressOfBinding } from '../api/values/address.ts';

export interface FirstView {
  bindings?: VipBinding[];
  claims?: LoadBalancerClaim[];
  leases?: Lease[];
}

function vipOf({ metadata, spec, status }: VipBinding): object {
  const { prefixLength, offSubnet, nodes, epoch, failoverAfterMs: failoverMs } = spec;
  const isForeign = findCondition(status?.conditions, 'Ready')?.reason === 'ForeignMAC';
  const isHeld = status?.epoch !== undefined && !isForeign && nodes.length > 0;
  const link = { prefixLength, interface: spec.interface, offSubnet };
  return { id: metadata.uid, ...link, nodes, epoch, reportedEpoch: status?.epoch, failoverMs, isHeld };
}

/** Format 1 has a node's report in an annotation of its Lease. An unreadable report counts as a node with no links. */
function peerOf({ metadata }: Lease): object {
  try {
    const { links, proxy } = JSON.parse(metadata.annotations?.['berth.dev/report'] ?? '') as BerthNodeStatus;
    return { links: [...links], proxy: !!proxy };
  } catch {
    return { links: [], proxy: false };
  }
}

/** Converts a format 1 view into the journal's values by key. Undefined if the view is damaged. */
export function journalOfView({ bindings, claims, leases }: FirstView, node: string): Map<string, unknown> | undefined {
  if (!Array.isArray(bindings) || !Array.isArray(claims) || !Array.isArray(leases)) return undefined;
  const values = new Map<string, unknown>();
  for (const binding of bindings) {
    const address = addressOfBinding(binding.metadata.name);
    if (address) values.set(`vip ${address.text}`, vipOf(binding));
  }
  for (const { metadata, status } of claims) if (status?.addresses) values.set(`claim ${keyOf(metadata)}`, status);
  for (const lease of leases) if (nodeOfLease(lease) !== node) values.set(`peer ${nodeOfLease(lease)}`, peerOf(lease));
  return values;
}

/**
 * Format 2 lists the addresses of the pods with egress in their claims. This derives the node's `egress` value from
 * them.
 */
export function withEgressOfClaims(values: Map<string, unknown>, node: string): Map<string, unknown> {
  const selected = [...values].flatMap(([key, value]) => {
    const { addresses: grants = [], egress } = key.startsWith('claim ') ? (value as ClaimStatus) : {};
    const addresses = egress?.nodes?.find(({ name }) => name === node)?.pods;
    if (!addresses) return [];
    for (const vip of grants.map(({ address }) => `vip ${address}`).filter((each) => values.has(each)))
      values.set(vip, { ...(values.get(vip) as object), inside: egress.inside });
    return { addresses, to: egress.to, from: grants.map(({ address }) => ({ address })) };
  });
  return selected.length > 0 ? values.set('egress node', { selected, others: [] }) : values;
}

/** Format 1 keeps the obeyed epochs as one object in `epochs.json`. */
export const journalOfEpochs = (epochs: Record<string, number>): Map<string, number> => new Map(Object.entries(epochs));
