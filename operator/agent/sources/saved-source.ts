import type { Logger } from '../../lib/log.ts';
import { sleep } from '../../lib/waiting.ts';
import type { StateContents, DesiredState } from '../state/desired-state.ts';
import type { Source } from './source.ts';

/** An agent with no addresses to renew gives the API server this long before it trusts a saved view of unknown age. */
const HEAD_START_MS = 2000;

/** Fills the desired state from the view that the last agent saved, unless another source has filled it first. */
export class SavedSource implements Source {
  readonly #load: () => StateContents | undefined;
  readonly #isUrgent: boolean;
  readonly #log: Logger;

  /** `isUrgent` is set if the last agent left addresses, which expire unless this agent renews them. */
  constructor(load: () => StateContents | undefined, isUrgent: boolean, log: Logger) {
    this.#load = load;
    this.#isUrgent = isUrgent;
    this.#log = log;
  }

  async feed(state: DesiredState, signal: AbortSignal): Promise<void> {
    if (!this.#isUrgent) await sleep(HEAD_START_MS, signal);
    const view = !state.isComplete && this.#load();
    if (!view) return;
    this.#log.info('running from the saved view until the lists are complete');
    state.replace(view);
  }
}
