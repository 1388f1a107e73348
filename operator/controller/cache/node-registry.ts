import { parseAddresses } from '../../api/values/address.ts';
import {
  type AgentReport,
  type Exhaustion,
  isOnlyReport,
  nodeOfLease,
  type Refusal,
  reportOf,
} from '../../api/agent-report.ts';
import type { BerthNode } from '../../api/berth-node.ts';
import type { SessionReport } from '../../api/bgp.ts';
import type { Lease, Node } from '../../api/kubernetes.ts';
import type { Candidate, Liveness } from '../../core/placement/eligibility.ts';
import type { NodeNetwork } from '../../core/ipam/network.ts';
import { conditionsOf, internalAddressesOf } from '../../core/placement/node-conditions.ts';
import { DEFAULT_TIMINGS } from '../../core/l2/timings.ts';
import { same } from '../../lib/same.ts';
import type { Store } from '../../kube/store.ts';

interface Agent {
  /** Absent if this leader has never seen it. */
  lease?: Lease;
  /** The last that this leader has seen. */
  report?: AgentReport;
  liveness: Liveness;
  /** When this process saw the last renewal, by its own clock. A new term thus starts with a full grace period. */
  seenAt: number;
  leaseMs: number;
}

export type NodeInfo = Candidate & NodeNetwork & { reportsInLease: boolean; podRanges?: string[] };

type ReportListener = (node: string, now: AgentReport, before: AgentReport | undefined) => void;

/** The nodes, each with what its agent has reported. An agent is gone only once it is silent, never for a deleted Lease. */
export class NodeRegistry {
  readonly #nodes: Store<Node>;
  readonly #berthNodes: Store<BerthNode>;
  readonly #agents = new Map<string, Agent>();
  readonly #members = new Map<string, NodeInfo>();
  readonly #listeners: ((node: string) => void)[] = [];
  readonly #reportListeners: ReportListener[] = [];
  #sorted?: NodeInfo[];

  constructor(nodes: Store<Node>, leases: Store<Lease>, berthNodes: Store<BerthNode>) {
    this.#nodes = nodes;
    this.#berthNodes = berthNodes;
    nodes.onChange((name, _, before) => {
      if (!before && !this.#agents.has(name)) this.#agents.set(name, unseenAgent());
      this.#update(name);
    });
    berthNodes.onChange((name) => this.#update(name));
    leases.onChange((_, lease, before) => {
      if (!lease || (before && lease.spec?.renewTime === before.spec?.renewTime)) return;
      const name = nodeOfLease(lease);
      this.#agents.set(name, agentOf(lease, this.#agents.get(name)));
      this.#update(name);
    });
  }

  /** Called when anything in a node's report changes, its acknowledgements included. */
  onReport(listener: ReportListener): void {
    this.#reportListeners.push(listener);
  }

  /** Whether some agent may be of release 0.1.0. */
  get hasOldAgents(): boolean {
    return this.members.some(({ reportsInLease }) => reportsInLease);
  }

  /** Called when a node's labels, addresses, links or liveness change, and not at a mere renewal. */
  onChange(listener: (node: string) => void): void {
    this.#listeners.push(listener);
  }

  get members(): NodeInfo[] {
    return (this.#sorted ??= [...this.#members.values()].sort((a, b) => a.name.localeCompare(b.name)));
  }

  member(node: string | undefined): NodeInfo | undefined {
    return this.#members.get(node ?? '');
  }

  applied(node: string): bigint {
    return this.#agents.get(node)?.report?.applied ?? 0n;
  }

  /** Nothing for an agent of release 0.1.0, which does not tell. */
  appliedBindings(node: string): bigint | undefined {
    const report = this.#agents.get(node)?.report;
    return report ? report.appliedBindings : 0n;
  }

  sessions(node: string): SessionReport[] {
    return this.#agents.get(node)?.report?.sessions ?? [];
  }

  exhausted(node: string): Exhaustion[] {
    return this.#agents.get(node)?.report?.exhausted ?? [];
  }

  refusals(node: string): Refusal[] {
    return this.#agents.get(node)?.report?.refusals ?? [];
  }

  /** How long until an agent's Lease lapses; nothing if it has none or is gone already. */
  msLeft(node: string): number | undefined {
    const agent = this.#agents.get(node);
    return agent && agent.liveness !== 'gone' ? agent.seenAt + agent.leaseMs - performance.now() : undefined;
  }

  markGone(node: string): void {
    const agent = this.#agents.get(node);
    if (agent) agent.liveness = 'gone';
    this.#update(node);
  }

  /** Drops what is known of an agent that is gone and has no Lease. */
  forget(node: string): void {
    this.#agents.delete(node);
    this.#update(node);
  }

  #readReport(name: string, agent: Agent): void {
    const [before, now] = [agent.report, reportOf(agent.lease, this.#berthNodes.get(name))];
    if (!now || same(now, before)) return;
    agent.report = now;
    for (const listener of this.#reportListeners) listener(name, now, before);
  }

  #update(name: string): void {
    const node = this.#nodes.get(name);
    const agent = this.#agents.get(name);
    if (agent) this.#readReport(name, agent);
    const unreported = !!agent && agent.liveness !== 'gone' && !agent.report;
    const member: NodeInfo | undefined = node && {
      name,
      labels: node.metadata.labels ?? {},
      addresses: parseAddresses(node.status?.addresses?.map(({ address }) => address) ?? []),
      ...conditionsOf(node),
      agent: unreported ? 'presumed' : (agent?.liveness ?? 'gone'),
      unreported,
      reportsInLease: isOnlyReport(agent?.lease),
      links: agent?.report?.links ?? [],
      podRanges: node.spec?.podCIDRs,
      internal: internalAddressesOf(node),
      sessions: agent?.report?.sessions?.map(({ peer, families, state }) => ({ peer, families, state })),
      kernel: agent?.report?.kernel,
      proxy: agent?.report?.proxy,
    };
    if (same(member, this.#members.get(name))) return;
    if (member) this.#members.set(name, member);
    else this.#members.delete(name);
    this.#sorted = undefined;
    for (const listener of this.#listeners) listener(name);
  }
}

/** A node with no Lease may have had it deleted a moment ago, so its agent gets the time to write another. */
const unseenAgent = (): Agent => ({
  liveness: 'presumed',
  seenAt: performance.now(),
  leaseMs: DEFAULT_TIMINGS.lifetimeSeconds * 1000,
});

function agentOf(lease: Lease, before: Agent | undefined): Agent {
  const leaseMs = (lease.spec?.leaseDurationSeconds ?? DEFAULT_TIMINGS.lifetimeSeconds) * 1000;
  // The node's clock may only make its agent count sooner; it never makes a Lease lapse.
  const looksFresh = Math.abs(Date.now() - Date.parse(lease.spec?.renewTime ?? '')) < leaseMs;
  return {
    lease,
    report: before?.report,
    liveness: before?.lease || looksFresh ? 'live' : 'presumed',
    seenAt: performance.now(),
    leaseMs,
  };
}
