/** Format 2 has a node's acknowledgements in its BerthNode. They count until the node's Lease has later ones. */
import type { Acknowledgement } from '../api/acknowledgement.ts';
import type { BerthNode } from '../api/berth-node.ts';

const later = (known: bigint, text = '0'): bigint => (BigInt(text) > known ? BigInt(text) : known);

export const isOfFormat2 = (berthNode: BerthNode | undefined): boolean =>
  berthNode?.status?.appliedBindings !== undefined;

/**
 * Merges a format 2 BerthNode's acknowledgements into the Lease's. Its `applied` is a resourceVersion of the claims.
 * Their status is written after their entries, so it covers those too.
 */
export function withReportedVersions(inLease: Acknowledgement, berthNode: BerthNode | undefined): Acknowledgement {
  const { applied, appliedBindings } = berthNode?.status ?? {};
  if (appliedBindings === undefined) return inLease;
  const [bindings, pages, pods] = [
    later(inLease.bindings, applied),
    later(inLease.pages, applied),
    later(inLease.pods, applied),
  ];
  return { ...inLease, addresses: later(inLease.addresses, appliedBindings), bindings, pages, pods };
}
