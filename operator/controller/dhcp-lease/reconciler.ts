import type { DhcpLease } from '../../api/dhcp-lease.ts';
import { Kinds } from '../../api/kinds.ts';
import { identityOf, leaseNameOf } from '../../core/dhcp/identity.ts';
import { unanswered } from '../../core/dhcp/schedule.ts';
import { chooseSpeaker } from '../../core/dhcp/speaker.ts';
import { selectsOn } from '../../core/placement/node-changes.ts';
import type { Outcome, Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';
import { Reconciler } from '../reconciler.ts';

/** How long a node may get no answer from the DHCP server before another node tries. */
const TURN_MS = 30_000;
const LOOK_AGAIN = { againInMs: 5000 };
const NO_NODE = "no node with a live agent is on the pool's interface";

/** Assigns each DhcpLease a node to run its DHCP client. If no node can, it writes the failure to the status itself. */
export class DhcpLeaseReconciler extends Reconciler {
  readonly #failingSince = new Map<string, number>();

  constructor(context: Context, queue: Queue) {
    super(context, queue);
    const { cluster } = context;
    cluster.dhcpLeases.onChange((name) => queue.add(name));
    cluster.bindings.onChange((_, binding) => {
      const record = binding?.spec.record;
      if (record?.source.dhcp) queue.add(leaseNameOf(record.key));
    });
    cluster.onInventoryChange(() => queue.addAll(cluster.dhcpLeases.keys()));
    cluster.onNodeChange((node, change) => {
      const isConcerned = ({ spec }: DhcpLease): boolean =>
        change.is === 'failure'
          ? spec.node === node
          : selectsOn(cluster.inventory.pools.named(spec.pool)?.spec.nodeSelector, change.keys);
      queue.addAll(cluster.dhcpLeases.values().flatMap((lease) => (isConcerned(lease) ? lease.metadata.name : [])));
    });
  }

  protected async reconcile(name: string): Promise<Outcome> {
    const { cluster, client } = this.context;
    const lease = cluster.dhcpLeases.get(name);
    const since = lease?.status?.failure ? (this.#failingSince.get(name) ?? performance.now()) : undefined;
    if (since === undefined) this.#failingSince.delete(name);
    else this.#failingSince.set(name, since);
    if (!lease) return this.#restore(name);

    // A lease whose pool is gone keeps its settings.
    const { interface: link, nodeSelector } = cluster.inventory.pools.named(lease.spec.pool)?.spec ?? {
      interface: lease.spec.interface,
    };
    const isStuck = performance.now() - (since ?? Infinity) > TURN_MS;
    const node = chooseSpeaker(
      cluster.registry.members,
      { interface: link, nodeSelector },
      { current: lease.spec.node, isStuck },
    );
    const spec = { ...lease.spec, interface: link, node };
    if (!same(spec, lease.spec)) {
      this.#failingSince.delete(name);
      return cluster.dhcpLeases.learn(await client.replace(Kinds.dhcpLease, { ...lease, spec }));
    }
    if (!node) await this.#reportNoNode(lease);
    return since === undefined ? undefined : LOOK_AGAIN;
  }

  /** Recreates a DhcpLease that was deleted while its address is in use, as the lease would expire unnoticed. */
  async #restore(name: string): Promise<void> {
    const { cluster, client } = this.context;
    const binding = cluster.bindingsOnLease(name).find(({ spec }) => !spec.released)?.spec;
    if (!binding?.record) return;
    const { pool, address, record, owner } = binding;
    const spec = { ...identityOf(record.key, owner), pool, address, interface: binding.interface };
    cluster.dhcpLeases.learn(await client.create(Kinds.dhcpLease, { metadata: { name }, spec }));
  }

  async #reportNoNode(lease: DhcpLease): Promise<void> {
    const status = unanswered(lease.status ?? {}, NO_NODE, Date.now());
    if (same(status, lease.status)) return;
    this.context.cluster.dhcpLeases.learn(
      await this.context.client.replace(Kinds.dhcpLease, { ...lease, status }, 'status'),
    );
  }
}
