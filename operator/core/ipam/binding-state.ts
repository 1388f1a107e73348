import type { VipBinding } from '../../api/binding.ts';
import { findCondition } from '../../api/conditions.ts';
import { keyOf } from '../../api/kubernetes.ts';

/** What a VipBinding says of its address. An address that pods share has no `owner`. */
export interface BindingState {
  pool: string;
  owner?: { key: string; uid: string };
  /** A node holds the address, or has held it. */
  held?: boolean;
  /** The MAC of the foreign machine that has so far kept every node from taking the address. */
  occupant?: string;
  /** For a released address, the nodes that have not acknowledged the release yet. */
  awaits?: string[];
  staticPorts?: number[];
}

export function bindingStateOf({
  spec: { pool, owner, released, formerNodes, staticPorts },
  status,
}: VipBinding): BindingState {
  // Only a holder reports an epoch, which stays in the status after the holder goes.
  const held = !!status?.node || status?.epoch !== undefined;
  const ready = findCondition(status?.conditions, 'Ready');
  return {
    pool,
    owner: owner && { key: keyOf(owner), uid: owner.uid },
    held,
    occupant: !held && ready?.reason === 'ForeignMAC' ? (status?.occupant ?? 'another machine') : undefined,
    awaits: released && formerNodes?.length ? formerNodes : undefined,
    staticPorts,
  };
}
