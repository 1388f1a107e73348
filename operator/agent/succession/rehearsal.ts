import { Kinds } from '../../api/kinds.ts';
import { AGENT_DAEMON_SET } from '../../api/names.ts';
import type { Client } from '../../kube/client.ts';
import { BerthOperator } from '../../kube/operator.ts';
import { type Logger, messageOf } from '../../lib/log.ts';
import { sleep } from '../../lib/waiting.ts';
import type { AgentSettings } from '../cluster-agent.ts';
import { Caches } from '../sources/caches.ts';
import { ClusterSource } from '../sources/cluster-source.ts';
import { DesiredState } from '../state/desired-state.ts';

/** Long enough for the last node's new agent to start, and to show as not ready if it fails. */
const CALM_SECONDS = 15;

/** Reads all that an agent needs of the API server, and changes nothing. Missing CRDs or rights then show while the old agent still runs. */
export class Rehearsal extends BerthOperator {
  readonly #settings: AgentSettings;
  #client?: Client;

  constructor(settings: AgentSettings, log: Logger) {
    super({ namespace: settings.namespace }, log);
    this.#settings = settings;
  }

  protected whyNotReady(): undefined {}

  protected async init(): Promise<void> {
    const { client, follow } = this.connect({ signal: this.signal });
    const caches = new Caches();
    const source = new ClusterSource(caches, { nodeName: this.#settings.nodeName, graceMs: 0 }, this.log);
    this.#client = client;
    caches.follow(follow, this.#settings);
    await source.feed(new DesiredState(), this.signal);
  }

  /** Waits until every node has had a ready agent for a while. A DaemonSet that surges would go on past a node that has lost its agent. */
  async awaitCalm(): Promise<void> {
    const name = { namespace: this.#settings.namespace, name: AGENT_DAEMON_SET };
    let told: string | undefined;
    for (let calm = 0; calm < CALM_SECONDS && !this.signal.aborted; await sleep(1000, this.signal)) {
      const cause = await this.#client!.get(Kinds.daemonSet, name).then(
        (daemonSet) => (daemonSet?.status?.numberUnavailable ? 'another node has no ready agent' : undefined),
        messageOf,
      );
      if (cause && cause !== told) this.log.warn('the old agent keeps this node for now', { cause });
      [calm, told] = [cause ? 0 : calm + 1, cause];
    }
  }
}
