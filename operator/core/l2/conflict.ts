import type { Address } from '../../api/values/address.ts';
import type { Heartbeats } from './heartbeats.ts';
import type { HealthMark } from './link-health.ts';
import { type SegmentContext, nodeAt, roundsFor } from './segment-context.ts';
import { HEARTBEATS, ROUNDS, WAITS_MS } from './timings.ts';
import type { Frame } from './types.ts';

/** The facts about this node that decide whether it keeps an address when it learns of a second holder. */
export interface Standing {
  /** Until this time, the other holder is taken for the old holder of a planned move, and is not yielded to. */
  insistUntil: number;
  /** A planned move is taking the address away from this node, or this node cannot forward. */
  shouldLeave: boolean;
  /** This node took the address when the other holder fell silent. */
  isSuccessor: boolean;
  /** This node took the address while no witness could show that its own link worked. */
  tookBlindly: boolean;
  /** This node took the address, from anybody, just before its conflicts over the address began. */
  isFresh: boolean;
  wasAlone: boolean;
  wasPaused: boolean;
  /** When the other holder first announced without answering heartbeats. Absent unless it has done so lately. */
  silentSince?: number;
  /** How many other holders have lately announced without answering heartbeats. */
  rivalCount: number;
}

/**
 * `keep` and `defend` announce the address again; `yield` and `concede` remove it. `defend` and `concede` are the
 * outcomes against a holder that answers no heartbeat.
 */
export type ConflictOutcome = 'keep' | 'yield' | 'defend' | 'concede';

/**
 * How long a node with a working link defends an address against a holder that announces it but answers no heartbeat,
 * in multiples of `insistMs`.
 */
const INSISTENCE = { successor: 1, fresh: 2, incumbent: 7, lowerMac: 2 };

/**
 * Settles which of two holders keeps an address. Each waits, and lets go if the other is still there afterwards, so the
 * one with the weaker standing must wait less. The other shows that it is there by answering a heartbeat, or else by
 * announcing again.
 */
export class Conflict {
  readonly mac: string;
  readonly isPlanned: boolean;
  readonly #context: SegmentContext;
  readonly #heartbeats: Heartbeats;
  readonly #address: Address;
  readonly #startedAt: number;
  readonly #mark: HealthMark;
  #standing: Standing;
  #decideAt = 0;
  /**
   * Until this time, a holder that has not announced is not yielded to: it may have been cut off, and be slow to let
   * go.
   */
  #patientUntil = 0;
  /** When the other holder last announced to the whole segment. */
  #announcedAt?: number;
  #hasReplied = false;
  /** Unanswered rounds since the conflict began, or since an announcement that the other may have sent as it let go. */
  #silentRounds?: number = 0;
  /** Rounds of heartbeats since `decideAt`. */
  #roundsSinceDue = 0;
  #isLost = false;

