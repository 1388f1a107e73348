import { type Address, contains, FAMILIES, type Family } from '../../../api/values/address.ts';
import { lastPortOf } from '../../../core/egress/port-slices.ts';
import type { Logger } from '../../../lib/log.ts';
import { Queue } from '../../../lib/queue.ts';
import { same } from '../../../lib/same.ts';
import { type Flow, readFlowsFrom, sendDeletions } from '../../linux/conntrack.ts';
import { NETLINK_NETFILTER } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import { PROTOCOLS } from '../../linux/nftables/sets.ts';
import type { EgressPods } from './plan.ts';

/** What one claim has its pods do. */
interface Translation extends EgressPods {
  firstPort: number;
}

function isTaken({ to, inside }: Translation, destination: Address): boolean {
  const has = (ranges: Translation['inside']): boolean => ranges.some((range) => contains(range, destination));
  return !has(inside) && (!to || has(to));
}

/** `vips` are those that the pod leaves from, or has. */
function isStale({ original, reply }: Flow, now: Translation[], vips: Set<string>): boolean {
  const wanted = now.filter((each) => isTaken(each, original.destination));
  const fits = ({ vip, firstPort }: Translation): boolean =>
    vip.text === reply.destination.text && firstPort <= reply.port && reply.port <= lastPortOf(firstPort);
  if (vips.has(reply.destination.text)) return !wanted.some(fits);
  // A TCP connection from before still works, and would be broken for nothing.
  return wanted.length > 0 && original.protocol !== PROTOCOLS.TCP && reply.source.text === original.destination.text;
}

/**
 * A flow keeps the source that its first packet got. When a pod's egress changes, this deletes its flows that no reply
 * could reach any more, and its UDP flows and pings that began too early.
 */
export class EgressFlows {
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #queue: Queue;
  /** By claim and family. */
  readonly #inForce = new Map<string, Translation>();
  readonly #pending = new Map<string, Translation | undefined>();
  /** What was in force and what is, wherever they differ. */
  readonly #changed: Record<Family, EgressPods[]> = { IPv4: [], IPv6: [] };

  constructor(log: Logger) {
    this.#queue = new Queue('egress-flows', 1, log);
  }

  start(signal: AbortSignal): void {
    this.#queue.start((family) => this.#delete(family as Family), signal);
  }

  /** With no `firstPort`, these pods do not leave from the address. */
  note(claim: string, egress: EgressPods, firstPort: number | undefined): void {
    this.#pending.set(`${claim} ${egress.vip.family}`, firstPort === undefined ? undefined : { ...egress, firstPort });
  }

  /** Call it when the kernel has all that was noted. */
  follow(): void {
    for (const [key, now] of this.#pending) {
      const before = this.#inForce.get(key);
      if (same(now, before)) continue;
      if (now) this.#inForce.set(key, now);
      else this.#inForce.delete(key);
      for (const each of [before, now]) if (each) this.#changed[each.vip.family].push(each);
    }
    this.#pending.clear();
    this.#queue.addAll(FAMILIES.filter((family) => this.#changed[family].length > 0));
  }

  async #delete(family: Family): Promise<void> {
    const changed = [...this.#changed[family]];
    const vips = new Set(changed.map(({ vip }) => vip.text));
    const byPod = new Map<string, Translation[]>();
    for (const each of this.#inForce.values())
      for (const { text } of each.pods) byPod.set(text, [...(byPod.get(text) ?? []), each]);
    const deletions = await readFlowsFrom(
      this.#socket,
      family,
      changed.flatMap(({ pods }) => pods),
      (flow) => (isStale(flow, byPod.get(flow.original.source.text) ?? [], vips) ? flow.deletion() : undefined),
    );
    await sendDeletions(this.#socket, deletions);
    this.#changed[family].splice(0, changed.length);
  }
}
