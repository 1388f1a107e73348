import { Rotation } from '../../lib/rotation.ts';
import { ADDRESSES_PER_ROUND, PROBE_SHARE, PROBES, TIMER_SLACK_MS, WAITS_MS } from './timings.ts';
import { type Context, probesUntilSilent, roundsFor } from './segment-context.ts';
import type { Assignment, Frame } from './types.ts';

export interface Watched {
  assignment: Assignment;
  /** The MAC that last answered for the address. */
  holder?: string;
  /** A new epoch lets this node take the address from a live Berth node. */
  takeover: boolean;
  /** This node held the address a moment ago, and something else removed it. */
  repair: boolean;
  misses: number;
  /** Why it is being probed at every round: it missed its turn, its holder fell silent, or nobody is known to have it. */
  doubt?: 'missed' | 'inherited' | 'open';
  /** The link's count of frames at the first probe of this doubt. */
  framesBefore?: number;
  notBefore: number;
  /** Rounds that it sits out, while the holder's other addresses go first. */
  queuedRounds: number;
  /** The key of its probe group, once its holder is known. */
  group?: string;
}

/** Addresses that one probe a beat stands for: those with one holder, one family and one patience. */
type ProbeGroup = Rotation<Watched>;

/** The schedule of a group whose pool cannot wait for the next beat. */
interface Pace {
  everyMs: number;
  dueAt: number;
}

const isUnreported = ({ reportedEpoch }: Assignment): boolean => reportedEpoch === undefined;

const byFailoverOrder = ({ assignment: a }: Watched, { assignment: b }: Watched): number =>
  Number(isUnreported(a)) - Number(isUnreported(b)) || (a.createdAt ?? 0) - (b.createdAt ?? 0);

/** Watches the addresses that this node may have to take, and says when. It counts probes sent, never time passed. */
export class Standby {
  readonly #context: Context;
  readonly #take: (watched: Watched, now: number) => void;
  readonly #watched = new Map<string, Watched>();
  readonly #doubted = new Set<Watched>();
  readonly #unanswered = new Set<Watched>();
  /** Holders that have missed a probe and have not answered since. */
  readonly #silent = new Set<string>();
  readonly #groups = new Map<string, ProbeGroup>();
  readonly #paces = new Map<string, Pace>();

  constructor(context: Context, take: (watched: Watched, now: number) => void) {
    this.#context = context;
    this.#take = take;
  }

