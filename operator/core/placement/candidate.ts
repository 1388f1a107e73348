/** A node as a possible holder, and what an address needs of one. */
import type { KernelGaps, Link } from '../../api/agent-report.ts';
import type { Announce, Routing, SessionReport } from '../../api/bgp.ts';
import type { Labels } from '../../api/kubernetes.ts';
import type { PoolSpec, Selector } from '../../api/pool.ts';
import type { Address } from '../../api/values/address.ts';
import type { Attachment } from './links.ts';
import type { NodeConditions } from './node-conditions.ts';

/** `presumed` is a Lease that a new leader has not yet seen renewed: its node keeps its roles, and gets no new ones. */
export type Liveness = 'live' | 'presumed' | 'gone';

export interface Candidate extends NodeConditions {
  name: string;
  labels: Labels;
  agent: Liveness;
  /** A new leader has found no report, so nothing is known of the node's links, kernel and HAProxy. */
  unreported?: boolean;
  /** Its agent is not live, and another node says that it answers no heartbeat. */
  isSilent?: boolean;
  /** Its kubelet fell silent along with its agent, so it may have lost only the API server. */
  isCutOff?: boolean;
  /** Its agent is of release 0.2.0, and forwards direct Services without their tables. */
  knowsNoTables?: boolean;
  links: Link[];
  /** Its InternalIPs. */
  internal?: Address[];
  sessions?: Pick<SessionReport, 'peer' | 'families' | 'state'>[];
  kernel?: KernelGaps;
  /** Whether its HAProxy runs. */
  proxy?: boolean;
}

/** Whether a node's agent may well be running, though the controller does not hear from it. */
export const mayStillForward = (node: Candidate | undefined): boolean =>
  node?.agent === 'presumed' || (!!node?.isCutOff && !node.isSilent);

/** The nodes that run the endpoints of a Service with `externalTrafficPolicy: Local`. */
export interface LocalEndpoints {
  ready: string[];
  terminating: string[];
  /** How many ready ones each node runs. */
  counts?: ReadonlyMap<string, number>;
  /** From another namespace than the address's owner: it is suited where possible, but never moves the address. */
  guest: boolean;
}

export interface Needs extends Attachment {
  address: Address;
  announce?: Announce;
  routing?: Routing;
  nodeSelector?: Selector;
  preferredNodes?: PoolSpec['preferredNodes'];
  /** With its pool gone or disabled, an address keeps to the nodes that it has. */
  confinedTo?: string[];
  pin?: string;
  proxied?: boolean;
  /** One for each sharer that has the policy, the owner first. */
  local: LocalEndpoints[];
}
