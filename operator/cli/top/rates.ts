import { setMaxListeners } from 'node:events';
import { addCounts, type Inspections, type TrafficRow } from '../../api/traffic.ts';
import { messageOf } from '../../lib/log.ts';
import { sleep } from '../../lib/waiting.ts';
import { type Agents, type MissingNode, MissingPermissionError } from '../agents.ts';

type TrafficQuery = Inspections['rates']['question'];

/** An agent that has sent nothing for this long beyond its interval counts as missing. */
const GRACE_MS = 4000;
const RETRY_MS = 3000;
const POLL_MS = 50;

export interface Rates {
  /** The rows of all nodes, with their counts scaled to rates per second. */
  rows: (TrafficRow & { node: string })[];
  missing: MissingNode[];
}

/** Follows the rates that every agent sends, and connects again to one that was lost. */
export class RateFeed {
  readonly #agents: Agents;
  readonly #question: TrafficQuery;
  readonly #signal: AbortSignal;
  readonly #followed = new Set<string>();
  /** Maps a node to its agent's last answer, or to the reason why there is none. */
  readonly #latest = new Map<string, (Inspections['rates']['answer'] & { at: number }) | string>();
  #missingRight?: MissingPermissionError;

  constructor(agents: Agents, question: TrafficQuery, signal: AbortSignal) {
    [this.#agents, this.#question, this.#signal] = [agents, question, signal];
    setMaxListeners(0, signal);
  }

  /** Returns the latest rates. The first call waits for all agents, and gives up once no new one answers in time. */
  async read(): Promise<Rates> {
    const { nodes } = this.#agents;
    const patienceMs = this.#question.everyMs + GRACE_MS;
    const isFirst = this.#followed.size === 0;
    for (const node of nodes) void this.#follow(node);
    for (let heard = 0, since = performance.now(); isFirst && heard < nodes.length; await sleep(POLL_MS)) {
      if (this.#latest.size > heard) [heard, since] = [this.#latest.size, performance.now()];
      if (this.#missingRight ?? (this.#signal.aborted || performance.now() - since > patienceMs)) break;
    }
    if (this.#missingRight) throw this.#missingRight;

    const rates: Rates = { rows: [], missing: [] };
    for (const node of nodes) {
      const latest = this.#latest.get(node) ?? 'its agent has not answered yet';
      if (typeof latest === 'string') rates.missing.push({ node, why: latest });
      else if (performance.now() - latest.at > patienceMs)
        rates.missing.push({ node, why: 'its agent has fallen silent' });
      else
        for (const row of latest.rows)
          rates.rows.push({ ...row, node, counts: addCounts({}, row.counts, 1000 / latest.ms) });
    }
    return rates;
  }

  async #follow(node: string): Promise<void> {
    if (this.#followed.has(node)) return;
    this.#followed.add(node);
    while (!this.#signal.aborted && this.#agents.nodes.includes(node)) {
      try {
        for await (const answer of this.#agents.stream(node, 'rates', this.#question, this.#signal))
          this.#latest.set(node, { ...answer, at: performance.now() });
      } catch (error) {
        if (error instanceof MissingPermissionError) this.#missingRight = error;
        this.#latest.set(node, messageOf(error));
      }
      await sleep(RETRY_MS, this.#signal);
    }
    this.#followed.delete(node);
  }
}
