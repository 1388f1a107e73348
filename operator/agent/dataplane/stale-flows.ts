import { type Address, FAMILIES, type Family } from '../../api/values/address.ts';
import type { Logger } from '../../lib/log.ts';
import { Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import { deleteFlows, endpointKey } from '../linux/conntrack.ts';
import { NETLINK_NETFILTER } from '../linux/netlink.ts';
import { NetlinkSocket } from '../linux/netlink-socket.ts';
import type { Firewall } from './firewall/firewall.ts';
import { pinRoute } from './firewall/pins.ts';
import type { Listener } from './listeners.ts';

/** Where a UDP listener's flows may lead, as `endpointKey`s and `pinRoute`s, or that kube-proxy decides. */
type Backends = { endpoints: string[]; pins: string[] } | 'kube-proxy';

/** The flows of an address that is not guarded may be a stranger's. */
type Rules = Pick<Firewall, 'isGuarded' | 'keepPins'>;

function backendsOf({ vip, port, lasting, route }: Listener): Backends {
  if (!lasting) return 'kube-proxy';
  const pins = route ? lasting.flatMap(({ via }) => (via ? pinRoute(vip, port, via) : [])) : [];
  return { endpoints: lasting.map((target) => endpointKey(target.address, target.port)), pins: [...new Set(pins)] };
}

const byFamily = <T>(create: () => T): Record<Family, T> => ({ IPv4: create(), IPv6: create() });

/**
 * A steady UDP sender keeps its conntrack entry for ever, and with it whatever translation its first packet got. This
 * deletes the entries and the pins of changed listeners that lead somewhere else than they should, and leaves live flows alone. It
 * has its own queue and socket, so nothing waits for it.
 */
export class StaleFlows {
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #queue: Queue;
  readonly #rules: Rules;
  readonly #byVip = new SetMap<string, Listener>();
  /** Changes that the kernel may not have yet. Listeners go by `endpointKey`. */
  readonly #pending = byFamily(() => new Map<string, Listener | undefined>());
  readonly #inForce = byFamily(() => new Map<string, Backends>());
  readonly #changed = byFamily(() => new Set<string>());

  constructor(rules: Rules, log: Logger) {
    this.#rules = rules;
    this.#queue = new Queue('flows', 1, log);
  }

  start(signal: AbortSignal): void {
    this.#queue.start((family) => this.#delete(family as Family), signal);
  }

  noteListener(now: Listener | undefined, before: Listener | undefined): void {
    const { vip, protocol, port } = (now ?? before)!;
    if (protocol !== 'UDP') return;
    if (before) this.#byVip.delete(vip.text, before);
    if (now) this.#byVip.add(vip.text, now);
    this.#pending[vip.family].set(endpointKey(vip, port), now);
  }

  /** The address has come to be guarded, or has ceased to be. */
  noteGuard(vip: Address): void {
    for (const listener of this.#byVip.get(vip.text)) this.noteListener(listener, listener);
  }

  /** Call it when the kernel has all that was noted. */
  follow(): void {
    for (const family of FAMILIES) {
      const inForce = this.#inForce[family];
      for (const [key, listener] of this.#pending[family]) {
        const backends = listener && this.#rules.isGuarded(listener.vip) ? backendsOf(listener) : undefined;
        if (same(backends, inForce.get(key))) continue;
        if (backends) inForce.set(key, backends);
        else inForce.delete(key);
        this.#changed[family].add(key);
        this.#queue.add(family);
      }
      this.#pending[family].clear();
    }
  }

  /** Flows that began while the rules were missing were never translated. */
  recheck(): void {
    for (const family of FAMILIES) {
      for (const listener of this.#inForce[family].keys()) this.#changed[family].add(listener);
      this.#queue.add(family);
    }
  }

  async #delete(family: Family): Promise<void> {
    const changed = this.#changed[family];
    if (changed.size === 0) return;
    this.#changed[family] = new Set();
    try {
      const pins = [...this.#inForce[family].values()].flatMap((each) => (each === 'kube-proxy' ? [] : each.pins));
      await this.#rules.keepPins(family, new Set(pins));
      await deleteFlows(this.#socket, family, (listener, leadsTo) => {
        if (!changed.has(listener)) return false;
        const backends = this.#inForce[family].get(listener);
        return backends === 'kube-proxy' ? leadsTo() === listener : !backends?.endpoints.includes(leadsTo() ?? '');
      });
    } catch (error) {
      for (const listener of changed) this.#changed[family].add(listener);
      throw error;
    }
  }
}
