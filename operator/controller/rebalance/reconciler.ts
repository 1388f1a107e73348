import type { VipBinding } from '../../api/binding.ts';
import { Kinds } from '../../api/kinds.ts';
import { Annotation } from '../../api/names.ts';
import { bindingName, parseAddress } from '../../api/values/address.ts';
import { heldOf } from '../../core/placement/held.ts';
import { type MovableAddress, type Move, planRebalance } from '../../core/placement/rebalance.ts';
import { mapInTurns } from '../../lib/map-in-turns.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';

/** The most addresses that move in `rebalanceSeconds`, the time for which a node must have been stable. */
const MOVES_PER_PERIOD = 30;
/** Each address is checked against every node, so the search yields to other work after this many. */
const ADDRESSES_PER_TURN = 50;
/** After a search that finds no move, the next one waits for that search's duration times this factor. */
const REST_FACTOR = 500;

/** Spreads addresses evenly over the nodes, one at a time, and only where a move breaks no connection. */
export class RebalanceReconciler extends Reconciler {
  /** When each node last changed or lost an address, and when each VipBinding last got another holder. */
  readonly #changedAt = { nodes: new Map<string, number>(), bindings: new Map<string, number>() };

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { registry, bindings } = context.cluster;
    const note = (times: Map<string, number>, name: string, exists: unknown): unknown =>
      exists ? times.set(name, performance.now()) : times.delete(name);
    registry.onChange((node) => note(this.#changedAt.nodes, node, registry.member(node)));
    bindings.onChange((name, now, before) => {
      const [holder, former] = [now?.spec.nodes[0], before?.spec.nodes[0]];
      if (holder === former) return;
      note(this.#changedAt.bindings, name, holder);
      // A node can reboot before its Lease expires, and then the failover is the only sign of that.
      if (holder && former) note(this.#changedAt.nodes, former, registry.member(former));
    });
    if (context.settings.rebalanceSeconds > 0) queue.add('all');
  }

  protected async reconcile(): Promise<Outcome> {
    const { cluster, settings } = this.context;
    const periodMs = settings.rebalanceSeconds * 1000;
    const bindings = cluster.bindings.values();
    const { results, workedMs } = await mapInTurns(bindings, ADDRESSES_PER_TURN, (each) => this.#held(each));
    const [move] = planRebalance(results.filter((held) => held !== undefined));
    if (move) await this.#requestMove(move);
    const restMs = move ? 0 : Math.min(periodMs, workedMs * REST_FACTOR);
    return { againInMs: Math.max(restMs, periodMs / MOVES_PER_PERIOD) };
  }

  async #requestMove({ address, to }: Move): Promise<void> {
    const { cluster, client } = this.context;
    const binding = cluster.bindings.get(bindingName(parseAddress(address)!));
    // Check again, as the VipBinding may have changed during the search.
    if (!binding || !this.#held(binding)?.targets.includes(to)) return;
    const request = { [Annotation.moveTo]: to, [Annotation.rebalancing]: 'true' };
    const metadata = { ...binding.metadata, annotations: { ...binding.metadata.annotations, ...request } };
    cluster.bindings.learn(await client.replace(Kinds.binding, { ...binding, metadata }));
  }

  #held(binding: VipBinding): MovableAddress | undefined {
    const { cluster, settings } = this.context;
    const steadySince = performance.now() - settings.rebalanceSeconds * 1000;
    const isSteady = (times: Map<string, number>, name: string): boolean =>
      (times.get(name) ?? Infinity) <= steadySince;
    const mayMove = (ends: boolean): boolean => !ends && isSteady(this.#changedAt.bindings, binding.metadata.name);
    const held = heldOf(binding, cluster.registry.members, cluster, mayMove);
    return held && { ...held, targets: held.targets.filter((node) => isSteady(this.#changedAt.nodes, node)) };
  }
}
