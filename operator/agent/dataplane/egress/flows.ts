import type { Socket } from '../../../api/claim.ts';
import { type Address, contains, FAMILIES, type Family, type Range } from '../../../api/values/address.ts';
import { lastPortOf } from '../../../core/egress/port-slices.ts';
import type { Logger } from '../../../lib/log.ts';
import { Queue } from '../../../lib/queue.ts';
import { same } from '../../../lib/same.ts';
import { type Flow, readFlowsFrom, sendDeletions } from '../../linux/conntrack.ts';
import { NETLINK_NETFILTER } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import { PROTOCOLS } from '../../linux/nftables/sets.ts';
import type { PodEgress } from './plan.ts';

const isAmong = (ranges: Range[] | undefined, address: Address): boolean =>
  !ranges || ranges.some((range) => contains(range, address));

/**
 * `departure` is that of the flow's source address. `vips` are the VIPs that some pod leaves from, or has left from.
 */
function isStale({ original, reply }: Flow, departure: PodEgress | undefined, vips: Set<string>): boolean {
  const { source, destination, protocol, sourcePort } = original;
  if (vips.has(source.text) || reply.source.text !== destination.text) return false;
  const isTaken = !!departure && !isAmong(departure.inside, destination) && isAmong(departure.to, destination);
  // A TCP connection from before the pod was selected still works, so it is kept.
  if (!vips.has(reply.destination.text)) return isTaken && protocol !== PROTOCOLS.TCP;
  if (!isTaken || departure.vip?.text !== reply.destination.text) return true;
  const { sockets, admits, firstPort = Infinity } = departure;
  const isSocket = (each: Socket): boolean => PROTOCOLS[each.protocol] === protocol && each.targetPort === sourcePort;
  const port = isAmong(admits, destination) ? sockets.find(isSocket)?.port : undefined;
  if (port && (port === reply.port || protocol !== PROTOCOLS.TCP)) return port !== reply.port;
  return reply.port < firstPort || reply.port > lastPortOf(firstPort);
}

/**
 * A flow keeps the SNAT of its first packet. When a pod's egress changes or the pod goes, this class deletes the pod's
 * flows that no reply could reach any more, and its UDP flows and pings that began before the rules.
 */
export class EgressFlows {
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #queue: Queue;
  #followed: PodEgress[] = [];
  /** The departures in force, by the pod's address. */
  #inForce = new Map<string, PodEgress>();
  /** The pods and VIPs whose flows are to be looked at. */
  readonly #changed: Record<Family, { pod?: Address; vip?: Address }[]> = { IPv4: [], IPv6: [] };
  readonly #newVips: Address[] = [];
  readonly #onDeleted: () => void;

  constructor(onDeleted: () => void, log: Logger) {
    this.#onDeleted = onDeleted;
    this.#queue = new Queue('egress-flows', 1, log);
  }

  start(signal: AbortSignal): void {
    this.#queue.start((family) => this.#delete(family as Family), signal);
  }

  /** Has a new VIP's flows checked, as a pod may have left some behind while no agent ran. */
  noteVip(vip: Address): void {
    this.#newVips.push(vip);
  }

  /** Whether the kernel may still have flows that a pod with this address has begun from a VIP. */
  mayRemain({ text, family }: Address): boolean {
    return this.#inForce.has(text) || this.#changed[family].some(({ pod }) => pod?.text === text);
  }

  /** Queues the deletion of stale flows. Call it once the rules for `departures` are committed. */
  follow(departures: PodEgress[]): void {
    for (const vip of this.#newVips.splice(0)) this.#changed[vip.family].push({ vip });
    if (departures !== this.#followed) {
      const before = this.#inForce;
      this.#followed = departures;
      this.#inForce = new Map(departures.map((each) => [each.pod.address.text, each]));
      for (const [key, { pod, vip }] of [...before, ...this.#inForce])
        if (!same(this.#inForce.get(key), before.get(key)))
          this.#changed[pod.address.family].push({ pod: pod.address, vip });
    }
    this.#queue.addAll(FAMILIES.filter((family) => this.#changed[family].length > 0));
  }

  async #delete(family: Family): Promise<void> {
    const changed = [...this.#changed[family]];
    const vips = new Set([...changed, ...this.#followed].flatMap(({ vip }) => vip?.text ?? []));
    const deletions = await readFlowsFrom(
      this.#socket,
      family,
      changed.flatMap(({ pod, vip }) => [pod, vip].filter((address) => !!address)),
      (flow) => (isStale(flow, this.#inForce.get(flow.original.source.text), vips) ? flow.deletion() : undefined),
    );
    await sendDeletions(this.#socket, deletions);
    this.#changed[family].splice(0, changed.length);
    this.#onDeleted();
  }
}
