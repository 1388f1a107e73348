import { agentLeaseName, nodeOfLease } from '../../api/agent-report.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { KUBELET_LEASE_NAMESPACE, Label } from '../../api/names.ts';
import { fellSilentTogether } from '../../core/placement/node-conditions.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';

const CUT_OFF_RECHECK = { againInMs: 15_000 };

/** Marks an agent as gone when its Lease expires, and deletes the Lease and the BerthNode if the Node is gone too. */
export class NodeReconciler extends Reconciler {
  readonly #cutOff = new Set<string>();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { leases, nodes, berthNodes } = context.cluster;
    leases.onChange((_, now, before) => queue.add(nodeOfLease((now ?? before)!)));
    nodes.onChange((name, now, before) => !(now && before) && queue.add(name));
    berthNodes.onChange((name, now, before) => !(now && before) && queue.add(name));
  }

  protected async reconcile(node: string): Promise<Outcome> {
    const { cluster, client, settings } = this.context;
    const { registry, leases, nodes, berthNodes } = cluster;
    const name = { namespace: settings.namespace, name: agentLeaseName(node) };
    const wasCutOff = this.#cutOff.delete(node);
    if (!nodes.get(node) && !leases.get(keyOf(name)) && !berthNodes.get(node)) return registry.forget(node);
    const left = registry.msLeft(node) ?? 0;
    if (left > 0) return { againInMs: left };

    const kubelet = await client.get(Kinds.lease, { namespace: KUBELET_LEASE_NAMESPACE, name: node });
    // Read the Lease directly, in case the watch has stalled and the agent is still renewing.
    const lease = await client.get(Kinds.lease, name);
    if (lease?.metadata.labels?.[Label.agent] !== undefined) leases.learn(lease);
    const renewedFor = registry.msLeft(node) ?? 0;
    if (renewedFor > 0) return { againInMs: renewedFor };
    if (fellSilentTogether(lease, kubelet)) this.#cutOff.add(node);
    // The kubelet may reconnect just before the agent, so the node counts as cut off for one more check.
    const isCutOff = wasCutOff || this.#cutOff.has(node);
    if (lease) registry.markGone(node, isCutOff);
    else registry.forget(node);
    if (nodes.get(node)) return isCutOff ? CUT_OFF_RECHECK : undefined;
    const berthNode = berthNodes.get(node);
    if (berthNode) await client.delete(Kinds.berthNode, berthNode);
    if (lease) await client.delete(Kinds.lease, lease);
  }
}
