/** The node that an agent runs on, as the agent's sources and reporters see it. */
import type { Acknowledgement } from '../api/acknowledgement.ts';
import type { AgentReport } from '../api/agent-report.ts';
import type { BackendHealth } from '../api/binding.ts';
import type { Address } from '../api/values/address.ts';
import type { Timings } from '../core/l2/timings.ts';
import type { Logger } from '../lib/log.ts';
import type { AddressStatus } from './announce/announcer.ts';
import type { EndpointLookup, Inspector } from './inspect/inspector.ts';
import type { HostLink } from './linux/inventory.ts';
import type { DesiredState } from './state/desired-state.ts';
import type { SavedState } from './state/saved-state.ts';

export interface NodeSettings {
  nodeName: string;
  timings: Timings;
  /** Where the container runtime keeps what the CNI gave each pod. */
  cniResults?: string;
  /** Where Cilium's ConfigMap is, if the cluster has Cilium. */
  ciliumNamespace?: string;
  /** Set if the chart was installed without HAProxy. */
  lacksProxy?: boolean;
  /**
   * Set for a static agent, which runs beside the cluster's. It has its own nftables tables and its own heartbeat
   * address for BIRD, and no tunnel.
   */
  isStatic?: boolean;
}

export interface NodeHooks {
  /** Called when the node's report may have changed. */
  onProgress: () => void;
  /** Called when an address's status, or the health of its backends, has changed. */
  onAddressChange: (address: Address) => void;
}

export interface NodeOptions {
  settings: NodeSettings;
  state: DesiredState;
  saved: SavedState;
  hooks: NodeHooks;
  endpoints?: EndpointLookup;
  log: Logger;
}

export type NodeProgress = Omit<Acknowledgement, 'report'>;

export interface LocalNode {
  /** Why the node does not match the desired state. */
  readonly problem: string | undefined;
  /** False while the report would rest on a guess at Cilium's settings, which could end direct connections. */
  readonly canReport: boolean;
  /** Whether an earlier agent left addresses here. */
  readonly hasLeftovers: boolean;
  /** Whether the node has BGP sessions, and has not withdrawn its routes for a shutdown or a pod network fault. */
  readonly sendsRoutes: boolean;
  /** The resourceVersions up to which the node has applied the API server's objects. */
  readonly applied: NodeProgress;
  readonly links: HostLink[];
  readonly inspector: Inspector;
  start: (signal: AbortSignal) => Promise<void>;
  report: () => AgentReport;
  statusOf: (address: Address) => Promise<AddressStatus>;
  healthOn: (address: Address) => BackendHealth[];
}
