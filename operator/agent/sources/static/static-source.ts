import { readFileSync } from 'node:fs';
import type { Policy } from '../../../api/claim.ts';
import { decode } from '../../../api/values/documents.ts';
import { type Logger, messageOf } from '../../../lib/log.ts';
import { sleep } from '../../../lib/waiting.ts';
import type { LocalNode } from '../../local-node.ts';
import type { DesiredState } from '../../state/desired-state.ts';
import type { SavedState } from '../../state/saved-state.ts';
import type { Source } from '../source.ts';
import { readStaticFile, type StaticFileContents } from './claims-file.ts';
import { desiredOf, localVipsOf, otherPeersOf, SELF } from './desired.ts';
import { PeerDiscovery } from './peer-discovery.ts';
import { writeSeed } from './seed.ts';

/** How often the file is read and the peers are asked. */
const ROUND_MS = 250;

export interface StaticFile {
  file: string;
  /** The file's contents as given in the static pod's manifest. */
  seed?: string;
}

/** Fills the desired state from a file of claims, and from the peers that answer on the wire. */
export class StaticSource implements Source {
  /** Why the file's current contents are not in force. */
  problem?: string;
  readonly #file: string;
  readonly #saved: SavedState;
  readonly #node: LocalNode;
  readonly #log: Logger;
  readonly #peers = new PeerDiscovery();
  #contents: StaticFileContents = { claims: [], routers: new Map() };
  #state?: DesiredState;
  readonly #texts: { seen?: string; loaded?: string } = {};

  /** Throws if the file is invalid and there is no valid saved copy or seed to fall back on. */
  constructor({ file, seed }: StaticFile, saved: SavedState, node: LocalNode, log: Logger) {
    this.#file = file;
    this.#saved = saved;
    this.#node = node;
    this.#log = log;
    if (seed) writeSeed(file, seed);
    this.#load(this.#read());
    if (!this.problem) return;
    const fallback = saved.load<string>('static') ?? seed;
    if (!fallback) throw new Error(this.problem);
    this.#contents = readStaticFile(fallback);
  }

  async feed(state: DesiredState, signal: AbortSignal): Promise<void> {
    this.#state = state;
    // The first round only queries the peers, so that the first desired state includes them.
    for (let round = 0; !signal.aborted; round++, await sleep(ROUND_MS, signal)) {
      // A half-written file may be valid, so a text is loaded only once two rounds have read the same.
      const text = this.#read();
      if (text === this.#texts.seen && text !== this.#texts.loaded) this.#load(text);
      this.#texts.seen = text;
      const { links } = this.#node;
      const vips = localVipsOf(this.#contents.claims, links);
      try {
        this.#peers.round(otherPeersOf(vips), links);
      } catch (error) {
        this.#log.warn('could not ask for the peers', { error: messageOf(error) });
      }
      if (round > 0) state.replace(desiredOf(this.#contents, vips, this.#peers));
    }
  }

  #read(): string | undefined {
    try {
      return decode(readFileSync(this.#file));
    } catch {
      return undefined;
    }
  }

  #load(text: string | undefined): void {
    this.#texts.loaded = text;
    try {
      if (text === undefined) throw new Error('it is missing or cannot be read');
      const contents = readStaticFile(text);
      for (const { name, status } of contents.claims) status.previousPolicy = this.#workingPolicy(name);
      this.#contents = contents;
      this.problem = undefined;
      this.#log.info('read the file', { file: this.#file });
      this.#saved
        .save('static', text)
        .catch((error: unknown) => this.#log.warn('could not save the file', { error: messageOf(error) }));
    } catch (error) {
      this.problem = `${this.#file}: ${messageOf(error)}`;
      this.#log.error('the file is not valid, and the last valid one stays in force', { error: this.problem });
    }
  }

  /** What HAProxy falls back to if it refuses a claim's new policy. */
  #workingPolicy(name: string): Policy | undefined {
    const current = this.#state?.isComplete ? this.#state.contents : undefined;
    const status = (current ?? this.#saved.loadView(SELF))?.claims.get(name);
    const refused = !current || this.#node.report().refusals.some(({ claim }) => claim === name);
    return refused ? (status?.previousPolicy ?? status?.policy) : status?.policy;
  }
}
