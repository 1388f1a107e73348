import { addressOfBinding, bindingName } from '../api/address.ts';
import { type AgentReport, reportOf } from '../api/agent-report.ts';
import { Kinds } from '../api/kinds.ts';
import { Label } from '../api/names.ts';
import type { Logger } from '../kube/log.ts';
import { BerthOperator, type OperatorSettings } from '../kube/operator.ts';
import { Queue } from '../kube/queue.ts';
import { same } from '../kube/same.ts';
import { Store } from '../kube/store.ts';
import { sleep } from '../kube/waiting.ts';
import { BindingReporter } from './binding-status.ts';
import { Heartbeat } from './heartbeat.ts';
import { type NodeHooks, NodeLoop, type NodeSettings } from './node-loop.ts';
import { type ClusterView, isAwaited, SavedState, trimClaim } from './view.ts';

/** With nothing of its own to renew, an agent gives the API server this long before it trusts a view of unknown age. */
const HEAD_START_MS = 2000;
const STATUS_WORKERS = 4;

export interface AgentSettings extends OperatorSettings, NodeSettings {
  stateDir: string;
}

/** Feeds the node's loop from the API server, or from the saved view until that answers, and reports back. */
export class Agent extends BerthOperator {
  readonly #settings: AgentSettings;
  readonly #bindings = new Store(Kinds.binding);
  readonly #claims = new Store(Kinds.claim, trimClaim);
  readonly #leases = new Store(Kinds.lease);
  readonly #statuses: Queue;
  readonly #state: SavedState;
  readonly #loop: NodeLoop;
  readonly #heartbeat: Heartbeat;
  #listed = false;
  #view?: ClusterView;
  /** The version of the newest claim that the controller is waiting for. */
  #awaited = 0n;
  #reported?: AgentReport;

  constructor(settings: AgentSettings, log: Logger) {
    super(settings, log);
    this.#settings = settings;
    this.#statuses = new Queue('bindings', STATUS_WORKERS, log);
    this.#state = new SavedState(settings.stateDir);
    const hooks: NodeHooks = {
      view: () => this.#currentView(),
      onProgress: () => this.#reportIfNews(),
      onRoleChange: (address) => this.#statuses.add(bindingName(address)),
    };
    this.#loop = new NodeLoop(settings, this.#state, hooks, log);
    this.#heartbeat = new Heartbeat(this.leaseClient, settings, () => (this.#reported = this.#loop.report()));
  }

  protected whyNotReady(): string | undefined {
    return this.#loop.problem;
  }

  protected async init(): Promise<void> {
    await this.#loop.start(this.signal);
    this.#bindings.onChange((name, now, before) => {
      const address = !now && addressOfBinding(name);
      if (address && before) this.#loop.bindingDeleted(address, before.metadata.uid);
      this.#viewChanged();
      this.#statuses.add(name);
    });
    this.#claims.onChange((_, now, before) => {
      if (isAwaited(now)) this.#awaited = this.#claims.version;
      if (isAwaited(now) || !same({ ...now?.status }, { ...before?.status, conditions: undefined }))
        this.#viewChanged();
    });
    this.#leases.onChange((_, now, before) => {
      const [fresh, old] = [now, before].map((lease) => lease && [reportOf(lease).links, reportOf(lease).proxy]);
      if (!same(fresh, old)) this.#viewChanged();
    });
    void this.#heartbeat.run(this.log, this.signal);
    void this.#resume();
    void this.#follow();
  }

  async #resume(): Promise<void> {
    if (!this.#loop.hasLeftovers) await sleep(HEAD_START_MS, this.signal);
    if (this.#listed) return;
    this.#view = this.#state.loadView();
    if (this.#view) this.log.info('running from the saved view until the lists are complete');
    this.#loop.viewChanged();
  }

  async #follow(): Promise<void> {
    const { client, follow } = this.connect({ signal: this.signal });
    const { namespace, nodeName } = this.#settings;
    await Promise.all([
      follow(this.#bindings),
      follow(this.#claims),
      follow(this.#leases, { namespace, labelSelector: Label.agent }),
    ]);
    this.log.info('the lists are complete');
    this.#listed = true;
    this.#viewChanged();
    const reporter = new BindingReporter(nodeName, this.#bindings, client, this.#loop);
    this.#statuses.start((name) => reporter.reconcile(name), this.signal);
  }

  #viewChanged(): void {
    if (!this.#listed) return;
    this.#view = undefined;
    this.#loop.viewChanged();
  }

  #currentView(): ReturnType<NodeHooks['view']> {
    if (!this.#listed) return this.#view && { view: this.#view, version: 0n };
    this.#view ??= { bindings: this.#bindings.values(), claims: this.#claims.values(), leases: this.#leases.values() };
    return { view: this.#view, version: this.#claims.version };
  }

  #reportIfNews(): void {
    const { applied, ...facts } = this.#loop.report();
    const told = this.#reported?.applied ?? 0n;
    if (!same(facts, { ...this.#reported, applied: undefined }) || (told < this.#awaited && applied > told))
      this.#heartbeat.hurry();
  }
}
