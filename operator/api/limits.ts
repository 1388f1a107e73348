/** The longest lists that Berth accepts. They keep an object well below what etcd stores. */
export const LIMITS = {
  poolEntries: 4096,
  pools: 64,
  addresses: 2,
  namespaces: 1024,
  listeners: 2048,
  sourceRanges: 4096,
  portsPerPod: 1024,
  nodes: 256,
  text: 253,
  setting: 1024,
} as const;
