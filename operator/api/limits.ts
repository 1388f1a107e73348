/** The size limits on what Berth accepts. They keep each object well below etcd's limit. */
export const LIMITS = {
  poolEntries: 4096,
  pools: 64,
  addresses: 2,
  namespaces: 1024,
  listeners: 2048,
  /** TCP listeners through HAProxy, per address. Each needs a host port from 61,000 up. */
  proxiedListeners: 4096,
  sourceRanges: 4096,
  /** A pool's source ranges. Kept low because each of the pool's VipBindings repeats them. */
  poolSourceRanges: 256,
  deniedRanges: 4096,
  denyLists: 16,
  /** Denied prefixes per pool, over all of its ConfigMaps. */
  deniedPrefixes: 250_000,
  /** Capped because the kernel walks a client's open connections to count them. */
  connectionLimit: 10_000,
  connectionRate: 100_000,
  egressRanges: 256,
  /** Pod addresses per claim that use the claim's address for egress. */
  egressPods: 4096,
  portsPerPod: 1024,
  nodes: 256,
  preferredNodes: 16,
  advertisements: 16,
  communities: 32,
  bgpPeers: 64,
  text: 253,
  setting: 1024,
  /** How many of a Service's externalIPs count as taken. */
  externalIPs: 256,
  /** The JSON size of a claim's listeners and client ranges, which its status repeats. */
  requestBytes: 512 * 1024,
  /** The total of ports that a claim's backends list individually. Above this they refer to `portSets`. */
  backendPorts: 4096,
  /** The JSON size of the backends in a claim's status. The nodes also use the backends that do not fit. */
  backendBytes: 768 * 1024,
  /** The size of the annotations that Berth writes to a pod. Kubernetes allows 256 KiB for all annotations. */
  podAnnotationBytes: 224 * 1024,
} as const;
