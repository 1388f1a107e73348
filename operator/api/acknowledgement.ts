/** How far a node has got. It travels in the agent's Lease, which no other agent watches. */
import type { Labels, Lease } from './kubernetes.ts';

/** The resourceVersions up to which the node has applied all objects of a kind. */
export interface Acknowledgement {
  /** The VipBindings, for who holds each address. The node has also saved that. */
  addresses: bigint;
  /** The VipBindings, for their entries. It is behind while HAProxy or the kernel is. */
  bindings: bigint;
  pages: bigint;
  /** The node's own pods, for their egress. */
  pods: bigint;
  /** The version of the node's own BerthNode that has all that it found in applying those. */
  report: bigint;
}

export const NOTHING_APPLIED: Acknowledgement = { addresses: 0n, bindings: 0n, pages: 0n, pods: 0n, report: 0n };
const ACKNOWLEDGED = ['addresses', 'bindings', 'pages', 'pods', 'report'] as const;

const annotationOf = (field: keyof Acknowledgement): string => `berth.dev/applied-${field}`;

export const encodeAcknowledgement = (applied: Acknowledgement): Labels =>
  Object.fromEntries(ACKNOWLEDGED.map((field) => [annotationOf(field), String(applied[field])]));

export function acknowledgementOf({ metadata }: Lease): Acknowledgement {
  const read = (field: keyof Acknowledgement): bigint =>
    BigInt(/^\d{1,20}$/.exec(metadata.annotations?.[annotationOf(field)] ?? '')?.[0] ?? 0);
  return {
    addresses: read('addresses'),
    bindings: read('bindings'),
    pages: read('pages'),
    pods: read('pods'),
    report: read('report'),
  };
}
