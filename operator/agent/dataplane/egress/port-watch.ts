import type { Exhaustion } from '../../../api/agent-report.ts';
import { type Address, FAMILIES } from '../../../api/values/address.ts';
import { SLICE_PORTS } from '../../../core/egress/port-slices.ts';
import { Counts } from '../../../lib/counts.ts';
import type { Logger } from '../../../lib/log.ts';
import { type Outcome, Queue } from '../../../lib/queue.ts';
import { same } from '../../../lib/same.ts';
import { readFailedInserts, readFlowsFrom, type Tuple } from '../../linux/conntrack.ts';
import { NETLINK_NETFILTER } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import { PROTOCOLS } from '../../linux/nftables/sets.ts';
import { egressDrops } from '../../metrics.ts';
import { orAbsent } from '../../../lib/or-absent.ts';

const CHECK_MS = 5000;
/** Port exhaustion stays in the report for this long, so that a recurring one causes a single Event. */
const REPORTED_MS = 60_000;
const MOST_REPORTED = 20;
/** The kernel tries only some of the ports, and so begins to fail before all are in use. */
const NEARLY_ALL = SLICE_PORTS * 0.75;

function destinationOf({ protocol, destination: { family, text }, port }: Tuple): string {
  const name = (['TCP', 'UDP'] as const).find((each) => PROTOCOLS[each] === protocol);
  return name ? `${family === 'IPv6' ? `[${text}]` : text}:${port}/${name}` : `${text}/ICMP`;
}

/**
 * Detects when the node's SNAT source ports run out. The kernel only counts the resulting drops, in conntrack's
 * `insert_failed`. When that count rises, this class looks for a destination that uses nearly all ports.
 */
export class PortWatch {
  exhausted?: Exhaustion[];
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  /** The VIPs that pods of this node leave from. */
  readonly #inUse: () => Address[];
  readonly #onChange: () => void;
  readonly #queue: Queue;
  /** When each exhaustion was last seen, by `address destination`. */
  readonly #lastSeen = new Map<string, number>();
  /** The last reading of `insert_failed`. Absent while no pod here leaves from a VIP. */
  #failedInserts?: number;

  constructor(inUse: () => Address[], onChange: () => void, log: Logger) {
    this.#inUse = inUse;
    this.#onChange = onChange;
    this.#queue = new Queue('source-ports', 1, log);
  }

  start(signal: AbortSignal): void {
    this.#queue.start(() => this.#check(), signal);
  }

  wake(): void {
    if (this.#failedInserts === undefined) this.#queue.add('all');
  }

  async #check(): Promise<Outcome> {
    const [count, before] = [await readFailedInserts(this.#socket), this.#failedInserts];
    const full = count > (before ?? count) ? await this.#findFull() : [];
    if (full.length > 0) egressDrops.inc(count - before!);
    const [now, isInUse] = [performance.now(), this.#inUse().length > 0];
    this.#failedInserts = isInUse ? count : undefined;
    for (const key of full) this.#lastSeen.set(key, now);
    for (const [key, at] of this.#lastSeen) if (!isInUse || now - at > REPORTED_MS) this.#lastSeen.delete(key);
    this.#report();
    return isInUse ? { againInMs: CHECK_MS } : undefined;
  }

  async #findFull(): Promise<string[]> {
    const flows = new Counts<string>();
    for (const family of FAMILIES) {
      const all = this.#inUse().filter((vip) => vip.family === family);
      const vips = new Set(all.map(({ text }) => text));
      if (all.length === 0) continue;
      await readFlowsFrom(this.#socket, family, all, ({ original, reply: { destination } }) => {
        if (vips.has(destination.text)) flows.add(`${destination.text} ${destinationOf(original)}`, 1);
      });
    }
    return [...flows.keys()].filter((key) => flows.get(key)! >= NEARLY_ALL);
  }

  #report(): void {
    const list = [...this.#lastSeen.keys()].slice(0, MOST_REPORTED).map((key) => {
      const [address = '', destination = ''] = key.split(' ');
      return { address, destination };
    });
    const exhausted = orAbsent(list);
    if (same(exhausted, this.exhausted)) return;
    this.exhausted = exhausted;
    this.#onChange();
  }
}
