import type { DhcpLease, DhcpLeaseSpec, DhcpLeaseStatus } from '../../api/dhcp-lease.ts';
import { Kinds } from '../../api/kinds.ts';
import { nextAttemptAt, unanswered } from '../../core/dhcp/schedule.ts';
import { dhcpLinkOf } from '../../core/dhcp/speaker.ts';
import { messageOf } from '../../lib/log.ts';
import { type Outcome, Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import type { ReportContext } from '../report/context.ts';
import { acquire, release, renew } from './client.ts';

/** How many jobs of each kind run at once. A DHCP exchange is mostly waiting. */
const WORKERS = { acquire: 8, renew: 32, report: 4 };
/** A timer cannot be set for a lease of weeks, and the clock may be corrected meanwhile. */
export const LONGEST_SLEEP_MS = 60_000;

type LeaseStep = 'acquire' | 'renew';

/** What this agent knows of a lease. It is newer than the DhcpLease while the API server is unreachable. */
interface HeldLease {
  uid: string;
  spec: DhcpLeaseSpec;
  status: DhcpLeaseStatus;
  dueAt: number;
  failures: number;
  /** The DhcpLease has been deleted. */
  isDeleted?: boolean;
}

/** Gets, renews and releases the DhcpLeases that name this node. No renewal waits for a new lease or the API server. */
export class DhcpLeases {
  readonly #context: ReportContext;
  readonly #queues: Record<LeaseStep | 'report', Queue>;
  readonly #held = new Map<string, HeldLease>();

  constructor(context: ReportContext) {
    this.#context = context;
    const queue = (job: keyof typeof WORKERS): Queue => new Queue(`dhcp-${job}`, WORKERS[job], context.log);
    this.#queues = { acquire: queue('acquire'), renew: queue('renew'), report: queue('report') };
    context.caches.dhcpLeases.onChange((name, lease) => this.#onLeaseChange(name, lease));
  }

  async start(signal: AbortSignal): Promise<void> {
    await this.#context.caches.listed;
    for (const step of ['acquire', 'renew'] as const)
      this.#queues[step].start((name) => this.#attempt(name, step), signal);
    this.#queues.report.start((name) => this.#report(name), signal);
  }

  #onLeaseChange(name: string, lease: DhcpLease | undefined): void {
    const [held, isOwn] = [this.#held.get(name), lease?.spec.node === this.#context.settings.nodeName];
    if (held && held.uid !== lease?.metadata.uid) {
      held.isDeleted = true;
      this.#release(held);
    }
    if (held?.isDeleted || !isOwn) this.#held.delete(name);
    if (!lease || !isOwn) return;
    const { metadata, spec, status = {} } = lease;
    const dueAt = status.bound && !status.failure ? Date.parse(status.bound.renewAt) : 0;
    const entry = this.#held.get(name) ?? { uid: metadata.uid, spec, status, dueAt, failures: 0 };
    if (!entry.status.bound && !same(spec, entry.spec)) entry.dueAt = 0;
    entry.spec = spec;
    this.#held.set(name, entry);
    this.#schedule(name, entry);
  }

  #schedule(name: string, { status }: HeldLease): void {
    this.#queues[status.bound ? 'renew' : 'acquire'].add(name);
    this.#queues.report.add(name);
  }

  /** Releases a lease unless its address is still in use: a DhcpLease that was deleted by mistake is created again. */
  #release({ spec, status: { bound } }: HeldLease): void {
    const link = dhcpLinkOf(this.#context.node.links, spec.interface);
    if (!bound || !link || this.#isInUse(bound.address)) return;
    try {
      release({ spec, link }, bound);
    } catch (error) {
      this.#context.log.warn('could not release a lease, which will run out', {
        address: bound.address,
        error: messageOf(error),
      });
    }
  }

  #isInUse(address: string): boolean {
    const binding = this.#context.caches.bindings.get(address);
    return !!binding && !binding.spec.released;
  }

  async #attempt(name: string, step: LeaseStep): Promise<Outcome> {
    const held = this.#held.get(name);
    if (!held || !held.status.bound !== (step === 'acquire')) return;
    const wait = held.dueAt - Date.now();
    if (wait > 0) return { againInMs: Math.min(wait, LONGEST_SLEEP_MS) };

    const before = held.status;
    held.status = await this.#exchange(held);
    const { bound, lost, failure } = held.status;
    held.failures = bound || before.bound ? 0 : held.failures + 1;
    held.dueAt = nextAttemptAt(held.status, held.failures, Date.now());
    if (bound?.address !== before.bound?.address || failure !== before.failure)
      this.#context.log.info('a lease has changed', {
        hostname: held.spec.hostname,
        address: bound?.address,
        lost,
        failure,
      });
    if (held.isDeleted) this.#release(held);
    else this.#schedule(name, held);
  }

  async #exchange({ spec, status }: HeldLease): Promise<DhcpLeaseStatus> {
    const link = dhcpLinkOf(this.#context.node.links, spec.interface);
    if (!link) return unanswered(status, `node ${spec.node} is not on the pool's interface`, Date.now());
    if (status.bound) return renew({ spec, link }, status.bound, status.lost);
    return acquire({ spec, link }, status, ({ text }) => !!this.#context.caches.bindings.get(text));
  }

  async #report(name: string): Promise<void> {
    const { caches, client } = this.#context;
    const [held, lease] = [this.#held.get(name), caches.dhcpLeases.get(name)];
    if (!held || !lease || same(held.status, lease.status ?? {})) return;
    caches.dhcpLeases.learn(await client.replace(Kinds.dhcpLease, { ...lease, status: held.status }, 'status'));
  }
}
