import { agentLeaseName, nodeOfLease } from '../api/agent-report.ts';
import { Kinds } from '../api/kinds.ts';
import { keyOf } from '../api/kubernetes.ts';
import type { Outcome } from '../kube/queue.ts';
import type { Context } from './context.ts';

/** Notices agents that are gone, and deletes the Leases of nodes that are gone too. Keys are node names. */
export class LeaseReconciler {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
    const { cluster, queues } = context;
    cluster.leases.onChange((_, lease) => lease && queues.leases.add(nodeOfLease(lease)));
    cluster.nodes.onChange((name, node) => !node && queues.leases.add(name));
  }

  async reconcile(node: string): Promise<Outcome> {
    const { cluster, client, settings } = this.#context;
    const name = { namespace: settings.namespace, name: agentLeaseName(node) };
    const lease = cluster.leases.get(keyOf(name));
    if (!lease) return;
    const left = cluster.roster.msLeft(node);
    if (left !== undefined && left > 0) return { againInMs: left };

    // It may be the watch that fell silent, and not the agent.
    const fresh = await client.get(Kinds.lease, name);
    if (fresh && fresh.spec?.renewTime !== lease.spec?.renewTime) return cluster.leases.learn(fresh);
    cluster.roster.markGone(node);
    if (fresh && !cluster.nodes.get(node)) await client.delete(Kinds.lease, fresh);
  }
}
