import { type Address, FAMILIES } from '../../api/values/address.ts';
import type { Logger } from '../../lib/log.ts';
import { type Outcome, Queue } from '../../lib/queue.ts';
import { same } from '../../lib/same.ts';
import { SetMap } from '../../lib/set-map.ts';
import { TokenBucket } from '../../lib/token-bucket.ts';
import { deleteFlows, endpointKey, type FlowKind } from '../linux/conntrack.ts';
import { NETLINK_NETFILTER } from '../linux/netlink.ts';
import { NetlinkSocket } from '../linux/netlink-socket.ts';
import type { Firewall } from './firewall/firewall.ts';
import { keyOfTracked } from './firewall/handover/flow-keys.ts';
import { pinRoute } from './firewall/handover/pins.ts';
import type { Listener } from './listeners.ts';
import type { Target } from './targets.ts';

/** Each search reads the kernel's whole table. A TCP client repeats its first packet only after a second anyway. */
const TCP_SEARCHES = { everyMs: 1000, atOnce: 4 };

/**
 * Where a listener's flows may lead, as `endpointKey`s and `pinRoute`s. With `anyBut`, any translation will do, but for a
 * connection that still waits for one of those backends: its next SYN should get another. With `within`, it must be to one of those.
 */
type Backends = { endpoints: string[]; pins: string[] } | { anyBut: string[]; within?: string[]; pins?: undefined };

/** The flows of an address that is not guarded may be a stranger's. */
type Rules = Pick<Firewall, 'isGuarded' | 'keepPins' | 'forgetFlows'>;

/** The listeners of one family and protocol, by `endpointKey`. */
interface Listeners extends FlowKind {
  /** Changes that the kernel may not have yet. */
  pending: Map<string, Listener | undefined>;
  inForce: Map<string, Backends>;
  changed: Set<string>;
}

/** A TCP packet that is handed to a node before it has the rules leaves an entry, which blocks the client's port. */
const isFollowed = (listener: Listener | undefined): listener is Listener =>
  listener?.protocol === 'UDP' ||
  (listener?.protocol === 'TCP' && !!(listener.route ?? listener.leftOut ?? listener.permitted));

function backendsOf({ vip, protocol, port, lasting, leftOut = [], permitted, route }: Listener): Backends {
  const keysOf = (targets: Target[]): string[] => targets.map((target) => endpointKey(target.address, target.port));
  if (!lasting || protocol === 'TCP') return { anyBut: keysOf(leftOut), within: permitted && keysOf(permitted).sort() };
  const pins = route ? lasting.flatMap(({ via }) => (via ? pinRoute(vip, port, via) : [])) : [];
  return { endpoints: keysOf(lasting), pins: [...new Set(pins)] };
}

/**
 * A steady UDP sender keeps its conntrack entry for ever, and with it whatever translation its first packet got. This
 * deletes the entries and the pins of changed listeners that lead somewhere else than they should, and leaves live flows
 * alone. It has its own queue and socket, so nothing waits for it.
 */
export class StaleFlows {
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #queue: Queue;
  readonly #rules: Rules;
  readonly #byVip = new SetMap<string, Listener>();
  readonly #tcpSearches = new TokenBucket(TCP_SEARCHES.everyMs, TCP_SEARCHES.atOnce);
  readonly #kinds = new Map<string, Listeners>();

  constructor(rules: Rules, log: Logger) {
    this.#rules = rules;
    this.#queue = new Queue('flows', 1, log);
    for (const family of FAMILIES) {
      for (const protocol of ['UDP', 'TCP'] as const)
        this.#kinds.set(`${family} ${protocol}`, {
          family,
          protocol,
          pending: new Map(),
          inForce: new Map(),
          changed: new Set(),
        });
    }
  }

  start(signal: AbortSignal): void {
    this.#queue.start((kind) => this.#delete(this.#kinds.get(kind)!), signal);
  }

  noteListener(now: Listener | undefined, before: Listener | undefined): void {
    const { vip, protocol, port } = (now ?? before)!;
    const pending = this.#kinds.get(`${vip.family} ${protocol}`)?.pending;
    if (isFollowed(before)) {
      this.#byVip.delete(vip.text, before);
      pending?.set(endpointKey(vip, port), undefined);
    }
    if (isFollowed(now)) {
      this.#byVip.add(vip.text, now);
      pending?.set(endpointKey(vip, port), now);
    }
  }

  /** The address has come to be guarded, or has ceased to be. */
  noteGuard(vip: Address): void {
    for (const listener of this.#byVip.get(vip.text)) this.noteListener(listener, listener);
  }

  /** Call it when the kernel has all that was noted. */
  follow(): void {
    for (const [kind, { protocol, pending, inForce, changed }] of this.#kinds) {
      for (const [key, listener] of pending) {
        const backends = listener && this.#rules.isGuarded(listener.vip) ? backendsOf(listener) : undefined;
        if (same(backends, inForce.get(key))) continue;
        if (backends) inForce.set(key, backends);
        else inForce.delete(key);
        if (!backends && protocol === 'TCP') continue;
        changed.add(key);
        this.#queue.add(kind);
      }
      pending.clear();
    }
  }

  /** Flows that began while the rules were missing were never translated. */
  recheck(): void {
    for (const [kind, { inForce, changed }] of this.#kinds) {
      for (const listener of inForce.keys()) changed.add(listener);
      this.#queue.add(kind);
    }
  }

  async #delete(kind: Listeners): Promise<Outcome> {
    const { family, protocol, inForce } = kind;
    if (kind.changed.size === 0) return;
    const waitMs = protocol === 'TCP' ? this.#tcpSearches.take(performance.now()) : 0;
    if (waitMs > 0) return { againInMs: waitMs };
    const changed = new Set(kind.changed);
    kind.changed.clear();
    try {
      if (protocol === 'UDP') {
        const pins = [...inForce.values()].flatMap((each) => each.pins ?? []);
        await this.#rules.keepPins(family, new Set(pins));
      }
      const direct = new Set<string>();
      await deleteFlows(this.#socket, kind, (listener, leadsTo, flow) => {
        if (!changed.has(listener)) return false;
        const backends = inForce.get(listener);
        if (!backends) return protocol === 'UDP';
        const backend = leadsTo() ?? '';
        if (!backends.pins && backend === listener) return true;
        const isStale = backends.pins
          ? !backends.endpoints.includes(backend)
          : backends.within?.includes(backend) === false || (backends.anyBut.includes(backend) && !flow().isAnswered);
        if (isStale && backends.pins?.length !== 0) direct.add(keyOfTracked(flow()));
        return isStale;
      });
      await this.#rules.forgetFlows(direct);
    } catch (error) {
      for (const listener of changed) kind.changed.add(listener);
      throw error;
    }
  }
}
