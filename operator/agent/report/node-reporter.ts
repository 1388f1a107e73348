import { type Acknowledgement, NOTHING_APPLIED } from '../../api/acknowledgement.ts';
import { type AgentReport, encodeReport, MOST_REFUSALS, reportOf } from '../../api/agent-report.ts';
import { Kinds } from '../../api/kinds.ts';
import { versionOf } from '../../api/kubernetes.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { sleep } from '../../lib/waiting.ts';
import { isOfFormat2 } from '../../migrations/acknowledgement.ts';
import type { ClusterSource } from '../sources/cluster-source.ts';
import type { RuleDirectory } from '../sources/rule-directory.ts';
import { Awaited } from './awaited.ts';
import type { ReportContext } from './context.ts';
import { BATCH_MS, LeaseRenewer } from './lease-renewer.ts';

/** Keeps the node's facts in its BerthNode, and its acknowledgements in its Lease. */
export class NodeReporter {
  readonly #context: ReportContext;
  readonly #rules: RuleDirectory;
  readonly #queue: Queue;
  readonly #awaited: Awaited;
  readonly #lease: LeaseRenewer;
  #applied: Acknowledgement = NOTHING_APPLIED;

  constructor(context: ReportContext, source: ClusterSource) {
    const { rules } = source;
    const { settings, caches, log } = context;
    [this.#context, this.#rules] = [context, rules];
    this.#queue = new Queue('report', 1, log);
    this.#awaited = new Awaited(settings.nodeName, caches, source, () => this.check());
    this.#lease = new LeaseRenewer(context.leaseClient, settings, () => this.#applied);
    caches.berthNodes.onChange((name) => name === settings.nodeName && this.check());
    rules.onChange((_, now, before) => now?.endedPod !== before?.endedPod && this.check());
  }

  async start(signal: AbortSignal): Promise<void> {
    void this.#lease.run(this.#context.log, signal);
    await this.#context.caches.berthNodes.listed;
    this.#queue.start(() => this.#reconcile(), signal);
    this.check();
  }

  /** Schedules a write of whatever has changed. */
  check(): void {
    this.#queue.add('node');
  }

  #report(): AgentReport {
    const { node, caches, settings } = this.#context;
    // Until a new agent knows its addresses, sessions and ended pods, the previous agent's report of them stands.
    const stored = caches.berthNodes.get(settings.nodeName)?.status;
    const { addresses = stored?.addresses, sessions = stored?.sessions, refusals, ...rest } = node.report();
    const endedPods = this.#rules.isStarted ? orAbsent(this.#rules.endedPods) : stored?.endedPods;
    return {
      ...rest,
      addresses,
      sessions: sessions?.[0] && sessions,
      refusals: refusals.slice(0, MOST_REFUSALS),
      endedPods,
    };
  }

  /**
   * Writes the BerthNode before the Lease, so that a change is acknowledged only after the problems found in applying
   * it are reported, such as a policy that HAProxy refuses.
   */
  async #reconcile(): Promise<void> {
    const { settings, caches, client, node } = this.#context;
    if (!node.canReport) return;
    const [report, applied] = [this.#report(), node.applied];
    let own = caches.berthNodes.get(settings.nodeName);
    // While a report is in format 2, the controller assumes that the node runs the previous release.
    const isNews = !same(report, reportOf(own)) || (this.#rules.isStarted && isOfFormat2(own));
    own ??= await client.create(Kinds.berthNode, { metadata: { name: settings.nodeName } });
    if (isNews)
      own = await client.replace(Kinds.berthNode, { metadata: own.metadata, status: encodeReport(report) }, 'status');
    caches.berthNodes.learn(own);
    this.#applied = { ...applied, report: versionOf(own) };
    if (this.#awaited.isNews(this.#applied, this.#lease.sent)) this.#lease.hurry();
    if (isNews) await sleep(BATCH_MS);
  }
}
