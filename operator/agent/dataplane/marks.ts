/**
 * The bits that Berth uses in packet and conntrack marks: the lowest seven, as kube-proxy and most CNIs use higher
 * ones. They affect routing only if a VIP is on a second link, or is shared with the control plane.
 */
export const MARK = {
  all: 0x7f,
  /** The bits that are cleared when a packet is marked for a second link: `all` and `CILIUM_IDENTITY`. */
  forRouting: 0x0f7f,
  /** The cluster's agent has a listener for the packet, so a static agent's guard lets it pass. */
  declared: 0x01,
  /** The packet takes the second link only if it would otherwise take the default route. */
  unlessRouted: 0x02,
  /** This node is to serve a direct Service's packet. Reuses `unlessRouted`'s bit, between ingress and DNAT only. */
  taken: 0x02,
  /** The number of a second link. */
  link: 0x7c,
};

export const markOfLink = (number: number): number => number << 2;

/**
 * Cilium sets these bits on a pod's packets. The rest of the mark is then the pod's identity, which can look like any
 * of Berth's marks.
 */
export const CILIUM_IDENTITY = 0x0f00;

const numbers = (first: number, last: number): number[] =>
  Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** The second-link numbers that the cluster's agent and the static agent may each use. */
export const LINK_NUMBERS = { cluster: numbers(1, 28), static: numbers(29, 31) };

/** Talos's KubeSpan marks its own packets as link 8 would, and mistakes the marks of links 16 to 23 for its peers'. */
export const clashesWithKubeSpan = (number: number): boolean => number === 8 || (number >= 16 && number <= 23);
