import { Rotation } from '../../lib/rotation.ts';
import { BEATS, PROBES, WAITS_MS } from './timings.ts';
import { type Context, roundsFor } from './segment-context.ts';
import { ForeignHosts } from './foreign-hosts.ts';
import type { Assignment, Frame, Role } from './types.ts';

interface Conflict {
  /** The other holder. */
  mac: string;
  decideAt: number;
  /** Until then this node does not yield to a holder that has not announced: it may have been alone, and be slow to let go. */
  patientUntil: number;
  /** Those sent since `decideAt`. */
  probes: number;
  planned: boolean;
  answeredBy?: string;
  /** Unanswered probes since an announcement of the other holder, which may have been its farewell. */
  sinceFarewell?: number;
}

export interface Held {
  assignment: Assignment;
  /** The epoch that this node has acted on. */
  epoch: number;
  /** When the kernel confirmed the address. Absent while it is being added. */
  since?: number;
  /** The node that it was taken from. */
  previous?: string;
  /** Until then, another holder is the expected remains of a planned move, and is not yielded to. */
  insistUntil: number;
  /** Until then, a successor is expected, and is yielded to at once. */
  leavingUntil: number;
  announcements: number[];
  /** Probes still to be sent in search of a second holder. */
  search?: { left: number; to?: string };
  conflict?: Conflict;
}

/** The fractions of its multiples lie evenly between 0 and 1, however many there are. */
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/** Announces the addresses that this node holds, looks for second holders, and settles who keeps an address. */
export class Holder {
  readonly #context: Context;
  readonly #yieldTo: (held: Held, mac: string, now: number) => void;
  readonly #held = new Map<string, Held>();
  readonly #active = new Set<Held>();
  /** Addresses whose announcement waits until the node can hear again, as it could not serve the clients that it draws. */
  readonly #muted = new Set<Held>();
  readonly #strangers: ForeignHosts;
  /** For each other node, the addresses that it may come to hold as well. */
  readonly #contenders = new Map<string, Rotation<Held>>();
  readonly #all = new Rotation<Held>();
  #beats = 0;
  #spread = 0;

  constructor(context: Context, yieldTo: (held: Held, mac: string, now: number) => void) {
    this.#context = context;
    this.#yieldTo = yieldTo;
    this.#strangers = new ForeignHosts(context, ({ text }, now) => this.#announceAgain(this.#held.get(text)!, now));
  }

