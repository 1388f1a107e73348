import type { Address } from '../../api/values/address.ts';
import { Counts } from '../../lib/counts.ts';
import { LinkSegments } from './link-segments.ts';
import type { Memory, Segment } from './segment.ts';
import { ROUNDS, TIMER_SLACK_MS, type Timings } from './timings.ts';
import type { Action, Assignment, Frame, Neighbours, Role } from './types.ts';

/** No interface has this index. */
const NO_LINK = 0;

/** What has changed since the last call. */
export interface OwnershipChanges {
  assignments: Assignment[];
  /** The addresses that no longer have an assignment. */
  removed?: string[];
  /** The neighbours on every link, by its index. A link whose object is unchanged is skipped. */
  neighbours: Map<number, Neighbours>;
  /** Whether Berth has already put the address on the link. Called only for an address that is new to the link. */
  isPresent: (address: Address, link: number) => boolean;
}

/**
 * Decides which addresses one node holds. It is driven by changes, frames and ticks, answers with actions, and does no
 * I/O, so that a simulation can run it. docs/failover-protocol.md describes the protocol.
 */
export class Ownership {
  readonly memory: Memory;
  readonly #node: string;
  readonly #timings: Timings;
  readonly #links = new Map<number, LinkSegments>();
  #segments: Segment[] = [];
  readonly #assignments = new Map<string, Assignment>();
  readonly #failoverTimes = new Counts<number>();
  /** Maps an address to the UID of the VipBinding that `standDown` was called for. */
  readonly #stoodDown = new Map<string, string>();
  #isConfigured = false;
  #actions: Action[] = [];
  #roundMs: number;
  #roundAt = 0;
  #beatAt = 0;

  constructor(node: string, timings: Timings, memory: Memory = { obeyed: new Map(), answerers: new Set() }) {
    this.#node = node;
    this.#timings = timings;
    this.#roundMs = timings.retryMs;
    this.memory = memory;
  }

  /** The first call must have every assignment. */
  configure({ assignments, removed = [], neighbours, isPresent }: OwnershipChanges, now: number): void {
    for (const [link, onLink] of neighbours) if (!this.#links.has(link)) this.#addLink(link, onLink);
    for (const key of removed) this.#replace(key, undefined);
    const moved = new Set(assignments.filter((each) => this.#replace(each.address.text, each)?.link !== each.link));
    if (!this.#isConfigured) {
      const ids = new Set(assignments.map(({ id }) => id));
      for (const id of this.memory.obeyed.keys()) if (!ids.has(id)) this.memory.obeyed.delete(id);
      this.#isConfigured = true;
    }
    for (const [link, segments] of this.#links) {
      if (neighbours.has(link)) continue;
      for (const { monitor } of segments.all) monitor.close();
      this.#links.delete(link);
    }
    this.#segments = [...this.#links.values()].flatMap(({ all }) => all);
    const rounds = [...this.#failoverTimes.keys()].map((ms) => Math.max(1, ms / ROUNDS.failover));
    this.#roundMs = Math.min(this.#timings.retryMs, ...rounds);
    for (const [link, onLink] of neighbours) this.#links.get(link)!.configure(onLink, this.#roundMs, now);

    for (const assignment of assignments) {
      const { address, link = NO_LINK } = assignment;
      const segment = this.#segmentOf(assignment);
      if (moved.has(assignment) && link && isPresent(address, link)) segment?.adopt(assignment, now);
      else segment?.assign(assignment, now);
      if (this.#stoodDown.get(address.text) === assignment.id) segment?.standby.forget(address.text);
    }
  }

  /**
   * Stops watching the address of a released or deleted VipBinding. Its holder may let go before this node is
   * configured again, which must not look like a failure.
   */
  standDown(address: Address, id: string): void {
    this.#stoodDown.set(address.text, id);
    for (const segment of this.#segments) segment.standby.forget(address.text);
  }

  /** Undoes `standDown`, from the address's next assignment on. */
  standBy(address: Address): void {
    this.#stoodDown.delete(address.text);
  }

  hear(frame: Frame, now: number): void {
    for (const segment of this.#links.get(frame.link)?.all ?? []) segment.hear(frame, now);
  }

  /** Runs what is due. Pass every received frame to `hear` first, or a reply that has arrived counts as a miss. */
  tick(now: number): void {
    if (now + TIMER_SLACK_MS < this.#roundAt) return;
    const due = Math.min(ROUNDS.catchUp, Math.max(1, Math.floor((now - this.#roundAt) / this.#roundMs) + 1));
    this.#roundAt = now + this.#roundMs;
    for (const segments of this.#links.values()) segments.round(now, due);
    if (now + TIMER_SLACK_MS < this.#beatAt) return;
    this.#beatAt = now + this.#timings.probeMs;
    for (const segments of this.#links.values()) segments.beat(now);
  }

  /** Whether any work is due before the next beat. A heartbeat that has no reply yet counts. */
  get busy(): boolean {
    return this.#segments.some((segment) => segment.isBusyBefore(this.#beatAt));
  }

  /** When the next tick is needed. */
  get dueAt(): number {
    if (this.busy) return this.#roundAt;
    let earliest = this.#beatAt;
    for (const { standby } of this.#segments) earliest = Math.min(earliest, standby.heartbeatAt);
    return Math.max(this.#roundAt, earliest);
  }

  /** The kernel has carried out an `add`. */
  added(address: Address, link: number, now: number): void {
    this.#segmentOf({ address, link })?.added(address.text, now);
  }

  /** The kernel refused an `add`, or something else removed the address. */
  missing(address: Address, link: number, cause: 'refused' | 'removed', now: number): void {
    this.#segmentOf({ address, link })?.missing(address.text, cause, now);
  }

  roleOf(key: string, now: number): Role {
    return this.#segmentOf(this.#assignments.get(key))?.roleOf(key, now) ?? { is: 'none' };
  }

  /** The nodes that answer ARP and no heartbeat, sorted. */
  arpOnly(now: number): string[] {
    return [...new Set(this.#segments.flatMap((segment) => segment.arpOnly(now)))].sort();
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
    if (assignment) this.#links.get(assignment.link ?? NO_LINK)?.count(assignment, 1);
    if (!assignment) this.#stoodDown.delete(key);
    if (!old) return undefined;
    this.#failoverTimes.add(old.failoverMs ?? failoverMs, -1);
    this.#links.get(old.link ?? NO_LINK)?.count(old, -1);
    if (old.id !== assignment?.id) this.memory.obeyed.delete(old.id);
    if (old.link !== assignment?.link) this.#segmentOf(old)?.unassign(old);
    return old;
  }

  #segmentOf(place: Pick<Assignment, 'address' | 'link'> | undefined): Segment | undefined {
    return place && this.#links.get(place.link ?? NO_LINK)?.byFamily[place.address.family];
  }

  #addLink(link: number, neighbours: Neighbours): void {
    const emit = (action: Action): void => void this.#actions.push(action);
    const shared = { node: this.#node, link, timings: this.#timings, roundMs: this.#roundMs, neighbours, emit };
    const segments = new LinkSegments(shared, this.memory);
    for (const assignment of this.#assignments.values()) if (assignment.link === link) segments.count(assignment, 1);
    this.#links.set(link, segments);
  }
}