  constructor(
    parts: { context: SegmentContext; heartbeats: Heartbeats; standing: Standing },
    frame: Frame,
    now: number,
  ) {
    this.#context = parts.context;
    this.#heartbeats = parts.heartbeats;
    this.#standing = parts.standing;
    this.#address = frame.address!;
    this.#startedAt = now;
    this.#mark = parts.heartbeats.health.mark;
    this.mac = frame.mac;
    this.isPlanned = now < parts.standing.insistUntil;
    if (frame.isBroadcast) this.#announcedAt = now;
    const { timings } = this.#context;
    const waitMs = this.#waitMs;
    this.#decideAt = Math.max(now + waitMs, this.#standing.insistUntil);
    // A node with no agent would not announce again, so a planned move waits until its kernel expires the address.
    const patience = this.isPlanned
      ? timings.lifetimeSeconds * 1000 + WAITS_MS.takeover
      : timings.insistMs + (this.#yieldsFirst ? 1 : 2) * timings.yieldMs;
    if (frame.kind !== 'announcement' && !this.#standing.wasAlone && waitMs > 0) this.#patientUntil = now + patience;
    if (frame.kind === 'vouch') this.#noteReply(now);
  }

  /** Restarts the decision, after a new epoch has said which of the two holders is to stay. */
  restate(standing: Standing, now: number): void {
    this.#standing = standing;
    this.#decideAt = Math.max(now, standing.insistUntil);
    [this.#patientUntil, this.#roundsSinceDue, this.#isLost] = [0, 0, false];
  }

  hear({ mac, kind, isBroadcast }: Frame, now: number): void {
    if (mac !== this.mac || kind === 'answer') return;
    const wasPatient = now < this.#patientUntil;
    if (kind === 'vouch') this.#noteReply(now);
    else {
      if (isBroadcast) this.#announcedAt = now;
      this.#silentRounds ??= 0;
      this.#patientUntil = 0;
    }
    if (wasPatient && this.isPlanned) {
      // An announcement shows that the other's agent is running, so its time to let go starts now.
      const wait = kind === 'vouch' ? this.#context.timings.yieldMs : WAITS_MS.takeover;
      [this.#decideAt, this.#roundsSinceDue] = [Math.max(this.#decideAt, now + wait), 0];
    } else if (now < this.#patientUntil) this.#roundsSinceDue = 0;
    // Only a reply to a fresh heartbeat counts: an announcement may be old, or sent as the other let go.
    else if (kind === 'vouch') this.#isLost ||= this.#roundsSinceDue > 0;
    // After a pause, a reply and the other's parting announcement may be read together, so ask again.
    else if (this.#isLost) [this.#isLost, this.#roundsSinceDue] = [false, 0];
  }

  /** Returns the outcome once there is one. */
  round(now: number): ConflictOutcome | undefined {
    if (this.#isLost) return 'yield';
    const isDue = now >= this.#decideAt;
    if (!isDue && this.#silentRounds === undefined) return undefined;
    if (isDue) this.#roundsSinceDue++;
    const silentRounds = this.#silentRounds ?? 0;
    this.#silentRounds = silentRounds + 1;
    if (silentRounds >= roundsFor(this.#context, ROUNDS.conflict))
      return this.#hasReplied ? 'keep' : this.#outcomeIfUnanswered(now);
    this.#heartbeats.send({ address: this.#address, mac: this.mac }, silentRounds > 0 ? HEARTBEATS.mostCopies : 1);
    const other = nodeAt(this.#context, this.mac);
    // The other holder's kernel may be silent only because it dropped this node's MAC while this node was cut off.
    if (silentRounds > 0 && other && this.#standing.wasAlone) this.#heartbeats.introduce(other, 'needed', now);
    if (silentRounds > 0 && !this.#linkWorksSinceStart) this.#heartbeats.health.ask(now);
    return undefined;
  }

  get #yieldsFirst(): boolean {
    return this.#context.neighbours.mac > this.mac;
  }

  get #linkWorksSinceStart(): boolean {
    return this.#heartbeats.health.worksSince(this.#mark, nodeAt(this.#context, this.mac));
  }

  /** How long this node waits before it yields to a holder that answers heartbeats. */
  get #waitMs(): number {
    const { shouldLeave, isSuccessor, tookBlindly, wasAlone, wasPaused } = this.#standing;
    const { yieldMs, insistMs } = this.#context.timings;
    if (shouldLeave || tookBlindly) return 0;
    // With no gateway, the other may have taken the address without a witness, and must yield first.
    if (wasAlone) return (Number(!this.#heartbeats.health.hasGateway) + Number(isSuccessor)) * (yieldMs / 2);
    if (wasPaused) return yieldMs / 2;
    // Neither was cut off, so the address goes back to the node that had it.
    if (isSuccessor) return yieldMs;
    return insistMs + (this.#yieldsFirst ? 0 : yieldMs);
  }

  #noteReply(now: number): void {
    const { link, arp } = this.#context;
    // Announces by unicast to the other holder, so that clients stay where they are until the conflict is settled.
    if (
      !this.#hasReplied &&
      this.#decideAt > this.#startedAt &&
      (!this.#standing.wasAlone || !this.#heartbeats.health.hasGateway)
    )
      arp.send({ do: 'announce', link, address: this.#address, to: this.mac }, 'needed', now);
    this.#hasReplied = true;
    this.#silentRounds = undefined;
  }

  /** The other holder has let go, or IP does not pass between the two. The witnesses tell whose fault that is. */
  #outcomeIfUnanswered(now: number): ConflictOutcome | undefined {
    const { insistUntil, shouldLeave, isSuccessor, isFresh, tookBlindly, silentSince, rivalCount } = this.#standing;
    const { yieldMs, insistMs } = this.#context.timings;
    if (this.#announcedAt === undefined || now < insistUntil) return 'keep';
    const { health } = this.#heartbeats;
    const isCutOff = health.hasWitnessBesides(nodeAt(this.#context, this.mac)) && !this.#linkWorksSinceStart;
    if (shouldLeave || tookBlindly || (isCutOff && health.hasGateway)) return 'concede';
    // A node is in conflict with one holder at a time, so several rivals take longer to give up.
    const incumbent = INSISTENCE.incumbent * Math.max(1, rivalCount);
    const insistence = isSuccessor ? INSISTENCE.successor : isFresh ? INSISTENCE.fresh : incumbent;
    const healthyMs = (insistence + (isSuccessor || this.#yieldsFirst ? 0 : INSISTENCE.lowerMac)) * insistMs;
    if (this.#announcedAt - (silentSince ?? this.#startedAt) >= (isCutOff ? yieldMs / 2 : healthyMs)) return 'concede';
    // Two nodes that answer each other's announcements must not flood the segment.
    return silentSince === undefined || now - this.#startedAt >= yieldMs ? 'defend' : undefined;
  }
}
