import { type Address, bindingName } from '../../api/values/address.ts';
import type { VipBinding } from '../../api/binding.ts';
import { findCondition } from '../../api/conditions.ts';
import { RECORD_FORMAT } from '../../api/entry.ts';
import { Kinds } from '../../api/kinds.ts';
import { someOf, tidy } from '../../api/values/text.ts';
import type { Outcome } from '../../lib/queue.ts';
import { writeStatus } from './status.ts';
import type { Context } from '../context.ts';
import type { ExternalIpam } from '../ipam/external-ipam.ts';

const RECHECK = { againInMs: 250 };
/** Only a fallback: an acknowledgement or the external record's release requeues the VipBinding anyway. */
const AWAIT = { againInMs: 30_000 };
/**
 * How long a release waits before the status says so. Reachable nodes acknowledge far sooner, so a normal release
 * writes no status.
 */
const QUIET_MS = 3000;

/** Frees an address in order: its nodes let go, then its outside record is released, then its VipBinding is deleted. */
export class BindingRelease {
  readonly #context: Context;
  readonly #ipam: ExternalIpam;
  /** VipBindings that have been deleted, but stay in the cache until the watch reports that. */
  readonly #deleted = new WeakSet<VipBinding>();
  readonly #waitingSince = new Map<string, number>();

  constructor(context: Context, ipam: ExternalIpam) {
    this.#context = context;
    this.#ipam = ipam;
    context.cluster.bindings.onChange((name, now) => now?.spec.released || this.#waitingSince.delete(name));
  }

  /** Takes the next step in releasing an address that its claims have left. */
  async advance(address: Address, binding: VipBinding): Promise<Outcome> {
    const { cluster, acknowledgements } = this.#context;
    const { spec } = binding;
    const session = this.#ipam.sessionOf(spec.pool, binding);
    const mustWait = spec.nodes.length > 0 || acknowledgements.unaware(binding).length > 0 || session || spec.record;
    if (!spec.released && mustWait) return this.#markReleased(binding);
    if (acknowledgements.isDraining(binding)) return this.#awaitNodes(address, binding);

    // If a new claim already has the address, delete only the VipBinding: that claim keeps the external record.
    const unused = (): boolean => cluster.allocations.claimsOn(address).length === 0;
    if (unused() && spec.record && !session) return RECHECK;
    if (!unused() || !session || session.release(address, spec.record, unused)) return this.#delete(binding);
    await this.#report(address, binding, "waiting for the pool's source to release the address");
    return AWAIT;
  }

  async #delete(binding: VipBinding): Promise<void> {
    if (!this.#deleted.has(binding)) await this.#context.client.delete(Kinds.binding, binding);
    this.#deleted.add(binding);
  }

  /** Waits for the former nodes to acknowledge the release, and names them in the status after `QUIET_MS`. */
  async #awaitNodes(address: Address, binding: VipBinding): Promise<Outcome> {
    const name = bindingName(address);
    const since = this.#waitingSince.get(name) ?? performance.now();
    this.#waitingSince.set(name, since);
    const quietMs = since + QUIET_MS - performance.now();
    const reported = findCondition(binding.status?.conditions, 'Placed')?.reason === 'Releasing';
    if (quietMs > 0 && !reported) return { againInMs: quietMs };
    const nodes = someOf(this.#context.acknowledgements.unaware(binding));
    const wayOut = 'bring the agent back, or once the node is off, delete the Node or taint it out-of-service';
    await this.#report(address, binding, `waiting for ${nodes} to let go of ${address.text}; ${wayOut}`);
    return AWAIT;
  }

  async #markReleased(binding: VipBinding): Promise<void> {
    const { cluster, client } = this.#context;
    const { nodes, formerNodes: earlier = [], routing, egress = [] } = binding.spec;
    // Any node with a BGP session may still be advertising the route.
    const speakers = routing ? cluster.registry.members.flatMap(({ name, sessions }) => (sessions ? name : [])) : [];
    const senders = egress.map(({ node }) => node);
    const formerNodes = tidy([...nodes, ...earlier, binding.status?.node ?? '', ...speakers, ...senders]);
    const unused = { claims: undefined, pages: undefined, egress: undefined, inside: undefined, nodes: [] };
    const spec = { ...binding.spec, ...unused, format: RECORD_FORMAT, formerNodes, released: true };
    cluster.bindings.learn(await client.replace(Kinds.binding, { ...binding, spec }));
  }

  #report(address: Address, binding: VipBinding, message: string): Promise<void> {
    const Recorded = this.#ipam.sessionOf(binding.spec.pool, binding)?.verdictOn(address, binding.spec.record);
    return writeStatus(binding, { Placed: { ok: false, reason: 'Releasing', message }, Recorded }, this.#context);
  }
}
