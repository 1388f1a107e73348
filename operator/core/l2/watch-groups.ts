import { Rotation } from '../../lib/rotation.ts';
import { TIMER_SLACK_MS } from './timings.ts';

interface WatchGroup<T> {
  key: string;
  members: Rotation<T>;
  /** Set if the group's pool needs heartbeats more often than once a beat. */
  pace?: { everyMs: number; dueAt: number };
}

/** Sorts a standby's addresses into groups, so that one heartbeat at a time stands for a whole group. */
export class WatchGroups<T> {
  readonly #byKey = new Map<string, WatchGroup<T>>();
  readonly #byMember = new Map<T, WatchGroup<T>>();
  readonly #turns = new Rotation<WatchGroup<T>>();

  get size(): number {
    return this.#byKey.size;
  }

  /** When a group with a pace of its own is next due. */
  get dueAt(): number {
    let earliest = Infinity;
    for (const { pace } of this.#turns) earliest = Math.min(earliest, pace?.dueAt ?? Infinity);
    return earliest;
  }

  /** Moves a member into the group `key`, or out of all groups. Members of one group must have the same `everyMs`. */
  place(member: T, key?: string, everyMs?: number): void {
    const old = this.#byMember.get(member);
    if (key === old?.key) return;
    this.#byMember.delete(member);
    if (old?.members.delete(member) && old.members.size === 0) {
      this.#byKey.delete(old.key);
      this.#turns.delete(old);
    }
    if (!key) return;
    const pace = everyMs ? { everyMs, dueAt: 0 } : undefined;
    const group = this.#byKey.get(key) ?? { key, members: new Rotation<T>(), pace };
    group.members.add(member);
    this.#byKey.set(key, group);
    this.#byMember.set(member, group);
    this.#turns.add(group);
  }

  /** The other members of a member's group. */
  beside(member: T): T[] {
    return [...(this.#byMember.get(member)?.members ?? [])].filter((other) => other !== member);
  }

  /** The next member of the next group. */
  next(): T | undefined {
    return this.#turns.next()?.members.next();
  }

  /** Visits the next member of each group that has no pace of its own. */
  atBeat(visit: (member: T) => void): void {
    for (const { members, pace } of this.#turns) if (!pace) visit(members.next()!);
  }

  /** Visits the next member of each group whose own pace says that it is due. */
  atRound(now: number, visit: (member: T) => void): void {
    for (const { members, pace } of this.#turns) {
      if (!pace || now + TIMER_SLACK_MS < pace.dueAt) continue;
      pace.dueAt = now + pace.everyMs;
      visit(members.next()!);
    }
  }
}