  isBusyBefore(time: number): boolean {
    for (const { search, conflict, announcements } of this.#active)
      if (search || conflict || (announcements[0] ?? 0) < time) return true;
    return false;
  }

  get hasContenders(): boolean {
    return this.#contenders.size > 0;
  }

  get(key: string): Held | undefined {
    return this.#held.get(key);
  }

  hold(assignment: Assignment, terms: Pick<Held, 'epoch'> & Partial<Held>): Held {
    const held: Held = { assignment, insistUntil: 0, leavingUntil: 0, announcements: [], ...terms };
    this.forget(assignment.address.text);
    this.#held.set(assignment.address.text, held);
    this.#all.add(held);
    this.#setContenders(held, [], this.#contendersOf(held));
    if (held.search) this.#active.add(held);
    return held;
  }

  forget(key: string): void {
    const held = this.#held.get(key);
    if (!held) return;
    this.#held.delete(key);
    this.#active.delete(held);
    this.#muted.delete(held);
    this.#strangers.forget(key);
    this.#all.delete(held);
    this.#setContenders(held, this.#contendersOf(held), []);
  }

  /** The kernel has the address: announce it. */
  confirm(held: Held, now: number): void {
    held.since = now;
    const to = this.#context.liveness.neighbours.macByNode.get(held.previous ?? '');
    if (to) held.search = { left: roundsFor(this.#context, PROBES.confirm), to };
    this.#announce(held, now);
  }

  update(held: Held, assignment: Assignment, now: number): void {
    // A VipBinding that was made anew counts from zero.
    if (held.assignment.id !== assignment.id) held.epoch = 0;
    const before = this.#contendersOf(held);
    held.assignment = assignment;
    this.#setContenders(held, before, this.#contendersOf(held));
    if (assignment.epoch <= held.epoch) return;
    held.epoch = assignment.epoch;
    const stays = assignment.nodes[0] === this.#context.node;
    held.insistUntil = stays ? now + WAITS_MS.takeover : 0;
    held.leavingUntil = stays ? 0 : now + WAITS_MS.handover;
    if (held.conflict)
      held.conflict = {
        ...held.conflict,
        decideAt: stays ? held.insistUntil : now,
        patientUntil: 0,
        probes: 0,
        answeredBy: undefined,
      };
    if (!stays) held.announcements = [];
    this.#search(held);
  }

  /** A node that was out of reach may have taken anything. */
  peerReturned(peer: string, mac: string): void {
    for (const held of this.#contenders.get(peer) ?? []) this.#search(held, mac);
  }

  /** Clients have the link's old MAC. */
  announceAll(now: number): void {
    for (const held of this.#held.values()) this.#announceAgain(held, now);
  }

  hear(frame: Frame, now: number): void {
    const { mac, kind, address } = frame;
    for (const held of this.#muted) this.#unmute(held, now);
    const held = address && this.#held.get(address.text);
    if (held?.since === undefined) return;
    if (!this.#context.liveness.peerAt(mac)) return this.#strangers.hear(frame, held.assignment.address, now);
    if (kind === 'question') return;
    if (held.conflict) this.#hearOther(held.conflict, frame, now);
    else this.#dispute(held, frame, now);
  }

  /** Asks each contender that has gone quiet whether it has one of our addresses. */
  beat(now: number): void {
    const { liveness } = this.#context;
    this.#strangers.beat(() => this.#all.next()?.assignment.address, now);
    const audit = ++this.#beats % BEATS.audit === 0;
    for (const [peer, addresses] of this.#contenders) {
      const missed = liveness.beatsWithout(peer) > BEATS.missed;
      const to = liveness.neighbours.macByNode.get(peer);
      if (to && (missed || audit)) this.#send('probe', addresses.next()!, to);
    }
  }

  round(now: number): void {
    for (const held of this.#active) {
      if (held.since === undefined) continue;
      if (held.conflict?.answeredBy) {
        this.#yieldTo(held, held.conflict.answeredBy, now);
        continue;
      }
      this.#announceIfDue(held, now);
      if (held.search) this.#send('probe', held, held.search.to);
      if (held.search && --held.search.left === 0) held.search = undefined;
      if (held.conflict) this.#probeOther(held, held.conflict, now);
      if (held.announcements.length === 0 && !held.search && !held.conflict) this.#active.delete(held);
    }
  }

  roleOf(held: Held, now: number): Role {
    const { link, liveness } = this.#context;
    if (held.since === undefined) return { is: 'none' };
    const sure = now >= held.leavingUntil && (held.conflict?.planned ?? true);
    return {
      is: 'holder',
      id: held.assignment.id,
      link,
      epoch: held.epoch,
      sure,
      vouched: liveness.heardAt > held.since && !liveness.wasAlone(now),
      stranger: this.#strangers.macAt(held.assignment.address.text),
    };
  }

  #hearOther(conflict: Conflict, { mac, kind }: Frame, now: number): void {
    const wasPatient = now < conflict.patientUntil;
    if (mac === conflict.mac) conflict.sinceFarewell = kind === 'answer' ? undefined : 0;
    if (kind === 'announcement') conflict.patientUntil = 0;
    if (wasPatient && conflict.planned) {
      // An announcement shows that the other's agent runs, and its time to let go starts with that.
      const wait = kind === 'announcement' ? WAITS_MS.takeover : this.#context.timings.yieldMs;
      Object.assign(conflict, { decideAt: Math.max(conflict.decideAt, now + wait), probes: 0 });
    } else if (now < conflict.patientUntil) conflict.probes = 0;
    // Only an answer to a fresh probe counts: an announcement may be old, or the other side's farewell.
    else if (kind === 'answer' && conflict.probes > 0) conflict.answeredBy = mac;
    // A paused process reads an answer and a later farewell together, and must ask again.
    else if (mac === conflict.answeredBy) Object.assign(conflict, { answeredBy: undefined, probes: 0 });
  }

  /** The conflict is over once the other holder is silent. There is no need to wait for that if it has said farewell. */
  #probeOther(held: Held, conflict: Conflict, now: number): void {
    const isDue = now >= conflict.decideAt;
    if (!isDue && conflict.sinceFarewell === undefined) return;
    const sent = isDue ? conflict.probes++ : conflict.sinceFarewell!++;
    if (sent < roundsFor(this.#context, PROBES.conflict)) this.#send('probe', held, conflict.mac);
    else this.#announce(held, now);
  }

  #dispute(held: Held, { mac, kind }: Frame, now: number): void {
    const { liveness, timings } = this.#context;
    const planned = now < held.insistUntil;
    // After a switch's restart both nodes were alone, and may both let go. What they take after that does not count.
    const alone = liveness.wasAlone(now, held.since);
    const yieldsFirst = liveness.neighbours.mac > mac;
    let wait = yieldsFirst ? timings.yieldMs : timings.insistMs;
    // Two nodes with nobody else to hear were both alone, and must still not let go at the same moment.
    const { gateway, macByNode } = liveness.neighbours;
    if (alone) wait = yieldsFirst || gateway || macByNode.size > 1 ? 0 : timings.yieldMs / 2;
    if (now < held.leavingUntil) wait = 0;
    const isPatient = kind === 'answer' && !alone && wait > 0;
    // A node with no agent would not call the clients back, so a planned move waits until its kernel drops the address.
    const patience = planned
      ? timings.lifetimeSeconds * 1000 + WAITS_MS.takeover
      : timings.insistMs + (yieldsFirst ? 1 : 2) * timings.yieldMs;
    const patientUntil = isPatient ? now + patience : 0;
    held.conflict = { mac, decideAt: Math.max(now + wait, held.insistUntil), patientUntil, probes: 0, planned };
    held.search = undefined;
    if (!planned) held.announcements = [];
    if (!planned && now >= held.leavingUntil)
      this.#context.emit({ do: 'conflict', link: this.#context.link, address: held.assignment.address });
    this.#active.add(held);
    // Sent to the other holder alone, so that clients stay where they are until it is settled.
    if (planned || (!alone && wait > 0)) this.#send('announce', held, mac);
  }

  #announce(held: Held, now: number): void {
    held.conflict = undefined;
    held.announcements = this.#timesFrom(now).slice(1);
    this.#active.add(held);
    this.#broadcast(held);
    this.#context.emit({ do: 'report', link: this.#context.link, address: held.assignment.address });
  }

  /**
   * A reminder waits for a frame from somebody, and is dropped if none comes. From a node that can only send it would put
   * off the failover, and from one that was alone it would draw clients away from the real holder.
   */
  #announceIfDue(held: Held, now: number): void {
    const { liveness, timings } = this.#context;
    const [due = Infinity] = held.announcements;
    const isReminder = held.announcements.length <= WAITS_MS.reminders.length;
    const isSure = liveness.heardAt === now && !liveness.wasAlone(now) && !held.search;
    const maySend = !isReminder || !this.hasContenders || isSure;
    if (now < due + (maySend ? 0 : BEATS.audit * timings.probeMs)) return;
    held.announcements.shift();
    if (maySend) this.#broadcast(held);
  }

  /** Addresses that are announced together are not repeated together. */
  #timesFrom(start: number): number[] {
    this.#spread = (this.#spread + GOLDEN_RATIO) % 1;
    const reminders = WAITS_MS.reminders.map((ms) => ms * (1 + this.#spread));
    return [...WAITS_MS.announcements, ...reminders].map((delay) => start + delay);
  }

  /** Unless the address is about to leave, or its owner is still to be settled. */
  #announceAgain(held: Held, now: number): void {
    if (held.since !== undefined && !held.conflict && now >= held.leavingUntil) this.#announce(held, now);
  }

  #broadcast(held: Held): void {
    if (!this.#context.liveness.isDeaf) return this.#send('announce', held);
    held.announcements = [];
    this.#muted.add(held);
  }

  /** Another node has most likely served the address meanwhile, so that is looked for first. */
  #unmute(held: Held, now: number): void {
    const searchMs = (PROBES.confirm + 2) * this.#context.timings.retryMs;
    this.#muted.delete(held);
    this.#search(held);
    held.announcements = this.#timesFrom(now + searchMs);
  }

  #search(held: Held, to?: string): void {
    if (held.conflict) return;
    const alreadyElsewhere = held.search && held.search.to !== to;
    held.search = { left: roundsFor(this.#context, PROBES.confirm), to: alreadyElsewhere ? undefined : to };
    this.#active.add(held);
  }

  #contendersOf({ assignment, previous }: Held): string[] {
    return [...assignment.nodes, ...(previous ? [previous] : [])].filter((peer) => peer !== this.#context.node);
  }

  #setContenders(held: Held, before: string[], now: string[]): void {
    for (const peer of now) this.#contenders.set(peer, (this.#contenders.get(peer) ?? new Rotation<Held>()).add(held));
    for (const peer of before.filter((each) => !now.includes(each))) {
      const addresses = this.#contenders.get(peer);
      if (addresses?.delete(held) && addresses.size === 0) this.#contenders.delete(peer);
    }
  }

  #send(kind: 'probe' | 'announce', { assignment: { address } }: Held, to?: string): void {
    this.#context.emit({ do: kind, link: this.#context.link, address, to });
  }
}
