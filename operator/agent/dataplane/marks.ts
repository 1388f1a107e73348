/**
 * The bits that Berth uses in the marks of packets and connections. They are the lowest seven, as kube-proxy and the
 * CNIs use higher ones. No packet is routed with one unless a VIP is on a second link, or is shared with the control plane.
 */
export const MARK = {
  all: 0x7f,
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

/** The numbers that each of a node's two agents may give its second links. */
export const LINK_NUMBERS = { cluster: { first: 1, last: 28 }, static: { first: 29, last: 31 } };
