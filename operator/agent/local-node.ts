/** The node that an agent runs on, as the agent's sources and reporters see it. */
import type { AgentReport } from '../api/agent-report.ts';
import type { BackendHealth } from '../api/binding.ts';
import type { Address } from '../api/values/address.ts';
import type { Timings } from '../core/l2/timings.ts';
import type { Logger } from '../lib/log.ts';
import type { AddressStatus } from './announce/announcer.ts';
import type { HostLink } from './linux/inventory.ts';
import type { DesiredState } from './state/desired-state.ts';
import type { SavedState } from './state/saved-state.ts';

export interface NodeSettings {
  nodeName: string;
  timings: Timings;
  /** The name of this agent's nftables tables. */
  table: string;
  /** A static agent runs beside the cluster's own. It has a heartbeat of its own for BIRD, and no tunnel. */
  isStatic?: boolean;
}

export interface NodeHooks {
  /** The report may have changed. */
  onProgress: () => void;
  /** The address's status, or the health of its backends, has changed. */
  onAddressChange: (address: Address) => void;
}

export interface NodeOptions {
  settings: NodeSettings;
  state: DesiredState;
  saved: SavedState;
  hooks: NodeHooks;
  log: Logger;
}

export interface LocalNode {
  /** Why the node does not match the desired state. */
  readonly problem: string | undefined;
  /** Whether an earlier agent left addresses here. */
  readonly hasLeftovers: boolean;
  /** Whether it has withdrawn all routes, as the node is shutting down or cannot reach the pods. */
  readonly hasWithdrawn: boolean;
  readonly links: HostLink[];
  start: (signal: AbortSignal) => Promise<void>;
  report: () => AgentReport;
  statusOf: (address: Address) => Promise<AddressStatus>;
  healthOn: (address: Address) => BackendHealth[];
}
