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
import type { NodeListener } from './listeners.ts';
import type { Target } from './targets.ts';

/**
 * The rate limit on conntrack dumps for TCP, which walk the whole table. A client retransmits a SYN only after a second
 * anyway.
 */
const TCP_DUMP_RATE = { everyMs: 1000, atOnce: 4 };

/**
 * Where a listener's flows may lead, as `endpointKey`s and `pinRoute`s. With `anyBut`, any backend is valid, except
 * that an unanswered connection to a listed one is deleted, so that its next SYN gets another. With `within`, the
 * backend must also be in that list.
 */
type Backends = { endpoints: string[]; pins: string[] } | { anyBut: string[]; within?: string[]; pins?: undefined };

/** `isGuarded` is needed because the flows of an unguarded address may belong to something other than Berth. */
type PinStore = Pick<Firewall, 'isGuarded' | 'keepPins' | 'forgetFlows'>;

/** The listeners of one family and protocol, by `endpointKey`. */
interface Listeners extends FlowKind {
  /** Changes that the kernel may not have yet. */
  pending: Map<string, NodeListener | undefined>;
  inForce: Map<string, Backends>;
  changed: Set<string>;
}

/**
 * Whether a listener can have stale conntrack entries. A direct TCP listener can: a packet that is handed to a node
 * before it has the rules leaves an entry, which blocks the client's port.
 */
const canHaveStaleFlows = (listener: NodeListener | undefined): listener is NodeListener =>
  listener?.protocol === 'UDP' ||
  (listener?.protocol === 'TCP' && !!(listener.route ?? listener.leftOut ?? listener.permitted));

function backendsOf({ vip, protocol, port, lasting, leftOut = [], permitted, route }: NodeListener): Backends {
  const keysOf = (targets: Target[]): string[] => targets.map((target) => endpointKey(target.address, target.port));
  if (!lasting || protocol === 'TCP') return { anyBut: keysOf(leftOut), within: permitted && keysOf(permitted).sort() };
  const pins = route ? lasting.flatMap(({ via }) => (via ? pinRoute(vip, port, via) : [])) : [];
  return { endpoints: keysOf(lasting), pins: [...new Set(pins)] };
}

/**
 * A steady UDP sender keeps its conntrack entry for ever, and with it the DNAT of its first packet. When a listener
 * changes, this class deletes the entries and pins that lead to the wrong place, and leaves valid flows alone. It has
 * its own queue and socket, so nothing waits for it.
 */
export class StaleFlows {
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #queue: Queue;
  readonly #rules: PinStore;
  readonly #byVip = new SetMap<string, NodeListener>();
  readonly #tcpDumpBudget = new TokenBucket(TCP_DUMP_RATE.everyMs, TCP_DUMP_RATE.atOnce);
  readonly #kinds = new Map<string, Listeners>();

  constructor(rules: PinStore, log: Logger) {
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

  noteListener(now: NodeListener | undefined, before: NodeListener | undefined): void {
    const { vip, protocol, port } = (now ?? before)!;
    const pending = this.#kinds.get(`${vip.family} ${protocol}`)?.pending;
    if (canHaveStaleFlows(before)) {
      this.#byVip.delete(vip.text, before);
      pending?.set(endpointKey(vip, port), undefined);
    }
    if (canHaveStaleFlows(now)) {
      this.#byVip.add(vip.text, now);
      pending?.set(endpointKey(vip, port), now);
    }
  }

  /** Call it when an address becomes guarded or unguarded. */
  noteGuard(vip: Address): void {
    for (const listener of this.#byVip.get(vip.text)) this.noteListener(listener, listener);
  }

  /** Queues the deletion of stale flows. Call it once the noted changes are committed. */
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

  /** Checks all listeners again after a table was restored, as flows that began without the rules got no DNAT. */
  recheck(): void {
    for (const [kind, { inForce, changed }] of this.#kinds) {
      for (const listener of inForce.keys()) changed.add(listener);
      this.#queue.add(kind);
    }
  }

  async #delete(kind: Listeners): Promise<Outcome> {
    const { family, protocol, inForce } = kind;
    if (kind.changed.size === 0) return;
    const waitMs = protocol === 'TCP' ? this.#tcpDumpBudget.take(performance.now()) : 0;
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
