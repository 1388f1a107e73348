import { ArpProxies } from './arp-proxies.ts';
import { Heartbeats } from './heartbeats.ts';
import { type HeldAddress, Holder } from './holder.ts';
import { PeerMonitor } from './peer-monitor.ts';
import { type SegmentContext, nodeAt, roundsFor } from './segment-context.ts';
import { Standby, type WatchedAddress } from './standby.ts';
import { ROUNDS, TIMER_SLACK_MS, WAITS_MS } from './timings.ts';
import { type Assignment, BROADCAST_MAC, type Frame, type Neighbours, type Role } from './types.ts';

/** What a node keeps across a restart of its agent. */
export interface Memory {
  /** The highest epoch that this node has acted on, by VipBinding UID. */
  obeyed: Map<string, number>;
  /** The keys of `Answerers`. */
  answerers: Set<string>;
}

/** One family on one link of a node. Moves each address between three states: held, watched and neither. */
export class Segment {
  readonly holder: Holder;
  readonly standby: Standby;
  readonly monitor: PeerMonitor;
  readonly #context: SegmentContext;
  readonly #obeyed: Memory['obeyed'];
  readonly #heartbeats: Heartbeats;
  readonly #proxies: ArpProxies;
  /** The MACs of the other nodes, by their own addresses. */
  #owners = new Map<string, string>();

