import { Counts } from '../../lib/counts.ts';
import { Rotation } from '../../lib/rotation.ts';
import { Announcements } from './announcements.ts';
import { kernelAnswersPerSecond } from './arp-budget.ts';
import { Conflict, type ConflictOutcome, type Standing } from './conflict.ts';
import { ForeignHosts } from './foreign-hosts.ts';
import type { Heartbeats } from './heartbeats.ts';
import { type SegmentContext, nodeAt, roundsFor } from './segment-context.ts';
import { ARP, BEATS, ROUNDS, WAITS_MS } from './timings.ts';
import { type Assignment, BROADCAST_MAC, type Frame, type Role } from './types.ts';

export interface HeldAddress {
  assignment: Assignment;
  /** The epoch that this node has acted on. */
  epoch: number;
  /** When the kernel confirmed the address. Absent while it is being added. */
  since?: number;
  /** The node that this node took the address from. */
  previous?: string;
  /** `previous` fell silent, and has not been heard since. It may still answer ARP for the address. */
  isPreviousAway?: boolean;
  previousReturnedAt?: number;
  /** No witness could show that this node's own link worked when it took the address. */
  tookBlindly?: boolean;
  /** Until this time, another holder is taken for the old holder of a planned move, and is not yielded to. */
  insistUntil: number;
  /** Until this time, a planned move's new holder is expected, and is yielded to at once. */
  leavingUntil: number;
  /** Heartbeats still to be sent in search of a second holder. */
  search?: { left: number; to: string };
  conflict?: Conflict;
  /** The second holders that announce and answer no heartbeat, by MAC. */
  rivals?: Map<string, { since: number; defendedAt: number }>;
  /** When the current run of conflicts with `rivals` began. */
  disputedSince?: number;
  correctedAt?: number;
}

/** A second holder that answers no heartbeat is forgotten after this multiple of `insistMs` with no announcement. */
const RIVAL_EXPIRY = 6;
/** A beat that is this late shows that the agent was paused. */
const PAUSE_MS = 1000;

/** Manages the addresses that this node holds: announces them, looks for second holders, and settles conflicts. */
export class Holder {
  readonly #context: SegmentContext;
  readonly #heartbeats: Heartbeats;
  readonly #yieldTo: (held: HeldAddress, mac: string, now: number) => void;
  readonly #held = new Map<string, HeldAddress>();
  readonly #active = new Set<HeldAddress>();
  readonly #announcements: Announcements;
  readonly #foreignHosts: ForeignHosts;
  /** Maps another node to the held addresses that it might take too, and the beat of its last heartbeat. */
  readonly #contenders = new Map<string, { addresses: Rotation<HeldAddress>; heardAtBeat: number }>();
  readonly #all = new Rotation<HeldAddress>();
  /** The addresses whose previous holder is still silent. `#awayHolders` counts them by that node. */
  readonly #failedOver = new Rotation<HeldAddress>();
  readonly #awayHolders = new Counts<string>();
  #beats = 0;
  #beatAt = Infinity;
  #resumedAt = -Infinity;
  #arpTurns = 0;
  /** When the latest ARP requests for paced addresses arrived. */
  #askedAt: number[] = [];
  /** When another node or the gateway was last heard. */
  #heardAt = -Infinity;

  constructor(
    context: SegmentContext,
    heartbeats: Heartbeats,
    yieldTo: (held: HeldAddress, mac: string, now: number) => void,
  ) {
    this.#context = context;
    this.#heartbeats = heartbeats;
    this.#yieldTo = yieldTo;
    this.#announcements = new Announcements(context, heartbeats.health);
    this.#foreignHosts = new ForeignHosts(context, ({ text }, now) => this.#announceAgain(this.#held.get(text)!, now));
  }

  isBusyBefore(time: number): boolean {
    return this.#active.size > 0 || this.#announcements.isDueBefore(time);
  }

  get size(): number {
    return this.#held.size;
  }

  get(key: string): HeldAddress | undefined {
    return this.#held.get(key);
  }

  hold(assignment: Assignment, terms: Pick<HeldAddress, 'epoch'> & Partial<HeldAddress>): HeldAddress {
    const held: HeldAddress = { assignment, insistUntil: 0, leavingUntil: 0, ...terms };
    this.forget(assignment.address.text);
    this.#held.set(assignment.address.text, held);
    this.#all.add(held);
    if (held.isPreviousAway) this.#failedOver.add(held);
    if (held.isPreviousAway) this.#awayHolders.add(held.previous!, 1);
    this.#setContenders(held, [], this.#contendersOf(held));
    if (held.search) this.#active.add(held);
    return held;
  }

