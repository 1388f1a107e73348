import type { Address } from '../../api/values/address.ts';
import { Counts } from '../../lib/counts.ts';
import { PROBES, TIMER_SLACK_MS, type Timings } from './timings.ts';
import { PeerLiveness } from './peer-liveness.ts';
import { type Obeyed, Segment } from './segment.ts';
import type { Action, Assignment, Frame, Neighbours, Role } from './types.ts';

/** No interface has this index. */
const NO_LINK = 0;

/** What has changed since the last call. */
export interface Changes {
  assignments: Assignment[];
  /** The addresses that no longer have one. */
  removed?: string[];
  /** By link, for all links. Those that are the same object as before cost nothing. */
  neighbours: Map<number, Neighbours>;
  /** Whether an address of ours is on the link already. Asked only of one that is new to the link. */
  isPresent: (address: Address, link: number) => boolean;
}

/**
 * Decides which addresses one node holds. It is driven by changes, frames and ticks, answers with actions, and does no
 * I/O, so that a simulation can run it. docs/failover-protocol.md describes the protocol.
 */
export class Ownership {
  readonly obeyed: Obeyed;
  readonly #node: string;
  readonly #timings: Timings;
  readonly #segments = new Map<number, Segment>();
  readonly #assignments = new Map<string, Assignment>();
  readonly #failoverTimes = new Counts<number>();
  /** By address, the id that `standDown` was told of. */
  readonly #stoodDown = new Map<string, string>();
  #isConfigured = false;
  #actions: Action[] = [];
  #roundMs: number;
  #roundAt = 0;
  #beatAt = 0;

  constructor(node: string, timings: Timings, obeyed: Obeyed = new Map()) {
    this.#node = node;
    this.#timings = timings;
    this.#roundMs = timings.retryMs;
    this.obeyed = obeyed;
  }

  /** The first call must have every assignment. */
  configure({ assignments, removed = [], neighbours, isPresent }: Changes, now: number): void {
    for (const key of removed) this.#replace(key, undefined);
    const moved = new Set(assignments.filter((each) => this.#replace(each.address.text, each)?.link !== each.link));
    if (!this.#isConfigured) {
      const ids = new Set(assignments.map(({ id }) => id));
      for (const id of this.obeyed.keys()) if (!ids.has(id)) this.obeyed.delete(id);
      this.#isConfigured = true;
    }
    for (const [link, segment] of this.#segments) {
      if (neighbours.has(link)) continue;
      segment.close();
      this.#segments.delete(link);
    }
    const rounds = [...this.#failoverTimes.keys()].map((ms) => Math.max(1, ms / PROBES.failover));
    this.#roundMs = Math.min(this.#timings.retryMs, ...rounds);
    for (const [link, onLink] of neighbours) this.#segmentFor(link, onLink).configure(onLink, this.#roundMs, now);

    for (const assignment of assignments) {
      const { address, link = NO_LINK } = assignment;
      const segment = this.#segments.get(link);
      if (moved.has(assignment) && link && isPresent(address, link)) segment?.adopt(assignment, now);
      else segment?.assign(assignment, now);
      if (this.#stoodDown.get(address.text) === assignment.id) segment?.standDown(address.text);
    }
  }

  /** A VipBinding is released or gone. Its holder may let go before this node is configured, and that is no failure. */
  standDown(address: Address, id: string): void {
    this.#stoodDown.set(address.text, id);
    for (const segment of this.#segments.values()) segment.standDown(address.text);
  }

  /** Undoes `standDown`, from the address's next assignment on. */
  standBy(address: Address): void {
    this.#stoodDown.delete(address.text);
  }

  hear(frame: Frame, now: number): void {
    this.#segments.get(frame.link)?.hear(frame, now);
  }

  /** Does what is due. Hand over every frame that has arrived first, or its answer counts as a miss. */
  tick(now: number): void {
    if (now + TIMER_SLACK_MS < this.#roundAt) return;
    const due = Math.min(PROBES.catchUp, Math.max(1, Math.floor((now - this.#roundAt) / this.#roundMs) + 1));
    this.#roundAt = now + this.#roundMs;
    for (const segment of this.#segments.values()) segment.round(now, due);
    if (now + TIMER_SLACK_MS < this.#beatAt) return;
    this.#beatAt = now + this.#timings.probeMs;
    for (const segment of this.#segments.values()) segment.beat(now);
  }

  /** Whether anything is due before the next beat, if only a probe that has no answer yet. */
  get busy(): boolean {
    return [...this.#segments.values()].some((segment) => segment.isBusyBefore(this.#beatAt));
  }

  /** When the next tick is needed. */
  get dueAt(): number {
    if (this.busy) return this.#roundAt;
    const probes = [...this.#segments.values()].map(({ probeAt }) => probeAt);
    return Math.max(this.#roundAt, Math.min(this.#beatAt, ...probes));
  }

  /** The kernel has carried out an `add`. */
  added(address: Address, link: number, now: number): void {
    this.#segments.get(link)?.added(address.text, now);
  }

  /** The kernel refused an `add`, or something else removed the address. */
  missing(address: Address, link: number, cause: 'refused' | 'removed', now: number): void {
    this.#segments.get(link)?.missing(address.text, cause, now);
  }

  roleOf(key: string, now: number): Role {
    return this.#segments.get(this.#assignments.get(key)?.link ?? NO_LINK)?.roleOf(key, now) ?? { is: 'none' };
  }

  /** The actions since the last call, in order. */
  takeActions(): Action[] {
    return this.#actions.splice(0);
  }

  /** Returns the assignment that was there before. */
  #replace(key: string, assignment: Assignment | undefined): Assignment | undefined {
    const [old, { failoverMs }] = [this.#assignments.get(key), this.#timings];
    if (assignment) this.#assignments.set(key, assignment);
    else this.#assignments.delete(key);
    if (assignment) this.#failoverTimes.add(assignment.failoverMs ?? failoverMs, 1);
    if (!assignment) this.#stoodDown.delete(key);
    if (!old) return undefined;
    this.#failoverTimes.add(old.failoverMs ?? failoverMs, -1);
    if (old.id !== assignment?.id) this.obeyed.delete(old.id);
    if (old.link !== assignment?.link) this.#segments.get(old.link ?? NO_LINK)?.unassign(old);
    return old;
  }

  #segmentFor(link: number, neighbours: Neighbours): Segment {
    const known = this.#segments.get(link);
    if (known) return known;
    const emit = (action: Action): void => void this.#actions.push(action);
    const liveness = new PeerLiveness(neighbours);
    const context = { node: this.#node, link, timings: this.#timings, roundMs: this.#roundMs, liveness, emit };
    const segment = new Segment(context, this.obeyed);
    this.#segments.set(link, segment);
    return segment;
  }
}
