import type { BoundLease, DhcpLeaseSpec } from '../../api/dhcp-lease.ts';
import { leaseNameOf } from '../../core/dhcp/identity.ts';
import { nextAttemptAt, overdueAt } from '../../core/dhcp/schedule.ts';
import { dhcpLinkOf } from '../../core/dhcp/speaker.ts';
import { messageOf } from '../../lib/log.ts';
import { type Outcome, Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import type { ReportContext } from '../report/context.ts';
import type { DesiredState } from '../state/desired-state.ts';
import type { SavedState } from '../state/saved-state.ts';
import { renew } from './client.ts';
import { LONGEST_SLEEP_MS } from './leases.ts';

const WORKERS = 32;
/** How often the server is asked again after a lease expired with no reply, as another node may have renewed it. */
const AFTER_END_MS = 10_000;

interface WatchedLease {
  spec: DhcpLeaseSpec;
  /** Absent once the server has refused the address. */
  bound?: BoundLease;
  /** The lease's expiry as last read from the API server. */
  toldOf?: string;
  dueAt: number;
  /** This node has tried to renew the lease, and got no reply. */
  isUnanswered?: boolean;
}

/**
 * Stops the node from using an address whose lease has ended, without the controller or the API server. A node that may
 * use the address and hears of no renewal renews the lease itself, and so learns whether it still holds.
 */
export class LeaseWatch {
  readonly #context: ReportContext;
  readonly #state: DesiredState;
  readonly #saved: SavedState;
  readonly #queues: Record<'ask' | 'end', Queue>;
  /** The leases of the addresses that this node may use, by address. */
  readonly #watched: Map<string, WatchedLease>;

  constructor(context: ReportContext, state: DesiredState, saved: SavedState) {
    [this.#context, this.#state, this.#saved] = [context, state, saved];
    this.#queues = { ask: new Queue('dhcp-watch', WORKERS, context.log), end: new Queue('dhcp-end', 1, context.log) };
    this.#watched = new Map(saved.load<[string, WatchedLease][]>('leases'));
  }

  async start(signal: AbortSignal): Promise<void> {
    const { bindings, dhcpLeases } = this.#context.caches;
    const onLease = bindings.index(({ spec: { record } }) => record?.source.dhcp && leaseNameOf(record.key));
    this.#queues.ask.start((address) => this.#renewIfDue(address), signal);
    this.#queues.end.start((address) => Promise.resolve(this.#suspendIfEnded(address)), signal);
    for (const queue of Object.values(this.#queues)) queue.addAll(this.#watched.keys());

    await Promise.all([bindings.listed, dhcpLeases.listed]);
    for (const address of [...this.#watched.keys(), ...bindings.keys()]) this.#refresh(address);
    bindings.onChange((address) => this.#refresh(address));
    dhcpLeases.onChange((name) => onLease(name).forEach(({ spec }) => this.#refresh(spec.address)));
  }

  /** Updates an address's watched lease from its VipBinding and its DhcpLease. */
  #refresh(address: string): void {
    const { caches, settings } = this.#context;
    const { record, nodes = [], egress = [] } = caches.bindings.get(address)?.spec ?? {};
    const hasUse = [...nodes, ...egress.map(({ node }) => node)].includes(settings.nodeName);
    if (!record?.source.dhcp || !hasUse) return this.#set(address, undefined);
    const [lease, known] = [caches.dhcpLeases.get(leaseNameOf(record.key)), this.#watched.get(address)];
    const { bound, lost } = lease?.status ?? {};
    if (!lease || (!bound && lost?.address !== address)) return;
    const { spec } = lease;
    if (bound?.address !== address) return this.#set(address, { spec, dueAt: 0 });
    if (bound.expiresAt !== known?.toldOf)
      this.#set(address, { spec, bound, toldOf: bound.expiresAt, dueAt: overdueAt(bound) });
  }

  #set(address: string, watched: WatchedLease | undefined): void {
    if (same(watched, this.#watched.get(address))) return;
    if (watched) this.#watched.set(address, watched);
    else this.#watched.delete(address);
    for (const queue of Object.values(this.#queues)) queue.add(address);
    this.#saved
      .save('leases', [...this.#watched])
      .catch((error) => this.#context.log.warn('could not save the leases', { error: messageOf(error) }));
  }

  async #renewIfDue(address: string): Promise<Outcome> {
    const watched = this.#watched.get(address);
    if (!watched?.bound) return;
    const { spec, bound, toldOf, dueAt } = watched;
    if (dueAt > Date.now()) return { againInMs: Math.min(dueAt - Date.now(), LONGEST_SLEEP_MS) };
    const link = dhcpLinkOf(this.#context.node.links, spec.interface);
    const status = link ? await renew({ spec, link }, bound, undefined) : { failure: 'the link is down' };
    if (this.#watched.get(address) !== watched) return;
    const now = Date.now();
    if (!status.failure)
      return this.#set(address, { spec, bound: status.bound, toldOf, dueAt: nextAttemptAt(status, 0, now) });
    const next = now < Date.parse(bound.expiresAt) ? nextAttemptAt({ ...status, bound }, 0, now) : now + AFTER_END_MS;
    this.#set(address, { spec, bound, toldOf, dueAt: next, isUnanswered: true });
  }

  #suspendIfEnded(address: string): Outcome {
    const watched = this.#watched.get(address);
    const msLeft = watched?.bound ? Date.parse(watched.bound.expiresAt) - Date.now() : 0;
    const hasEnded = !!watched && msLeft <= 0 && (!watched.bound || !!watched.isUnanswered);
    if (hasEnded) this.#context.log.warn('an address is not served, as its lease has ended', { address });
    this.#state.suspend(address, hasEnded);
    return msLeft > 0 ? { againInMs: Math.min(msLeft, LONGEST_SLEEP_MS) } : undefined;
  }
}
