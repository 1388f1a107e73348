/** The longest lists that Berth accepts. They keep an object well below what etcd stores. */
export const LIMITS = {
  poolEntries: 4096,
  pools: 64,
  addresses: 2,
  namespaces: 1024,
  listeners: 2048,
  /** Of one address, the TCP listeners that go through HAProxy. Each needs one of the host's ports from 61,000 up. */
  proxiedListeners: 4096,
  sourceRanges: 4096,
  /** Each of the pool's VipBindings repeats them. */
  poolSourceRanges: 256,
  deniedRanges: 4096,
  denyLists: 16,
  /** Of one pool, in all of its ConfigMaps. */
  deniedPrefixes: 250_000,
  /** The kernel goes through a client's open connections when it counts them. */
  connectionLimit: 10_000,
  connectionRate: 100_000,
  egressRanges: 256,
  /** Of one claim, the pods' addresses that leave from its own. */
  egressPods: 4096,
  portsPerPod: 1024,
  nodes: 256,
  preferredNodes: 16,
  advertisements: 16,
  communities: 32,
  bgpPeers: 64,
  text: 253,
  setting: 1024,
  /** Of one Service, those that count as taken. */
  externalIPs: 256,
  /** As JSON: a claim's listeners and its clients' ranges, which its status repeats. */
  requestBytes: 512 * 1024,
  /** The ports that a claim's backends list one by one. Past this they refer to `portSets`. */
  backendPorts: 4096,
  /** As JSON: the backends that a claim's status lists. The nodes use all of them. */
  backendBytes: 768 * 1024,
  /** What Berth writes to a pod. Kubernetes allows 256 KiB for all of its annotations. */
  podAnnotationBytes: 224 * 1024,
} as const;