  forget(key: string): void {
    const held = this.#held.get(key);
    if (!held) return;
    this.#held.delete(key);
    for (const set of [this.#active, this.#all]) set.delete(held);
    this.#clearFailedOver(held);
    this.#announcements.cancel(key);
    this.#foreignHosts.forget(key);
    this.#setContenders(held, this.#contendersOf(held), []);
  }

  /** Call it once the kernel has added the address. Announces it, and checks whether the previous holder has it too. */
  confirm(held: HeldAddress, now: number): void {
    held.since = now;
    const mac = this.#context.neighbours.nodes.get(held.previous ?? '')?.mac;
    if (mac) this.#search(held, mac);
    this.#announce(held, now);
  }

  update(held: HeldAddress, assignment: Assignment, now: number): void {
    const stays = assignment.nodes[0] === this.#context.node;
    // A recreated VipBinding counts its epochs from zero.
    if (held.assignment.id !== assignment.id) held.epoch = 0;
    // A node that has reported its takeover to the controller was not cut off.
    if (stays) held.tookBlindly = false;
    this.#change(held, { assignment });
    if (assignment.epoch <= held.epoch) return;
    held.epoch = assignment.epoch;
    held.insistUntil = stays ? now + WAITS_MS.takeover : 0;
    held.leavingUntil = stays ? 0 : now + WAITS_MS.handover;
    held.conflict?.restate(this.#standingOf(held, held.conflict.mac, now), now);
    if (!stays) this.#announcements.cancel(assignment.address.text);
    this.#search(held, BROADCAST_MAC);
  }

  /** Call it when the neighbours change. A node that has left the cluster is no longer waited for. */
  configure(): void {
    for (const held of this.#failedOver)
      if (!this.#context.neighbours.nodes.has(held.previous!)) this.#change(held, { isPreviousAway: false });
  }

  /** Announces every held address again. Call it when the link's MAC changes, as clients have cached the old one. */
  announceAll(now: number): void {
    for (const held of this.#held.values()) this.#announceAgain(held, now);
  }

  hear(frame: Frame, now: number): void {
    const { mac, kind, address, asksFor } = frame;
    const node = nodeAt(this.#context, mac);
    if (node || kind === 'echo' || kind === 'answer') this.#heardAt = now;
    for (const { text } of this.#announcements.unmute(now)) {
      const muted = this.#held.get(text)!;
      for (const contender of this.#contendersOf(muted)) this.#heartbeats.introduce(contender, 'needed', now);
      this.#search(muted, BROADCAST_MAC);
    }
    if (node) this.#hearContender(node, frame, now);
    if (kind === 'question' && asksFor) this.#correctArpCache(this.#held.get(asksFor.text), !node, now);
    const held = address && this.#held.get(address.text);
    if (held?.since === undefined) return;
    if (!node) return this.#foreignHosts.hear(frame, held.assignment.address, now);
    if (kind === 'question') return;
    if (held.conflict) held.conflict.hear(frame, now);
    // A switch may have answered from its cache.
    else if (kind === 'answer' && this.#heartbeats.answerers.has(node, 'holder')) this.#search(held, mac);
    else this.#startConflict(held, frame, now);
  }

  /** Asks each quiet contender whether it has a held address too, and each silent previous holder if it is back. */
  beat(now: number): void {
    if (now - this.#beatAt > PAUSE_MS + this.#context.timings.probeMs) this.#resumedAt = now;
    this.#beatAt = now;
    this.#foreignHosts.beat(now);
    const isAudit = ++this.#beats % BEATS.audit === 0;
    for (const [node, { addresses, heardAtBeat }] of this.#contenders) {
      const { mac, heartbeatAt } = this.#context.neighbours.nodes.get(node) ?? {};
      const own = isAudit && this.#awayHolders.has(node) && heartbeatAt?.[this.#context.family];
      if (mac && own) this.#heartbeats.send({ address: own, mac });
      if (mac && (isAudit || this.#beats - heardAtBeat > BEATS.missed))
        this.#heartbeats.send({ address: addresses.next()!.assignment.address, mac });
    }
  }

  /** Announces one address whose previous holder is silent, or broadcasts a probe for one. False if none is held. */
  takeArpTurn(now: number): boolean {
    const { link, arp } = this.#context;
    const failedOver = ++this.#arpTurns % 4 === 0 ? undefined : this.#failedOver.next();
    const held = failedOver ?? this.#all.next();
    // An address that has just been taken is skipped, as its first announcements are still being sent.
    if (held?.since === undefined || held.conflict || now - held.since < ARP.turnMs) return !!held;
    const mayAnnounce = failedOver && now >= held.leavingUntil && !this.#heartbeats.health.receivesNothing;
    arp.send({ do: mayAnnounce ? 'announce' : 'probe', link, address: held.assignment.address }, 'spare', now);
    return true;
  }

  round(now: number): void {
    this.#announcements.round(now);
    for (const held of this.#active) {
      if (held.since === undefined) continue;
      if (held.search) this.#heartbeats.send({ address: held.assignment.address, mac: held.search.to });
      if (held.search && --held.search.left === 0) held.search = undefined;
      const outcome = held.conflict?.round(now);
      if (outcome) this.#conclude(held, outcome, now);
      if (!held.search && !held.conflict) this.#active.delete(held);
    }
  }

  roleOf(held: HeldAddress, now: number): Role {
    if (held.since === undefined) return { is: 'none' };
    return {
      is: 'holder',
      id: held.assignment.id,
      link: this.#context.link,
      epoch: held.epoch,
      isSettled: now >= held.leavingUntil && (held.conflict?.isPlanned ?? true),
      hearsOthers: this.#heardAt > held.since && !this.#heartbeats.health.wasAlone(now),
      foreignMac: this.#foreignHosts.macAt(held.assignment.address.text),
    };
  }

  /**
   * Looks for a second holder when a contender returns, as it may have taken any address while it was out of reach. A
   * heartbeat from it shows that its agent runs, and a reply from it that its kernel can serve.
   */
  #hearContender(node: string, { mac, kind }: Frame, now: number): void {
    const contender = this.#contenders.get(node);
    if (!contender || (kind !== 'heartbeat' && kind !== 'vouch')) return;
    if (kind === 'heartbeat') {
      const quietBeats = this.#beats - contender.heardAtBeat;
      contender.heardAtBeat = this.#beats;
      if (quietBeats * this.#context.timings.probeMs >= WAITS_MS.macKept)
        this.#heartbeats.introduce(node, 'needed', now);
      if (quietBeats >= BEATS.parted) for (const held of contender.addresses) this.#search(held, mac);
    }
    if (kind !== 'vouch' || !this.#awayHolders.has(node)) return;
    for (const held of this.#failedOver) {
      if (held.previous !== node || held.since === undefined) continue;
      this.#change(held, { isPreviousAway: false, previousReturnedAt: now });
      this.#search(held, mac);
    }
  }

  /**
   * Follows an ARP request for a held address with an announcement, if the previous holder may have answered first, or
   * the rate limit in nftables may have dropped the request.
   */
  #correctArpCache(held: HeldAddress | undefined, isClient: boolean, now: number): void {
    if (held?.since === undefined || held.conflict || now < held.leavingUntil) return;
    const { address, announcementsPerSecond } = held.assignment;
    const isPaced = !!announcementsPerSecond && address.family === 'IPv4';
    if (isPaced) this.#askedAt = [...this.#askedAt.filter((time) => now - time < ARP.turnMs), now];
    const mayBeDropped = isPaced && this.#askedAt.length >= kernelAnswersPerSecond(announcementsPerSecond);
    if (mayBeDropped) this.#askedAt.shift();
    if (!((held.isPreviousAway && isClient) || mayBeDropped) || now - (held.correctedAt ?? -Infinity) < ARP.turnMs / 2)
      return;
    held.correctedAt = now;
    this.#announcements.addOne(held.assignment.address, now + WAITS_MS.correction);
  }

  #startConflict(held: HeldAddress, frame: Frame, now: number): void {
    const { address } = held.assignment;
    const standing = this.#standingOf(held, frame.mac, now);
    held.conflict = new Conflict({ context: this.#context, heartbeats: this.#heartbeats, standing }, frame, now);
    held.search = undefined;
    this.#active.add(held);
    if (held.conflict.isPlanned) return;
    this.#announcements.cancel(address.text);
    if (now >= held.leavingUntil && standing.silentSince === undefined)
      this.#context.emit({ do: 'conflict', link: this.#context.link, address });
  }

  #standingOf(held: HeldAddress, mac: string, now: number): Standing {
    const { assignment, since = now, disputedSince = now, previous, insistUntil } = held;
    const rivals = this.#recentRivalsOf(held, now);
    const wasAway = held.isPreviousAway || now - (held.previousReturnedAt ?? -Infinity) < WAITS_MS.fresh;
    const isSuccessor = wasAway && previous === nodeAt(this.#context, mac);
    return {
      insistUntil,
      shouldLeave: now < held.leavingUntil || (!!assignment.cannotForward && !isSuccessor),
      isSuccessor,
      tookBlindly: !!held.tookBlindly,
      isFresh: (rivals.size > 0 ? disputedSince : now) - since < WAITS_MS.fresh,
      wasAlone: this.#heartbeats.health.wasAlone(now, since),
      wasPaused:
        now - this.#beatAt > PAUSE_MS + this.#context.timings.probeMs || now - this.#resumedAt < WAITS_MS.alone,
      silentSince: rivals.get(mac)?.since,
      rivalCount: rivals.size,
    };
  }

  #recentRivalsOf({ rivals }: HeldAddress, now: number): NonNullable<HeldAddress['rivals']> {
    const lastsMs = RIVAL_EXPIRY * this.#context.timings.insistMs;
    return new Map([...(rivals ?? [])].filter(([, { defendedAt }]) => now - defendedAt < lastsMs));
  }

  #conclude(held: HeldAddress, outcome: ConflictOutcome, now: number): void {
    const { mac } = held.conflict!;
    // Heartbeats have misjudged a live holder, so a holder's silence must not make this node take the address again.
    if (outcome === 'concede') this.#heartbeats.answerers.forgetHolders();
    if (outcome === 'yield' || outcome === 'concede') return this.#yieldTo(held, mac, now);
    if (outcome === 'defend') {
      const rivals = this.#recentRivalsOf(held, now);
      if (rivals.size === 0) held.disputedSince = now;
      held.rivals = rivals.set(mac, { since: rivals.get(mac)?.since ?? now, defendedAt: now });
    }
    this.#announce(held, now, outcome === 'defend' || now - held.since! < ARP.turnMs);
  }

  #announce(held: HeldAddress, now: number, isBrief = false): void {
    const { address } = held.assignment;
    held.conflict = undefined;
    this.#announcements.start(address, now, isBrief);
    this.#context.emit({ do: 'report', link: this.#context.link, address });
  }

  /** Announces the address, unless it is still being added, is about to move away, or is in conflict. */
  #announceAgain(held: HeldAddress, now: number): void {
    if (held.since !== undefined && !held.conflict && now >= held.leavingUntil) this.#announce(held, now);
  }

  #search(held: HeldAddress, to: string): void {
    if (held.conflict) return;
    const alreadyElsewhere = held.search && held.search.to !== to;
    held.search = { left: roundsFor(this.#context, ROUNDS.confirm), to: alreadyElsewhere ? BROADCAST_MAC : to };
    this.#active.add(held);
  }

  #change(held: HeldAddress, changes: Partial<HeldAddress>): void {
    const before = this.#contendersOf(held);
    Object.assign(held, changes);
    if (!held.isPreviousAway) this.#clearFailedOver(held);
    this.#setContenders(held, before, this.#contendersOf(held));
  }

  #clearFailedOver(held: HeldAddress): void {
    if (this.#failedOver.delete(held)) this.#awayHolders.add(held.previous!, -1);
  }

  #contendersOf({ assignment, previous, isPreviousAway }: HeldAddress): string[] {
    return [...assignment.nodes, ...(isPreviousAway ? [previous!] : [])].filter((node) => node !== this.#context.node);
  }

  #setContenders(held: HeldAddress, before: string[], now: string[]): void {
    for (const node of now) {
      const contender = this.#contenders.get(node) ?? {
        addresses: new Rotation<HeldAddress>(),
        heardAtBeat: this.#beats,
      };
      this.#contenders.set(node, contender);
      contender.addresses.add(held);
    }
    for (const node of before.filter((each) => !now.includes(each))) {
      const addresses = this.#contenders.get(node)?.addresses;
      if (addresses?.delete(held) && addresses.size === 0) this.#contenders.delete(node);
    }
  }
}
