/** Divides the source ports of an egress address among the nodes whose pods send from it. */
import type { PortSlice } from '../../api/binding.ts';

/** The source ports that each node gets. Each port can be in use once for every destination. */
export const SLICE_PORTS = 1024;
/** Slices lie above the well-known ports and below HAProxy's. The highest look ephemeral, so they go first. */
const FIRST_PORTS = Array.from({ length: 58 }, (_, index) => (58 - index) * SLICE_PORTS);

export const lastPortOf = (firstPort: number): number => firstPort + SLICE_PORTS - 1;

export interface SliceNeeds {
  /** The nodes with pods that send from the address. */
  nodes: string[];
  /** The address that a node's replies are handed to. Undefined if the node has left the cluster. */
  viaOf: (node: string) => string | undefined;
  /** The listeners' ports. */
  taken: number[];
}

/** A node keeps its slice even with no pod, as its connections depend on it. Such slices are reassigned last. */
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
