import { Kinds } from '../../api/kinds.ts';
import { someOf } from '../../api/values/text.ts';
import type { Queue } from '../../lib/queue.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';

/** Records an Event on a Node when the first agent evicts it, and another when no agent evicts it any more. */
export class EvictionReporter extends Reconciler {
  readonly #evicted = new Set<string>();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    context.cluster.registry.on('eviction', (node) => queue.add(node));
  }

  protected reconcile(name: string): Promise<void> {
    const { cluster, events } = this.context;
    const [witnesses, wasEvicted] = [cluster.registry.evictedBy(name).sort(), this.#evicted.delete(name)];
    if (witnesses.length > 0) this.#evicted.add(name);
    const node = cluster.nodes.get(name);
    if (node && wasEvicted !== witnesses.length > 0) {
      const subject = { kind: Kinds.node, metadata: node.metadata };
      const message = `${name} answers no heartbeat of ${someOf(witnesses)}, so its pods get no new connections`;
      if (wasEvicted) events.record('Normal', subject, { reason: 'NodeAnswers', message: `${name} answers again` });
      else events.record('Warning', subject, { reason: 'NodeSilent', message });
    }
    return Promise.resolve();
  }
}
