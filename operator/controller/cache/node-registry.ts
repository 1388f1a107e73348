import { EventEmitter } from 'node:events';
import { type Acknowledgement, acknowledgementOf, NOTHING_APPLIED } from '../../api/acknowledgement.ts';
import { type AgentReport, nodeOfLease, reportOf } from '../../api/agent-report.ts';
import type { BerthNode } from '../../api/berth-node.ts';
import type { Lease, Node } from '../../api/kubernetes.ts';
import { parseAddresses } from '../../api/values/address.ts';
import { faultsIn, type NodeFaults } from '../../core/forwarding/backend-faults.ts';
import type { NodeNetwork } from '../../core/ipam/network.ts';
import { DEFAULT_TIMINGS } from '../../core/l2/timings.ts';
import type { Candidate, Liveness } from '../../core/placement/candidate.ts';
import { conditionsOf, internalAddressesOf } from '../../core/placement/node-conditions.ts';
import type { Store } from '../../kube/store.ts';
import { ascending } from '../../lib/ascending.ts';
import { Counts } from '../../lib/counts.ts';
import { ObservedMap } from '../../lib/observed-map.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import { isOfFormat2, withReportedVersions } from '../../migrations/acknowledgement.ts';

interface Agent {
  /** The agent's last acknowledgement. Absent if this leader has never seen its Lease. */
  applied?: Acknowledgement;
  /** The agent's last report that this leader has seen. */
  report?: AgentReport;
  liveness: Liveness;
  isCutOff?: boolean;
  /** When the agent's Lease expires, by this process's clock. A new term thus starts with a full grace period. */
  lapsesAt: number;
}

export type Member = Candidate & NodeNetwork & { podRanges?: string[] };

interface RegistryEvents {
  report: [node: string, now: AgentReport, before: AgentReport | undefined];
  acknowledge: [node: string];
  faults: [node: string];
  eviction: [node: string];
}

const silentNodesIn = (report: AgentReport | undefined): string[] => [
  ...(report?.evicted ?? []),
  ...(report?.hazards.arpOnlyNodes ?? []),
];

/**
 * The nodes by name, each with its agent's report. An agent counts as gone only when it stops renewing its Lease, never
 * because the Lease was deleted.
 */
export class NodeRegistry extends ObservedMap<Member> {
  /** Maps a node to the pod faults that its agent reports, unless that agent is gone. */
  readonly faults = new Map<string, NodeFaults>();
  readonly #evictedBy = new SetMap<string, string>();
  readonly #nodes: Store<Node>;
  readonly #berthNodes: Store<BerthNode>;
  readonly #agents = new Map<string, Agent>();
  /** For each node, how many others report that it answers no heartbeat. */
  readonly #silent = new Counts<string>();
  readonly #events = new EventEmitter<RegistryEvents>();
  #sorted?: Member[];

