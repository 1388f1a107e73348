import { Kinds } from '../api/kinds.ts';
import type { Lease, Named } from '../api/kubernetes.ts';
import { type Client, hasStatus } from './client.ts';
import { type Logger, messageOf } from '../lib/log.ts';
import { sleep } from '../lib/waiting.ts';

export interface ElectionSettings {
  lease: Named;
  identity: string;
  leaseSeconds: number;
}

/** One unbroken period of leadership. */
export interface Term {
  signal: AbortSignal;
  /** Throws once the term is over. It checks the clock, so it is right even just after the process was suspended. */
  assertCurrent: () => void;
}

/** A Lease's times need exactly six fractional digits. */
export const microTime = (date: Date): string => date.toISOString().replace('Z', '000Z');

/** Elects one leader through a Lease. Only the local monotonic clock is trusted. */
export class Election {
  /** Whether the Lease has ever been read, which shows that this candidate could take over. */
  contacted = false;
  readonly #client: Client;
  readonly #settings: ElectionSettings;
  readonly #log: Logger;
  /** The Lease as last seen, and when it was first seen in that state. */
  #seen?: { lease: Lease; at: number; deleted?: boolean };
  #term?: { abort: AbortController; endsAt: number; timer?: NodeJS.Timeout };

  constructor(client: Client, settings: ElectionSettings, log: Logger) {
    this.#client = client;
    this.#settings = settings;
    this.#log = log;
  }

  /** Runs the election until the signal is aborted, and calls `lead` at the start of each term. */
  async run(lead: (term: Term) => void, signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#endTerm());
    const leaseMs = this.#settings.leaseSeconds * 1000;
    while (!signal.aborted) {
      const started = performance.now();
      try {
        // The term ends a third of the Lease's duration before another candidate may start one.
        if ((await this.#acquire()) && !signal.aborted) this.#extendTerm(started + (leaseMs * 2) / 3, lead);
        else this.#endTerm();
      } catch (error) {
        // 409 and 422 mean that another candidate updated or created the Lease first.
        const level = hasStatus(error, 409, 422) ? 'debug' : 'warn';
        this.#log.log(level, 'could not renew or take the election Lease', { error: messageOf(error) });
      }
      await sleep(leaseMs / (this.#term ? 7 : 5), signal);
    }
    await this.#release().catch((error: unknown) => this.#log.debug('Lease not released', { error: messageOf(error) }));
  }

  async #acquire(): Promise<boolean> {
    const { identity, lease: name, leaseSeconds } = this.#settings;
    const mine = this.#seen?.lease.spec?.holderIdentity === identity;
    if (!mine) this.#observe(await this.#client.get(Kinds.lease, name));
    this.contacted = true;
    const spec = this.#seen?.lease.spec;
    const silentMs = performance.now() - (this.#seen?.at ?? 0);
    const taken = spec?.holderIdentity && spec.holderIdentity !== identity;
    if (taken && silentMs < (spec.leaseDurationSeconds ?? leaseSeconds) * 1000) return false;
    await this.#write({
      holderIdentity: identity,
      leaseDurationSeconds: leaseSeconds,
      renewTime: microTime(new Date()),
    });
    return true;
  }

  async #release(): Promise<void> {
    if (this.#seen?.lease.spec?.holderIdentity === this.#settings.identity) await this.#write({});
  }

  // A PUT also creates a missing Lease, and unlike a POST, RBAC can allow it for a single name.
  async #write(spec: Lease['spec']): Promise<void> {
    const metadata = this.#seen && !this.#seen.deleted ? this.#seen.lease.metadata : this.#settings.lease;
    try {
      this.#observe(await this.#client.replace(Kinds.lease, { metadata, spec }));
    } catch (error) {
      this.#seen = undefined;
      throw error;
    }
  }

  #observe(lease: Lease | undefined): void {
    const seen = this.#seen;
    const at = performance.now();
    // The holder of a deleted Lease still leads, so treat the deletion as its last renewal.
    if (!lease && seen && !seen.deleted) this.#seen = { ...seen, at, deleted: true };
    if (lease && lease.metadata.resourceVersion !== seen?.lease.metadata.resourceVersion) this.#seen = { lease, at };
  }

  #extendTerm(endsAt: number, lead: (term: Term) => void): void {
    if (this.#term && performance.now() >= this.#term.endsAt) this.#endTerm();
    const isNew = !this.#term;
    const term = (this.#term ??= { abort: new AbortController(), endsAt });
    term.endsAt = endsAt;
    clearTimeout(term.timer);
    term.timer = setTimeout(() => this.#endTerm(), endsAt - performance.now());
    if (!isNew) return;
    this.#log.info('became the leader', { identity: this.#settings.identity });
    const { signal } = term.abort;
    const assertCurrent = (): void => {
      if (signal.aborted || performance.now() >= term.endsAt) throw new Error('no longer the leader');
    };
    lead({ signal, assertCurrent });
  }

  #endTerm(): void {
    if (!this.#term) return;
    this.#log.info('stopped leading');
    clearTimeout(this.#term.timer);
    this.#term.abort.abort();
    this.#term = undefined;
  }
}
