import type { RequestListener } from 'node:http';
import { bindingName } from '../api/values/address.ts';
import { BerthOperator, type OperatorSettings } from '../kube/operator.ts';
import type { Logger } from '../lib/log.ts';
import { LeaseWatch } from './dhcp/lease-watch.ts';
import { DhcpLeases } from './dhcp/leases.ts';
import type { LocalNode, NodeHooks, NodeOptions, NodeSettings } from './local-node.ts';
import { BindingReporter } from './report/binding-reporter.ts';
import type { ReportContext } from './report/context.ts';
import { NodeReporter } from './report/node-reporter.ts';
import { awaitHandover } from './shutdown.ts';
import { Caches } from './sources/caches.ts';
import { ClusterSource } from './sources/cluster-source.ts';
import { endpointDirectory } from './sources/endpoint-directory.ts';
import { SavedSource } from './sources/saved-source.ts';
import { DesiredState } from './state/desired-state.ts';
import { SavedState } from './state/saved-state.ts';

export interface AgentSettings extends OperatorSettings, NodeSettings {
  stateDir: string;
  /** Whether `/readyz` must succeed in any state, as it must while the agent takes over from another. */
  isTakingOver?: () => boolean;
}

/** Feeds the node from the API server, or from the saved view until that answers, and reports back. */
export class ClusterAgent extends BerthOperator {
  readonly #settings: AgentSettings;
  readonly #state = new DesiredState();
  readonly #caches = new Caches();
  readonly #saved: SavedState;
  readonly #node: LocalNode;
  #source?: ClusterSource;
  #context?: ReportContext;
  #reporters?: { node: NodeReporter; bindings: BindingReporter };

  constructor(settings: AgentSettings, createNode: (options: NodeOptions) => LocalNode, log: Logger) {
    super(settings, log);
    this.#settings = settings;
    this.#saved = new SavedState(settings.stateDir);
    const hooks: NodeHooks = {
      onProgress: () => this.#reporters?.node.check(),
      onAddressChange: (address) => this.#reporters?.bindings.check(bindingName(address)),
    };
    const endpoints = endpointDirectory(this.#caches);
    this.#node = createNode({ settings, state: this.#state, saved: this.#saved, hooks, endpoints, log });
  }

  override async shutDown(): Promise<void> {
    if (this.#context) await awaitHandover(this.#context);
    await super.shutDown();
  }

  get problem(): string | undefined {
    return this.#source?.problem ?? this.#node.problem;
  }

  protected whyNotReady(): string | undefined {
    return this.#settings.isTakingOver?.() ? undefined : this.problem;
  }

  /** Serves the `berth` command. Most agents are never asked, so the code is loaded at the first request. */
  protected override readonly serveLocally: RequestListener = (request, response) =>
    void import('./inspect/server.ts').then(({ answer }) => answer(this.#node.inspector, request, response));

  protected async init(): Promise<void> {
    const { log, signal, leaseClient } = this;
    const [settings, node, state, caches] = [this.#settings, this.#node, this.#state, this.#caches];
    const { nodeName, timings } = settings;
    await node.start(signal);
    const { client, follow } = this.connect({ signal });
    const context = (this.#context = { settings, node, caches, client, leaseClient, log });
    const source = (this.#source = new ClusterSource(
      caches,
      { nodeName, graceMs: timings.lifetimeSeconds * 1000 },
      log,
    ));
    this.#reporters = { node: new NodeReporter(context, source), bindings: new BindingReporter(context) };
    const dhcp = [new DhcpLeases(context), new LeaseWatch(context, state, this.#saved)];
    const saved = new SavedSource(() => this.#saved.loadView(nodeName), node.hasLeftovers, log);
    caches.follow(follow, settings);
    for (const each of [saved, source]) void each.feed(state, signal);
    for (const reporter of Object.values(this.#reporters)) void reporter.start(signal);
    for (const each of dhcp) void each.start(signal);
  }
}
