/** An agent acknowledges what it has applied in annotations on its Lease, which no other agent watches. */
import type { Labels, Lease } from './kubernetes.ts';

/** The resourceVersions up to which the node has applied all objects of a kind. */
export interface Acknowledgement {
  /** The VipBindings' choice of holders, which the node has also saved to disk. */
  addresses: bigint;
  /** The VipBindings' entries. Lags behind `addresses` until the kernel and HAProxy have applied them. */
  bindings: bigint;
  pages: bigint;
  /** The node's own pods, whose egress rules are installed up to this version. */
  pods: bigint;
  /** The resourceVersion of the node's BerthNode that reports all that the agent found while applying the above. */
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
