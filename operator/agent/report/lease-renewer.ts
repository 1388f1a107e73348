import { type Acknowledgement, encodeAcknowledgement, NOTHING_APPLIED } from '../../api/acknowledgement.ts';
import { agentLeaseName } from '../../api/agent-report.ts';
import { Kinds } from '../../api/kinds.ts';
import { Label } from '../../api/names.ts';
import { renewMs, type Timings } from '../../core/l2/timings.ts';
import { type Client, hasStatus } from '../../kube/client.ts';
import { microTime } from '../../kube/election.ts';
import { type Logger, messageOf } from '../../lib/log.ts';
import { sleep } from '../../lib/waiting.ts';

/** Progress is reported at once, but no more often than this, so a burst of claims costs few writes. */
export const BATCH_MS = 150;
const RETRY_MS = 1000;

interface RenewerSettings {
  namespace: string;
  nodeName: string;
  timings: Timings;
}

/** Renews the agent's Lease. */
export class LeaseRenewer {
  /** The acknowledgement that the last renewal carried. */
  sent = NOTHING_APPLIED;
  readonly #client: Client;
  readonly #settings: RenewerSettings;
  readonly #applied: () => Acknowledgement;
  #hurry = new AbortController();

  constructor(client: Client, settings: RenewerSettings, applied: () => Acknowledgement) {
    this.#client = client;
    this.#settings = settings;
    this.#applied = applied;
  }

  /** Sends the next renewal early. */
  hurry(): void {
    this.#hurry.abort();
  }

  async run(log: Logger, signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.hurry());
    while (!signal.aborted) {
      this.#hurry = new AbortController();
      try {
        await this.#renew();
        await Promise.all([sleep(BATCH_MS, signal), sleep(renewMs(this.#settings.timings), this.#hurry.signal)]);
      } catch (error) {
        log.warn('could not renew the Lease', { error: messageOf(error) });
        await sleep(RETRY_MS, signal);
      }
    }
  }

  async #renew(): Promise<void> {
    const { namespace, nodeName, timings } = this.#settings;
    this.sent = this.#applied();
    const lease = {
      metadata: {
        namespace,
        name: agentLeaseName(nodeName),
        labels: { [Label.agent]: 'heartbeat' },
        annotations: encodeAcknowledgement(this.sent),
      },
      spec: {
        holderIdentity: nodeName,
        leaseDurationSeconds: timings.lifetimeSeconds,
        renewTime: microTime(new Date()),
      },
    };
    try {
      await this.#client.patch(Kinds.lease, lease.metadata, lease);
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      await this.#client.create(Kinds.lease, lease);
    }
  }
}