  constructor(nodes: Store<Node>, leases: Store<Lease>, berthNodes: Store<BerthNode>) {
    super();
    this.#nodes = nodes;
    this.#berthNodes = berthNodes;
    this.onChange((_, now, before) => {
      this.#sorted = now && before ? this.#sorted?.with(this.#sorted.indexOf(before), now) : undefined;
    });
    nodes.onChange((name, _, before) => {
      // A node with no Lease may have had it deleted a moment ago, so its agent gets the time to write another.
      const lapsesAt = performance.now() + DEFAULT_TIMINGS.lifetimeSeconds * 1000;
      if (!before && !this.#agents.has(name)) this.#agents.set(name, { liveness: 'presumed', lapsesAt });
      this.#update(name);
    });
    berthNodes.onChange((name) => {
      this.#update(name);
      this.#events.emit('acknowledge', name);
    });
    leases.onChange(
      (_, lease, before) => lease && lease.spec?.renewTime !== before?.spec?.renewTime && this.#renew(lease),
    );
  }

  onReport(listener: (...args: RegistryEvents['report']) => void): void {
    this.#events.on('report', listener);
  }

  /** The listener is called when a node's acknowledgement may have advanced. */
  onAcknowledge(listener: (node: string) => void): void {
    this.#events.on('acknowledge', listener);
  }

  /** The listener is called when a node's `faults`, or the result of `evictedBy` for it, may have changed. */
  on(event: 'faults' | 'eviction', listener: (node: string) => void): void {
    this.#events.on(event, listener);
  }

  evictedBy(node: string): string[] {
    return this.#evictedBy.get(node);
  }

  get members(): Member[] {
    return (this.#sorted ??= this.values().sort((a, b) => ascending(a.name, b.name)));
  }

  member(node: string | undefined): Member | undefined {
    return this.get(node ?? '');
  }

  applied(node: string): Acknowledgement {
    return withReportedVersions(this.#agents.get(node)?.applied ?? NOTHING_APPLIED, this.#berthNodes.get(node));
  }

  report(node: string): AgentReport | undefined {
    return this.#agents.get(node)?.report;
  }

  /** The time until an agent's Lease expires, or undefined if the agent is unknown or already gone. */
  msLeft(node: string): number | undefined {
    const agent = this.#agents.get(node);
    return agent && agent.liveness !== 'gone' ? agent.lapsesAt - performance.now() : undefined;
  }

  markGone(node: string, isCutOff: boolean): void {
    const agent = this.#agents.get(node);
    if (agent) Object.assign(agent, { liveness: 'gone', isCutOff });
    this.#update(node);
  }

  /** Drops what is known of an agent that is gone and has no Lease. */
  forget(node: string): void {
    for (const other of silentNodesIn(this.report(node))) this.#silent.add(other, -1);
    this.#noteEvictions(node, undefined, this.report(node));
    this.#agents.delete(node);
    this.#update(node);
  }

  #renew(lease: Lease): void {
    const name = nodeOfLease(lease);
    const [before, applied] = [this.#agents.get(name), acknowledgementOf(lease)];
    const leaseMs = (lease.spec?.leaseDurationSeconds ?? DEFAULT_TIMINGS.lifetimeSeconds) * 1000;
    // `renewTime` is by the node's clock, so it may only make an agent count as live sooner, never expire a Lease.
    const looksFresh = Math.abs(Date.now() - Date.parse(lease.spec?.renewTime ?? '')) < leaseMs;
    const liveness = before?.applied || looksFresh ? 'live' : 'presumed';
    this.#agents.set(name, { applied, report: before?.report, liveness, lapsesAt: performance.now() + leaseMs });
    if (liveness !== before?.liveness) this.#update(name);
    if (!same(applied, before?.applied)) this.#events.emit('acknowledge', name);
  }

  #readReport(name: string, agent: Agent): void {
    const [before, now] = [agent.report, reportOf(this.#berthNodes.get(name))];
    if (!now || same(now, before)) return;
    agent.report = now;
    const fallen = silentNodesIn(now).filter((node) => this.#silent.add(node, 1));
    const returned = silentNodesIn(before).filter((node) => this.#silent.add(node, -1));
    for (const node of [...fallen, ...returned]) this.#update(node);
    this.#noteEvictions(name, now, before);
    this.#events.emit('report', name, now, before);
  }

  #noteEvictions(witness: string, now: AgentReport | undefined, before: AgentReport | undefined): void {
    const [fresh, old] = [now?.evicted ?? [], before?.evicted ?? []];
    for (const node of old) this.#evictedBy.delete(node, witness);
    for (const node of fresh) this.#evictedBy.add(node, witness);
    for (const node of [...fresh, ...old]) this.#events.emit('eviction', node);
  }

  #noteFaults(name: string, faults: NodeFaults | undefined): void {
    if (same(faults, this.faults.get(name))) return;
    if (faults) this.faults.set(name, faults);
    else this.faults.delete(name);
    this.#events.emit('faults', name);
  }

  #update(name: string): void {
    const [node, agent] = [this.#nodes.get(name), this.#agents.get(name)];
    if (agent) this.#readReport(name, agent);
    const { report, liveness = 'gone' } = agent ?? {};
    this.#noteFaults(name, report && liveness !== 'gone' ? faultsIn(report) : undefined);
    const unreported = liveness !== 'gone' && !report;
    const member: Member | undefined = node && {
      name,
      labels: node.metadata.labels ?? {},
      addresses: parseAddresses(node.status?.addresses?.map(({ address }) => address) ?? []),
      ...conditionsOf(node),
      agent: unreported ? 'presumed' : liveness,
      unreported,
      isSilent: liveness === 'gone' && this.#silent.has(name),
      isCutOff: agent?.isCutOff,
      knowsNoTables: isOfFormat2(this.#berthNodes.get(name)) || undefined,
      links: report?.links ?? [],
      podRanges: node.spec?.podCIDRs,
      internal: internalAddressesOf(node),
      sessions: report?.sessions?.map(({ peer, families, state }) => ({ peer, families, state })),
      kernel: report?.kernel,
      proxy: report?.proxy,
    };
    if (!same(member, this.get(name))) this.put(name, member);
  }
}
