import type { Timings } from '../core/l2/timings.ts';
import { type HealthAddress, type HealthServer, serveHealth } from '../lib/health.ts';
import type { Logger } from '../lib/log.ts';
import { assembleNode } from './assemble-node.ts';
import type { LocalNode } from './local-node.ts';
import { SELF } from './sources/static/desired.ts';
import { type StaticFile, StaticSource } from './sources/static/static-source.ts';
import { DesiredState } from './state/desired-state.ts';
import { SavedState } from './state/saved-state.ts';

export interface StaticSettings extends StaticFile {
  stateDir: string;
  timings: Timings;
  health?: HealthAddress;
}

const ignore = (): void => undefined;

/** Serves the claims of a file, with no API server at all. */
export class StaticAgent {
  readonly #health?: HealthAddress;
  readonly #state = new DesiredState();
  readonly #node: LocalNode;
  readonly #source: StaticSource;
  readonly #stopping = new AbortController();
  #server?: HealthServer;

  constructor(settings: StaticSettings, log: Logger) {
    const saved = new SavedState(settings.stateDir);
    const own = { nodeName: SELF, timings: settings.timings, isStatic: true };
    const hooks = { onProgress: ignore, onAddressChange: ignore };
    this.#health = settings.health;
    this.#node = assembleNode({ settings: own, state: this.#state, saved, hooks, log });
    this.#source = new StaticSource(settings, saved, this.#node, log);
  }

  async start(): Promise<void> {
    if (this.#health) this.#server = await serveHealth(this.#health, () => this.#whyNotReady());
    await this.#node.start(this.#stopping.signal);
    void this.#source.feed(this.#state, this.#stopping.signal);
  }

  shutDown(): Promise<void> {
    this.#stopping.abort();
    this.#server?.close();
    return Promise.resolve();
  }

  #whyNotReady(): string | undefined {
    const { proxy, refusals, sessions = [] } = this.#node.report();
    const down = sessions.every(({ state }) => state === 'Down') ? sessions[0] : undefined;
    if (this.#state.isComplete && this.#state.contents.vips.size === 0)
      return 'no address of this node is among backend.nodes.addresses';
    return (
      this.#source.problem ??
      this.#node.problem ??
      refusals[0]?.message ??
      (proxy ? undefined : 'HAProxy is down') ??
      (down && `no BGP session is up: ${down.cause}`)
    );
  }
}
