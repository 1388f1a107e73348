/** Divides the source ports of an address among the nodes whose pods leave from it. */
import type { PortSlice } from '../../api/binding.ts';

/** Each can be in use once for every destination. */
export const SLICE_PORTS = 1024;
/** They lie above the well-known ports and below HAProxy's. The highest, which look like any client's, go first. */
const FIRST_PORTS = Array.from({ length: 58 }, (_, index) => (58 - index) * SLICE_PORTS);

export const lastPortOf = (firstPort: number): number => firstPort + SLICE_PORTS - 1;

export interface SliceNeeds {
  /** The nodes that have such pods. */
  nodes: string[];
  /** The address that a node's replies are handed to. Nothing if the node has left the cluster. */
  viaOf: (node: string) => string | undefined;
  /** The listeners' ports. */
  taken: number[];
}

/** A node keeps its ports, as its connections depend on them, even while it has no pod. Those go last. */
export function assignSlices(before: PortSlice[], { nodes, viaOf, taken }: SliceNeeds): PortSlice[] {
  const blocked = new Set(taken.map((port) => port - (port % SLICE_PORTS)));
  const kept = before.filter(({ node, firstPort }) => viaOf(node) && !blocked.has(firstPort));
  const owners = new Map(kept.map(({ node, firstPort }) => [firstPort, node]));
  const available = [
    ...FIRST_PORTS.filter((port) => !blocked.has(port) && !owners.has(port)),
    ...kept.flatMap(({ node, firstPort }) => (nodes.includes(node) ? [] : firstPort)),
  ];
  const lacking = nodes.filter((node) => viaOf(node) && !kept.some((slice) => slice.node === node));
  lacking.slice(0, available.length).forEach((node, index) => owners.set(available[index]!, node));
  return [...owners].map(([firstPort, node]) => ({ node, via: viaOf(node)!, firstPort }));
}
