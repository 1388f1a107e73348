import { FAMILIES, type Family } from '../../api/values/address.ts';
import type { Logger } from '../../lib/log.ts';
import { Queue } from '../../lib/queue.ts';
import { SetMap } from '../../lib/set-map.ts';
import { endpointKey } from '../linux/conntrack.ts';
import { clientRoute } from './firewall/affinity-rules.ts';
import type { Firewall } from './firewall/firewall.ts';
import type { NodeListener } from './listeners.ts';

type AffinityStore = Pick<Firewall, 'keepClients'>;

const podsOf = ({ targets = [], localTargets = [] }: NodeListener): Set<string> =>
  new Set([...targets, ...localTargets].map(({ address, port }) => endpointKey(address, port)));

/** Makes a node forget the clients with an affinity to a pod that no longer takes new connections. */
export class StaleClients {
  readonly #queue: Queue;
  readonly #rules: AffinityStore;
  readonly #byRoute = { IPv4: new SetMap<string, NodeListener>(), IPv6: new SetMap<string, NodeListener>() };
  readonly #pending = new Set<Family>();

  constructor(rules: AffinityStore, log: Logger) {
    this.#rules = rules;
    this.#queue = new Queue('clients', 1, log);
  }

  start(signal: AbortSignal): void {
    this.#queue.start((family) => this.#delete(family as Family), signal);
  }

  noteListener(now: NodeListener | undefined, before: NodeListener | undefined): void {
    const [fresh, old] = [now, before].map((each) => (each?.affinitySeconds ? each : undefined));
    if (!fresh && !old) return;
    const { vip, port } = (fresh ?? old)!;
    if (old) this.#byRoute[vip.family].delete(clientRoute(vip, port), old);
    if (fresh) this.#byRoute[vip.family].add(clientRoute(vip, port), fresh);
    const kept = fresh && podsOf(fresh);
    // A new listener may find affinity entries that an earlier agent has left.
    if (!old || [...podsOf(old)].some((pod) => !kept?.has(pod))) this.#pending.add(vip.family);
  }

  /** Queues the deletion of stale affinity entries. Call it once the noted changes are committed. */
  follow(): void {
    this.#queue.addAll(FAMILIES.filter((family) => this.#pending.delete(family)));
  }

  #delete(family: Family): Promise<void> {
    const pods = new Map<NodeListener, Set<string>>();
    const has = (listener: NodeListener, pod: string): boolean =>
      (pods.get(listener) ?? pods.set(listener, podsOf(listener)).get(listener)!).has(pod);
    return this.#rules.keepClients(family, (route, pod) =>
      this.#byRoute[family].get(route).some((listener) => has(listener, pod)),
    );
  }
}
