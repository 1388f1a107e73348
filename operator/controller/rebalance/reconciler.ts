import { Kinds } from '../../api/kinds.ts';
import { Annotation } from '../../api/names.ts';
import { bindingName, parseAddress } from '../../api/values/address.ts';
import { heldOf } from '../../core/placement/held.ts';
import { type Held, planRebalance } from '../../core/placement/rebalance.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';

/** In the time that a node must have been steady, at most this many addresses move. */
const MOVES_PER_PERIOD = 30;

/** Evens out the holders, one address at a time, and only where a move ends no connection. */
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
      // A reboot can be over before the Lease lapses, and then only the failover tells of it.
      if (holder && former) note(this.#changedAt.nodes, former, registry.member(former));
    });
    if (context.settings.rebalanceSeconds > 0) queue.add('all');
  }

  protected async reconcile(): Promise<Outcome> {
    const { cluster, client, events, settings } = this.context;
    const periodMs = settings.rebalanceSeconds * 1000;
    const [move] = cluster.registry.hasOldAgents ? [] : planRebalance(this.#held(performance.now() - periodMs));
    const binding = move && cluster.bindings.get(bindingName(parseAddress(move.address)!));
    if (binding) {
      const annotations = { ...binding.metadata.annotations, [Annotation.moveTo]: move.to };
      const metadata = { ...binding.metadata, annotations };
      cluster.bindings.learn(await client.replace(Kinds.binding, { ...binding, metadata }));
      const message = `${move.address} is to move from ${move.from} to ${move.to}, which is preferred or holds fewer`;
      events.record('Normal', { kind: Kinds.binding, metadata }, { reason: 'Rebalanced', message });
    }
    return { againInMs: periodMs / MOVES_PER_PERIOD };
  }

  #held(steadySince: number): Held[] {
    const { cluster } = this.context;
    const isSteady = (times: Map<string, number>, name: string): boolean =>
      (times.get(name) ?? Infinity) <= steadySince;
    return cluster.bindings.values().flatMap((binding) => {
      const mayMove = (ends: boolean): boolean => !ends && isSteady(this.#changedAt.bindings, binding.metadata.name);
      const held = heldOf(binding, cluster.registry.members, cluster, mayMove);
      return held ? { ...held, targets: held.targets.filter((node) => isSteady(this.#changedAt.nodes, node)) } : [];
    });
  }
}