  isBusyBefore(time: number): boolean {
    for (const { notBefore } of this.#doubted) if (notBefore < time) return true;
    return this.#unanswered.size > 0;
  }

  /** When a probe is next due between the beats. */
  get probeAt(): number {
    let earliest = Infinity;
    for (const { dueAt } of this.#paces.values()) earliest = Math.min(earliest, dueAt);
    return earliest;
  }

  get size(): number {
    return this.#watched.size;
  }

  get(key: string): Watched | undefined {
    return this.#watched.get(key);
  }

  /** Starts or goes on watching. `known` is what the caller knows of an address that is not watched yet. */
  watch(assignment: Assignment, takeover: boolean, now: number, known: Partial<Watched> = {}): void {
    const isHead = assignment.nodes[0] === this.#context.node;
    const leftToHead = !isHead && isUnreported(assignment);
    // What was known of an earlier VipBinding's holder says nothing of this one's.
    if (this.get(assignment.address.text)?.assignment.id !== assignment.id) this.forget(assignment.address.text);
    let watched = this.#watched.get(assignment.address.text);
    if (!watched) {
      const notBefore = leftToHead && !known.repair ? now + WAITS_MS.newAddress : now;
      watched = { assignment, takeover, repair: false, misses: 0, notBefore, queuedRounds: 0, ...known };
      this.#watched.set(assignment.address.text, watched);
      if (!watched.holder) this.#doubt(watched, 'open', 0);
    } else if (!leftToHead && watched.assignment !== assignment) {
      watched.notBefore = Math.min(watched.notBefore, now);
    }
    Object.assign(watched, { assignment, takeover });
    this.#regroup(watched);
    this.#takeOverIfAllowed(watched, now);
  }

  forget(key: string): void {
    const watched = this.#watched.get(key);
    if (!watched) return;
    this.#watched.delete(key);
    this.#doubted.delete(watched);
    this.#unanswered.delete(watched);
    this.#moveTo(undefined, watched);
  }

  /** Call it when the neighbours or the length of a round change, as each address's patience depends on them. */
  regroupAll(): void {
    for (const watched of this.#watched.values()) this.#regroup(watched);
  }

  hear({ mac, kind, address }: Frame, now: number): void {
    // A holder that receives nothing still asks questions.
    if (kind !== 'question' && this.#silent.delete(mac)) {
      // The holder lives, so each of its addresses must be found missing by itself.
      for (const each of this.#doubted)
        if (each.doubt === 'inherited' && each.holder === mac) this.#doubt(each, 'open', 0);
    }
    const watched = address && kind !== 'question' ? this.#watched.get(address.text) : undefined;
    if (!watched) return;
    this.#unanswered.delete(watched);
    this.#doubted.delete(watched);
    const isNews = watched.holder !== mac;
    Object.assign(watched, { holder: mac, misses: 0, doubt: undefined, repair: false, notBefore: now });
    if (isNews) {
      this.#regroup(watched);
      this.#context.emit({ do: 'report', link: this.#context.link, address: watched.assignment.address });
    }
    this.#takeOverIfAllowed(watched, now);
  }

  /** Sends each holder one probe, for the next of its addresses. */
  beat(): void {
    for (const [key, group] of this.#groups) if (!this.#paces.has(key)) this.#probeNext(group);
  }

  /**
   * Asks everybody for each address in doubt, and takes those that nobody has answered for. A late round makes up for
   * the `due` ones, but only towards a silent holder whose first standby this is.
   */
  round(now: number, due: number): void {
    for (const watched of this.#unanswered) {
      if (!watched.doubt) this.#doubt(watched, 'missed', 1);
      if (watched.holder) this.#silent.add(watched.holder);
    }
    this.#unanswered.clear();
    let asksGateway = false;
    for (const watched of this.#doubted) {
      if (now < watched.notBefore || watched.queuedRounds-- > 0) continue;
      const patience = this.#patience(watched);
      if (this.#lacksEvidence(watched)) {
        if (watched.misses >= patience / 2) watched.misses = 0;
        asksGateway ||= watched.misses === 1;
      }
      if (watched.misses >= patience) {
        this.#takeNow(watched, now);
        continue;
      }
      const step = this.#isFailingOver(watched) ? Math.min(due, patience - watched.misses) : 1;
      if (watched.doubt === 'missed' && watched.misses + step > patience - roundsFor(this.#context, PROBES.confirm))
        this.#doubtGroup(watched);
      watched.misses += step;
      // The probes that the holder has left unanswered speak for its other addresses too.
      for (let left = watched.doubt === 'inherited' ? 1 : step; left > 0; left--) this.#probe(watched);
    }
    const { link, liveness, emit } = this.#context;
    if (asksGateway && liveness.neighbours.gateway) emit({ do: 'probe', link, address: liveness.neighbours.gateway });
    for (const [key, pace] of this.#paces) {
      if (now + TIMER_SLACK_MS < pace.dueAt) continue;
      pace.dueAt = now + pace.everyMs;
      this.#probeNext(this.#groups.get(key)!);
    }
  }

  #probeNext(group: ProbeGroup): void {
    const watched = group.next();
    if (!watched || watched.doubt) return;
    this.#unanswered.add(watched);
    this.#probe(watched, watched.holder);
  }

  /**
   * A node that is cut off finds every address free, and would harm a stranger that has one when it returns. So unless an
   * address is known to be Berth's, its probes count only once some frame has shown that the link works.
   */
  #lacksEvidence(watched: Watched): boolean {
    const { liveness } = this.#context;
    const { assignment, holder, repair } = watched;
    const isOurs = repair || (holder ? !!liveness.peerAt(holder) : !isUnreported(assignment));
    return !isOurs && liveness.gatewayAnswers && (watched.framesBefore ??= liveness.frames) === liveness.frames;
  }

  #isFailingOver(watched: Watched): boolean {
    return this.#silent.has(watched.holder ?? '') && this.#isNextInLine(watched);
  }

  #isNextInLine({ assignment, holder }: Watched): boolean {
    const peer = this.#context.liveness.peerAt(holder);
    return !!peer && assignment.nodes.find((name) => name !== peer) === this.#context.node;
  }

  /**
   * One address is nearly given up, so its holder's others are checked too. They follow in batches, the oldest
   * first, so that those wait for none of the work on the last. Any that no holder has reported yet wait until the
   * others are taken.
   */
  #doubtGroup(lead: Watched): void {
    lead.doubt = 'open';
    const silent = this.#silent.has(lead.holder ?? '');
    const members = [...(this.#groups.get(lead.group ?? '') ?? [])].filter((member) => member !== lead);
    const roundsToTake = roundsFor(this.#context, PROBES.confirm) + 1;
    for (const [index, member] of members.sort(byFailoverOrder).entries()) {
      const queuedRounds =
        Math.floor(index / ADDRESSES_PER_ROUND) + (isUnreported(member.assignment) ? roundsToTake : 0);
      const misses = Math.max(member.misses, lead.misses - Number(!!member.doubt));
      if (silent) this.#doubt(member, 'inherited', misses, queuedRounds);
      else if (!member.doubt) this.#doubt(member, 'open', 0);
    }
  }

  #doubt(watched: Watched, doubt: Watched['doubt'], misses: number, queuedRounds = 0): void {
    Object.assign(watched, { doubt, misses, queuedRounds, framesBefore: undefined });
    this.#doubted.add(watched);
  }

  /** How many probes must go unanswered before this node takes the address. */
  #patience({ assignment, holder, repair }: Watched): number {
    if (repair) return roundsFor(this.#context, PROBES.confirm);
    const { node, liveness } = this.#context;
    const peer = liveness.peerAt(holder);
    const silence = probesUntilSilent(this.#context, assignment.failoverMs);
    const line = assignment.nodes.filter((name) => name !== peer);
    const rank = line.includes(node) ? line.indexOf(node) : line.length;
    return (
      silence * (holder && !peer ? PROBES.strangerFactor : 1) +
      rank * Math.max(silence, roundsFor(this.#context, PROBES.perRank))
    );
  }

  #regroup(watched: Watched): void {
    const { holder, assignment } = watched;
    const { address, failoverMs = Infinity } = assignment;
    const wanted = failoverMs * PROBE_SHARE;
    const everyMs = wanted < this.#context.timings.probeMs && this.#isNextInLine(watched) ? wanted : undefined;
    const group = holder && `${holder} ${address.family} ${this.#patience(watched)} ${everyMs}`;
    this.#moveTo(group, watched);
    if (group && everyMs && !this.#paces.has(group)) this.#paces.set(group, { everyMs, dueAt: 0 });
  }

  #moveTo(group: string | undefined, watched: Watched): void {
    if (group === watched.group) return;
    const old = this.#groups.get(watched.group ?? '');
    if (old?.delete(watched) && old.size === 0)
      for (const map of [this.#groups, this.#paces]) map.delete(watched.group!);
    if (group) this.#groups.set(group, (this.#groups.get(group) ?? new Rotation<Watched>()).add(watched));
    watched.group = group;
  }

  #takeOverIfAllowed(watched: Watched, now: number): void {
    const fromPeer = watched.takeover && this.#context.liveness.peerAt(watched.holder);
    if (fromPeer && now >= watched.notBefore) this.#takeNow(watched, now);
  }

  #takeNow(watched: Watched, now: number): void {
    this.forget(watched.assignment.address.text);
    this.#take(watched, now);
  }

  #probe({ assignment: { address } }: Watched, to?: string): void {
    this.#context.emit({ do: 'probe', link: this.#context.link, address, to });
  }
}
