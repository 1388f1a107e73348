import { addressOfBinding } from '../../api/values/address.ts';
import type { BindingStatus, VipBinding } from '../../api/binding.ts';
import { type Verdict, withConditions } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import { type Outcome, Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import type { AddressStatus } from '../announce/announcer.ts';
import type { ReportContext } from './context.ts';
import { orAbsent } from '../../lib/or-absent.ts';

const WORKERS = 4;
/**
 * How long a former holder waits before reporting the loss. Its successor reports well within this time, so the status
 * goes straight from one holder to the next.
 */
const SUCCESSOR_MS = 2000;
/** The wait for a released VipBinding, which is about to be deleted. A report would only delay that. */
const RELEASED_MS = 60_000;
/** Two holders that reach the API server but not each other overwrite each other's status at most this often. */
const CONTRADICT_MS = 5000;
const RETRY_SOON = { againInMs: 100 };

/** Reports in each VipBinding's status whether this node holds it, or why it cannot. */
export class BindingReporter {
  readonly #node: string;
  readonly #context: ReportContext;
  readonly #queue: Queue;
  /** Cached VipBindings that this node's own write has made stale. The watch brings the new version. */
  readonly #replaced = new WeakSet<VipBinding>();
  /** The VipBindings that this node holds or reports on. When it takes another address, `check` is called. */
  readonly #involved = new Set<string>();
  readonly #lostAt = new Map<string, number>();
  readonly #contradictedAt = new Map<string, number>();

  constructor(context: ReportContext) {
    this.#context = context;
    this.#node = context.settings.nodeName;
    this.#queue = new Queue('bindings', WORKERS, context.log);
    context.caches.bindings.onChange((name, binding) => {
      const hasRole = binding?.spec.nodes[0] === this.#node || binding?.status?.node === this.#node;
      if (hasRole || this.#involved.has(name)) this.check(name);
    });
  }

  async start(signal: AbortSignal): Promise<void> {
    await this.#context.caches.listed;
    this.#queue.start((name) => this.#reconcile(name), signal);
  }

  check(name: string): void {
    this.#queue.add(name);
  }

  async #reconcile(name: string): Promise<Outcome> {
    const { caches, node } = this.#context;
    const address = caches.bindings.get(name) && addressOfBinding(name);
    const local = address && (await node.statusOf(address));
    const binding = caches.bindings.get(name);
    if (local?.is === 'holder' || binding?.status?.node === this.#node) this.#involved.add(name);
    else this.#involved.delete(name);
    if (binding && this.#replaced.has(binding)) return;
    if (local?.is !== 'holder') this.#contradictedAt.delete(name);
    if (local?.is === 'holder' || binding?.status?.node !== this.#node) this.#lostAt.delete(name);
    if (!binding || !local) return;
    return local.is === 'holder' ? this.#reportHeld(binding, local) : this.#reportNotHeld(binding, local);
  }

  async #reportHeld(
    binding: VipBinding,
    { id, link, epoch, isSettled, hearsOthers, foreignMac }: Extract<AddressStatus, { is: 'holder' }>,
  ): Promise<Outcome> {
    const { metadata, spec, status } = binding;
    // The epoch is still that of an earlier VipBinding for the address.
    if (id !== metadata.uid) return RETRY_SOON;
    const backends = this.#context.node.healthOn(addressOfBinding(metadata.name)!);
    const name = this.#context.node.links.find(({ index }) => index === link)?.name;
    const report = { node: this.#node, interface: name, epoch, backends: orAbsent(backends) };
    const Ready: Verdict = { ok: true, reason: 'Announced', message: 'the address is guarded and announced' };
    const message = `${foreignMac} also answers for ${spec.address}, and may draw its clients away; find that machine and free the address`;
    const verdicts = {
      Ready,
      Uncontested: foreignMac ? ({ ok: false, reason: 'ForeignMAC', message } as const) : undefined,
    };
    if (status?.node === this.#node && status.epoch === epoch) return this.#write(binding, report, verdicts);
    if (!isSettled || epoch < spec.epoch) return RETRY_SOON;
    if (status?.node && status.node !== this.#node && (status.epoch ?? 0) >= epoch) {
      // A standby that is cut off takes every address, and must not report that while the real holder serves.
      const recently = performance.now() - (this.#contradictedAt.get(metadata.name) ?? -Infinity) < CONTRADICT_MS;
      if (!hearsOthers || recently) return RETRY_SOON;
      await this.#write(binding, report, verdicts);
      return void this.#contradictedAt.set(metadata.name, performance.now());
    }
    return this.#write(binding, report, verdicts);
  }

  async #reportNotHeld(binding: VipBinding, local: AddressStatus): Promise<Outcome> {
    const { metadata, spec, status } = binding;
    const wasMine = status?.node === this.#node;
    if (wasMine) {
      const lostAt = this.#lostAt.get(metadata.name) ?? performance.now();
      this.#lostAt.set(metadata.name, lostAt);
      const wait = lostAt + (spec.released ? RELEASED_MS : SUCCESSOR_MS) - performance.now();
      if (wait > 0) return { againInMs: wait };
    } else if (status?.node || spec.nodes[0] !== this.#node || local.is === 'none') return;
    return this.#write(
      binding,
      { epoch: status?.epoch, occupant: local.is === 'blocked' ? local.mac : undefined },
      { Ready: this.#whyNotHeld(spec.address, local), Uncontested: undefined },
    );
  }

  #whyNotHeld(address: string, local: AddressStatus): Verdict {
    if (local.is === 'failed') return { ok: false, reason: 'HostError', message: `on ${this.#node}, ${local.error}` };
    if (local.is !== 'blocked')
      return { ok: false, reason: 'HolderLost', message: `${this.#node} no longer holds ${address}` };
    const message = `${local.mac} already answers for ${address}; Berth takes it once that stops, or ask for another address`;
    return { ok: false, reason: 'ForeignMAC', message };
  }

  async #write(
    binding: VipBinding,
    report: BindingStatus,
    verdicts: Record<string, Verdict | undefined>,
  ): Promise<void> {
    const status = { ...report, conditions: withConditions(binding.status?.conditions, verdicts, new Date()) };
    if (same(status, binding.status)) return;
    const { metadata } = await this.#context.client.replace(Kinds.binding, { ...binding, status }, 'status');
    if (metadata.resourceVersion !== binding.metadata.resourceVersion) this.#replaced.add(binding);
  }
}
