import { PROBES, WAITS_MS } from './timings.ts';
import { type Held, Holder } from './holder.ts';
import { PeerMonitor } from './peer-monitor.ts';
import { type Context, roundsFor } from './segment-context.ts';
import { Standby, type Watched } from './standby.ts';
import type { Assignment, Frame, Neighbours, Role } from './types.ts';

/** The highest epoch that this node has acted on, by VipBinding UID. */
export type Obeyed = Map<string, number>;

/** One link of a node. Each address on it is held, watched or neither, and this moves it between the three. */
export class Segment {
  readonly context: Context;
  readonly #obeyed: Obeyed;
  readonly #holder: Holder;
  readonly #standby: Standby;
  readonly #monitor: PeerMonitor;

  constructor(context: Context, obeyed: Obeyed) {
    this.context = context;
    this.#obeyed = obeyed;
    this.#holder = new Holder(context, (held, mac, now) => this.#yield(held, mac, now));
    this.#standby = new Standby(context, (watched, now) => this.#take(watched, now));
    this.#monitor = new PeerMonitor(context);
    this.#monitor.configure();
  }

  configure(neighbours: Neighbours, roundMs: number, now: number): void {
    const { liveness } = this.context;
    if (neighbours === liveness.neighbours && roundMs === this.context.roundMs) return;
    const hasNewMac = liveness.neighbours.mac !== neighbours.mac;
    liveness.neighbours = neighbours;
    this.context.roundMs = roundMs;
    this.#standby.regroupAll();
    this.#monitor.configure();
    if (hasNewMac) this.#holder.announceAll(now);
  }

  close(): void {
    this.#monitor.close();
  }

  isBusyBefore(time: number): boolean {
    return this.#monitor.isBusy || this.#holder.isBusyBefore(time) || this.#standby.isBusyBefore(time);
  }

  get probeAt(): number {
    return this.#standby.probeAt;
  }

  assign(assignment: Assignment, now: number): void {
    const held = this.#holder.get(assignment.address.text);
    if (!held) return this.#standBy(assignment, now);
    // A holder that is no longer listed still waits for its successor; only an empty list withdraws the address.
    if (assignment.nodes.length === 0) return this.unassign(assignment);
    this.#holder.update(held, assignment, now);
    this.#obeyed.set(assignment.id, held.epoch);
  }

  /** Takes charge of an address that an earlier run of the agent left on the interface. */
  adopt(assignment: Assignment, now: number): void {
    const epoch = this.#obeyed.get(assignment.id) ?? assignment.reportedEpoch ?? assignment.epoch;
    this.#standby.forget(assignment.address.text);
    this.#holder.hold(assignment, { epoch, since: now, search: { left: roundsFor(this.context, PROBES.confirm) } });
    this.assign(assignment, now);
    this.context.emit({ do: 'report', link: this.context.link, address: assignment.address });
  }

  unassign({ address }: Assignment): void {
    if (this.#holder.get(address.text)) this.context.emit({ do: 'remove', link: this.context.link, address });
    this.#holder.forget(address.text);
    this.#standby.forget(address.text);
  }

  standDown(key: string): void {
    this.#standby.forget(key);
  }

  added(key: string, now: number): void {
    const held = this.#holder.get(key);
    if (held) this.#holder.confirm(held, now);
  }

  /** The address is not on the interface. It is added again only after silence, as somebody may have taken it. */
  missing(key: string, cause: 'refused' | 'removed', now: number): void {
    const held = this.#holder.get(key);
    if (!held || (cause === 'removed' && held.since === undefined)) return;
    this.#holder.forget(key);
    const known = cause === 'refused' ? { notBefore: now + WAITS_MS.failedAdd } : { repair: true };
    this.#standBy(held.assignment, now, known);
    this.context.emit({ do: 'report', link: this.context.link, address: held.assignment.address });
  }

  hear(frame: Frame, now: number): void {
    const { liveness } = this.context;
    if (liveness.hear(frame, now)) this.#holder.peerReturned(liveness.peerAt(frame.mac)!, frame.mac);
    this.#holder.hear(frame, now);
    this.#standby.hear(frame, now);
    this.#monitor.hear(frame, now);
  }

  /** `due` rounds would have run since the last one, had the CPU been free. */
  round(now: number, due: number): void {
    this.#standby.round(now, due);
    this.#holder.round(now);
    this.#monitor.round(now);
  }

  beat(now: number): void {
    const { liveness, link, emit } = this.context;
    const { gateway, nodeByMac } = liveness.neighbours;
    liveness.beat(now, nodeByMac.size > 0 && (this.#holder.hasContenders || this.#standby.size > 0));
    if (gateway && liveness.shouldAskGateway) emit({ do: 'probe', link, address: gateway });
    this.#standby.beat();
    this.#holder.beat(now);
    this.#monitor.beat();
  }

  roleOf(key: string, now: number): Role {
    const held = this.#holder.get(key);
    if (held) return this.#holder.roleOf(held, now);
    const mac = this.#standby.get(key)?.holder;
    return mac && !this.context.liveness.peerAt(mac) ? { is: 'blocked', mac } : { is: 'none' };
  }

  #standBy(assignment: Assignment, now: number, known?: Partial<Watched>): void {
    const { id, nodes, epoch, reportedEpoch = 0 } = assignment;
    if (!nodes.includes(this.context.node)) return this.#standby.forget(assignment.address.text);
    const takeover = nodes[0] === this.context.node && epoch > Math.max(reportedEpoch, this.#obeyed.get(id) ?? 0);
    this.#standby.watch(assignment, takeover, now, known);
  }

  #take({ assignment, holder, takeover }: Watched, now: number): void {
    const { link, liveness, emit } = this.context;
    const insistUntil = takeover ? now + WAITS_MS.takeover : 0;
    this.#holder.hold(assignment, { epoch: assignment.epoch, previous: liveness.peerAt(holder), insistUntil });
    this.#obeyed.set(assignment.id, assignment.epoch);
    emit({ do: 'add', link, address: assignment.address, failover: !takeover && !!liveness.peerAt(holder) });
  }

  #yield({ assignment }: Held, mac: string, now: number): void {
    this.#holder.forget(assignment.address.text);
    this.context.emit({ do: 'remove', link: this.context.link, address: assignment.address, thenTell: mac });
    this.#standBy(assignment, now, { holder: mac });
  }
}