  constructor(context: SegmentContext, { obeyed, answerers }: Memory) {
    this.#context = context;
    this.#obeyed = obeyed;
    this.#heartbeats = new Heartbeats(context, answerers);
    this.#proxies = new ArpProxies(context);
    this.holder = new Holder(context, this.#heartbeats, (held, mac, now) => this.#yield(held, mac, now));
    this.standby = new Standby(context, this.#heartbeats, (watched, now) => this.#take(watched, now));
    this.monitor = new PeerMonitor(context, this.#heartbeats);
  }

  configure(neighbours: Neighbours, roundMs: number, now: number): void {
    const { neighbours: before, family } = this.#context;
    Object.assign(this.#context, { neighbours, roundMs });
    for (const node of before.nodes.keys()) if (!neighbours.nodes.has(node)) this.#heartbeats.forget(node);
    this.#owners = new Map(
      [...neighbours.nodes.values()].flatMap(({ mac, heartbeatAt }) =>
        heartbeatAt[family] ? [[heartbeatAt[family].text, mac]] : [],
      ),
    );
    this.#heartbeats.health.configure();
    this.standby.regroupAll();
    this.holder.configure();
    this.monitor.configure();
    if (before.mac !== neighbours.mac) this.holder.announceAll(now);
  }

  isBusyBefore(time: number): boolean {
    return this.monitor.isBusy || this.holder.isBusyBefore(time) || this.standby.isBusyBefore(time);
  }

  /** Whether a round has any work now. On an idle link, most have none. */
  hasRoundAt(now: number): boolean {
    return this.isBusyBefore(now + TIMER_SLACK_MS) || this.standby.heartbeatAt <= now + TIMER_SLACK_MS;
  }

  /** The nodes that answer ARP and no heartbeat. */
  arpOnly(now: number): string[] {
    return this.#heartbeats.answerers.arpOnly(now);
  }

  assign(assignment: Assignment, now: number): void {
    const held = this.holder.get(assignment.address.text);
    if (!held) return this.#standBy(assignment, now);
    // A holder that is no longer listed still waits for its successor; only an empty list withdraws the address.
    if (assignment.nodes.length === 0) return this.unassign(assignment);
    this.holder.update(held, assignment, now);
    this.#obeyed.set(assignment.id, held.epoch);
  }

  /** Takes charge of an address that an earlier run of the agent left on the interface. */
  adopt(assignment: Assignment, now: number): void {
    const epoch = this.#obeyed.get(assignment.id) ?? assignment.reportedEpoch ?? assignment.epoch;
    const search = { left: roundsFor(this.#context, ROUNDS.confirm), to: BROADCAST_MAC };
    this.standby.forget(assignment.address.text);
    this.holder.hold(assignment, { epoch, since: now, search });
    this.assign(assignment, now);
    this.#context.emit({ do: 'report', link: this.#context.link, address: assignment.address });
  }

  unassign({ address }: Assignment): void {
    if (this.holder.get(address.text)) this.#context.emit({ do: 'remove', link: this.#context.link, address });
    this.holder.forget(address.text);
    this.standby.forget(address.text);
  }

  added(key: string, now: number): void {
    const held = this.holder.get(key);
    if (held) this.holder.confirm(held, now);
  }

  /** A held address is not on the interface. It is added again only after a probe, as somebody may have taken it. */
  missing(key: string, cause: 'refused' | 'removed', now: number): void {
    const held = this.holder.get(key);
    if (!held || (cause === 'removed' && held.since === undefined)) return;
    this.holder.forget(key);
    const known = cause === 'refused' ? { notBefore: now + WAITS_MS.failedAdd } : { repair: true };
    this.#standBy(held.assignment, now, known);
    this.#context.emit({ do: 'report', link: this.#context.link, address: held.assignment.address });
  }

  /** Takes the frames of both families, as any frame shows that the link works. */
  hear(heard: Frame, now: number): void {
    if (!this.#isInUse) return;
    const isHeartbeat = heard.kind === 'heartbeat' || heard.kind === 'vouch';
    if (isHeartbeat && heard.family !== this.#context.family) return this.#heartbeats.health.hear(heard);
    const { mac, kind } = heard;
    const key = heard.address?.text ?? '';
    const isOurs = !!(this.standby.get(key) ?? this.holder.get(key));
    const node = kind === 'vouch' && nodeAt(this.#context, mac);
    if (node) this.#heartbeats.noteVouch(node, this.#owners.has(key) ? 'node' : 'holder', now);
    this.#heartbeats.health.hear(heard);
    const wasProxy = this.#proxies.has(mac);
    const frame = this.#proxies.sift(heard, isOurs, now);
    if (!wasProxy && this.#proxies.has(mac)) this.standby.forgetHolderAt(mac);
    if (!frame) return;
    this.holder.hear(frame, now);
    this.standby.hear(frame, now);
    this.monitor.hear(frame, now);
  }

  round(now: number, due: number): void {
    this.standby.round(now, due);
    this.holder.round(now);
    this.monitor.round(now, due);
  }

  beat(now: number): void {
    this.#heartbeats.health.beat(now, this.#isInUse);
    this.#proxies.beat(now);
    this.standby.beat(now);
    this.holder.beat(now);
  }

  roleOf(key: string, now: number): Role {
    const held = this.holder.get(key);
    if (held) return this.holder.roleOf(held, now);
    const holder = this.standby.get(key)?.holder;
    const isForeign = !!holder && !nodeAt(this.#context, holder) && !this.#proxies.isUnderTest(holder, now);
    const mac = this.#owners.get(key) ?? (isForeign ? holder : undefined);
    return mac ? { is: 'blocked', mac } : { is: 'none' };
  }

  get #isInUse(): boolean {
    return this.holder.size + this.standby.size + this.monitor.size > 0;
  }

  /**
   * Watches the address if this node is listed for it. Another node's own address is never watched, as a probe could
   * make that node give it up.
   */
  #standBy(assignment: Assignment, now: number, known?: Partial<WatchedAddress>): void {
    const { id, address, nodes, epoch, reportedEpoch = 0 } = assignment;
    if (!nodes.includes(this.#context.node) || this.#owners.has(address.text)) return this.standby.forget(address.text);
    const takeover = nodes[0] === this.#context.node && epoch > Math.max(reportedEpoch, this.#obeyed.get(id) ?? 0);
    this.standby.watch(assignment, takeover, now, known);
  }

  #take({ assignment, holder, takeover }: WatchedAddress, now: number): void {
    const [{ link, emit }, { health }] = [this.#context, this.#heartbeats];
    const previous = nodeAt(this.#context, holder);
    const failover = !takeover && !!previous;
    this.holder.hold(assignment, {
      epoch: assignment.epoch,
      previous,
      isPreviousAway: failover,
      tookBlindly: failover && (health.wasAlone(now) || !(health.hasGateway || health.hasWitnessBesides(previous))),
      insistUntil: takeover ? now + WAITS_MS.takeover : 0,
    });
    this.#obeyed.set(assignment.id, assignment.epoch);
    emit({ do: 'add', link, address: assignment.address, failover });
  }

  #yield({ assignment }: HeldAddress, mac: string, now: number): void {
    const { link, arp, emit } = this.#context;
    this.holder.forget(assignment.address.text);
    emit({ do: 'remove', link, address: assignment.address, thenTell: arp.take('needed', now) ? mac : undefined });
    this.#standBy(assignment, now, { holder: mac });
  }
}
