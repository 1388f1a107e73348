/** What placement knows of a node, and what an address needs of its holder. */
import type { KernelGaps, Link } from '../../api/agent-report.ts';
import type { Announce, Routing, SessionReport } from '../../api/bgp.ts';
import type { Labels } from '../../api/kubernetes.ts';
import type { PoolSpec, Selector } from '../../api/pool.ts';
import type { Address } from '../../api/values/address.ts';
import type { LinkAttachment } from './links.ts';
import type { NodeConditions } from './node-conditions.ts';

/** `presumed`: a new leader has not yet seen the Lease renewed. The node keeps its roles, and gets no new ones. */
export type Liveness = 'live' | 'presumed' | 'gone';

export interface Candidate extends NodeConditions {
  name: string;
  labels: Labels;
  agent: Liveness;
  /** The node's report is missing, so nothing is known of its links, kernel and HAProxy. */
  unreported?: boolean;
  /** The node's agent is not live, and another node reports that it answers no heartbeat. */
  isSilent?: boolean;
  /** The kubelet's Lease lapsed along with the agent's, so the node may have lost only the API server. */
  isCutOff?: boolean;
  /** The node's agent is of release 0.2.0, and forwards direct Services without their slot tables. */
  knowsNoTables?: boolean;
  links: Link[];
  /** The node's InternalIPs. */
  internal?: Address[];
  sessions?: Pick<SessionReport, 'peer' | 'families' | 'state'>[];
  kernel?: KernelGaps;
  /** Whether the node's HAProxy runs. */
  proxy?: boolean;
}

/** Whether a node's agent may well be running, though the controller does not hear from it. */
export const mayStillForward = (node: Candidate | undefined): boolean =>
  node?.agent === 'presumed' || (!!node?.isCutOff && !node.isSilent);

/** The nodes that run the endpoints of a Service with `externalTrafficPolicy: Local`. */
export interface LocalEndpoints {
  ready: string[];
  terminating: string[];
  /** The number of ready endpoints on each node. */
  counts?: ReadonlyMap<string, number>;
  /** The Service is not in the address owner's namespace. It counts in choosing a holder, but causes no move. */
  guest: boolean;
}

export interface Needs extends LinkAttachment {
  address: Address;
  announce?: Announce;
  routing?: Routing;
  nodeSelector?: Selector;
  preferredNodes?: PoolSpec['preferredNodes'];
  /** Set if the address's pool is gone or disabled. The address then stays on the nodes that it has. */
  confinedTo?: string[];
  pin?: string;
  proxied?: boolean;
  /** One for each Service on the address with `externalTrafficPolicy: Local`, the owner first. */
  local: LocalEndpoints[];
}
