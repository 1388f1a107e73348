/** What the agents count, and what they answer to `berth top`, `berth trace` and `berth explain`. */
import type { Socket } from './claim.ts';

/** Why a packet for a declared port was dropped or refused. */
export const CLAIM_DROPS = [
  'source_range',
  'denied',
  'limit',
  'no_backend',
  'not_forwarded',
  'unknown_connection',
] as const;
export type ClaimDrop = (typeof CLAIM_DROPS)[number];

/** The settings that can drop a client's packets. A node remembers for a minute which clients each has dropped. */
export const CLIENT_DROPS = ['source_range', 'denied', 'connection_limit', 'connection_rate'] as const;
export type ClientDrop = (typeof CLIENT_DROPS)[number];
export type DroppedClient = { client: string; by: ClientDrop };

/** The names of the traffic counters. `unanswered` includes `refused`. */
export type Count =
  'connections' | 'packetsIn' | 'packetsOut' | 'bytesIn' | 'bytesOut' | 'unanswered' | 'refused' | ClaimDrop;

export type TrafficCounts = Partial<Record<Count, number>>;

export function addCounts(sum: TrafficCounts, more: TrafficCounts, factor = 1): TrafficCounts {
  for (const name of Object.keys(more) as Count[]) sum[name] = (sum[name] ?? 0) + more[name]! * factor;
  return sum;
}

export const dropsIn = (counts: TrafficCounts): number =>
  CLAIM_DROPS.reduce((sum, reason) => sum + (counts[reason] ?? 0), 0);

/** What one node has counted for one port of a claim, and one of its backends. */
export interface TrafficRow {
  /** As namespace/name. */
  claim: string;
  /** For a pod's claim: its set, as `setKeyOf` names it. */
  set?: string;
  /**
   * The port on the VIP. A set's pods each have a different one, so their rows use the pod's own port, or 0 if
   * the listener has no targetPort.
   */
  port: number;
  protocol: Socket['protocol'];
  /** The pod's name, or else the backend's address. Absent for drops, and for traffic that HAProxy forwards. */
  pod?: string;
  counts: TrafficCounts;
}

/** Adds a row's counts to the row with the same claim, port, protocol and pod, or inserts a copy. */
export function mergeRow(rows: Map<string, TrafficRow>, row: TrafficRow): void {
  const key = `${row.claim} ${row.port} ${row.protocol} ${row.pod}`;
  const known = rows.get(key);
  if (known) addCounts(known.counts, row.counts);
  else rows.set(key, { ...row, counts: { ...row.counts } });
}

/** The key under which a set's traffic is counted. It cannot clash with a Service's, whose name has no dot. */
export const setKeyOf = (namespace: string | undefined, set: string): string => `${namespace}/${set}.set`;

/** The flow to trace. Without `clientPort`, it means all of the client's flows. */
export interface TraceQuestion {
  vip: string;
  protocol: Socket['protocol'];
  port: number;
  client: string;
  clientPort?: number;
  /** The client is the node itself or one of its pods. */
  isInside?: boolean;
}

export interface TracedBackend {
  address: string;
  port: number;
  pod?: string;
  node?: string;
}

/** The deny list entry that matches a client. Without `pool`, it is from the claim's own list. */
export interface Denial {
  range: string;
  pool?: string;
  configMap?: string;
}

/** What one node's rules do with a new flow. */
export type RuleOutcome =
  | { is: 'dropped'; reason: 'undeclared_port' | 'source_range' | 'no_backend' }
  | ({ is: 'dropped'; reason: 'denied' } & Denial)
  | { is: 'left'; to: 'kube-proxy' | 'HAProxy' }
  | { is: 'handed'; node: string }
  /** Lists several backends if the choice depends on the client's port, and that port is unknown. */
  | { is: 'translated'; backends: TracedBackend[] };

/** The headers of a packet between a client and a VIP, captured on one of the node's interfaces. */
export interface SeenPacket {
  at: number;
  link: string;
  /** Whether the node received it or sent it, and the MAC at the other end. */
  direction: 'in' | 'out';
  mac: string;
  isReply: boolean;
  kind: 'SYN' | 'SYN-ACK' | 'RST' | 'FIN' | 'segment' | 'datagram';
  flow: TraceQuestion;
  /** What the rules do with the flow. Set only on a flow's first incoming packet. */
  outcome?: RuleOutcome;
}

/** The queries that an agent serves on its node's loopback address. A reply is one JSON line, or a stream of them. */
export interface Inspections {
  /** Without `claim`, the rows are summed over each claim's pods, and over the claims of each set. */
  rates: {
    question: { everyMs: number; claim?: string; namespace?: string };
    answer: { ms: number; rows: TrafficRow[] };
  };
  lastMinute: { question: { claim: string }; answer: { rows: TrafficRow[]; droppedClients: DroppedClient[] } };
  trace: {
    question: TraceQuestion & { withFlows?: boolean };
    answer: {
      outcome: RuleOutcome;
      /** The settings that have dropped the client's packets for this port in the last minute. */
      droppedBy: ClientDrop[];
      flows: { clientPort: number; backend: TracedBackend }[];
    };
  };
  /** The first answer is empty, and signals that the capture has started. */
  packets: { question: { client: string; vip: string }; answer: SeenPacket[] };
}

export const INSPECT_PATH = '/inspect/';
