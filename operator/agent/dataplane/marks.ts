/**
 * The bits that Berth uses in the marks of packets and connections. They are the lowest seven, as kube-proxy and most
 * CNIs use higher ones. No packet is routed with one unless a VIP is on a second link, or is shared with the control plane.
 */
export const MARK = {
  all: 0x7f,
  /** What a packet loses when it is marked for a second link: all of those, and `CILIUM_IDENTITY`. */
  forRouting: 0x0f7f,
  /** The cluster's agent has a listener for it, so a static agent's guard lets it pass. */
  declared: 0x01,
  /** Only where the node would use its default route does it take the second link. */
  unlessRouted: 0x02,
  /** Between the ingress and translation, the same bit says that this node is to serve a direct Service's packet. */
  taken: 0x02,
  /** The number of a second link. */
  link: 0x7c,
};

export const markOfLink = (number: number): number => number << 2;

/** Cilium sets these bits on a pod's packets. The rest of the mark is then the pod's identity, which can look like any mark of Berth's. */
export const CILIUM_IDENTITY = 0x0f00;

const numbers = (first: number, last: number): number[] =>
  Array.from({ length: last - first + 1 }, (_, index) => first + index);

/** The numbers of the second links of each of a node's two agents. */
export const LINK_NUMBERS = { cluster: numbers(1, 28), static: numbers(29, 31) };

/** Talos's KubeSpan marks its own packets as link 8 would, and takes the marks of links 16 to 23 for those of its peers. */
export const clashesWithKubeSpan = (number: number): boolean => number === 8 || (number >= 16 && number <= 23);
