import { ArpCheck } from './arp-check.ts';
import type { Heartbeats, Misses } from './heartbeats.ts';
import { type SegmentContext, nodeAt, roundsFor, roundsIn, roundsUntilSilent } from './segment-context.ts';
import { ADDRESSES_PER_ROUND, ARP, HEARTBEATS, PROBE_SHARE, ROUNDS, WAITS_MS } from './timings.ts';
import { type Assignment, BROADCAST_MAC, type Frame } from './types.ts';
import { WatchGroups } from './watch-groups.ts';

/** An address's holder has missed a heartbeat. */
interface HeartbeatDoubt {
  by: 'heartbeat';
  misses: Misses;
  /** The missed heartbeat was for another of the holder's addresses. */
  isInherited?: boolean;
  /** The holder's other addresses have been put in doubt already. */
  hasSpread?: boolean;
}

/** A holder that is watched by ARP has missed a probe, or nobody is known to have the address. */
interface ArpDoubt {
  by: 'arp';
  check: ArpCheck;
  /** Nobody is known to have the address. */
  isOpen: boolean;
  /** How many rounds of heartbeats have looked for a holder. */
  searches: number;
}

/** Why an address is checked at every round. It waits `queuedRounds` while its holder's other addresses go first. */
type Doubt = (HeartbeatDoubt | ArpDoubt) & { queuedRounds: number };

export interface WatchedAddress {
  assignment: Assignment;
  /** The MAC that last answered for the address. */
  holder?: string;
  /** The holder is known only from an ARP reply, which a switch may have sent from a stale cache. */
  isKnownOnlyByArp?: boolean;
  /** A new epoch lets this node take the address from a live Berth node. */
  takeover: boolean;
  /** This node held the address a moment ago, and something else removed it. */
  repair?: boolean;
  doubt?: Doubt;
  notBefore: number;
}

const isUnreported = ({ reportedEpoch }: Assignment): boolean => reportedEpoch === undefined;

const byFailoverOrder = ({ assignment: a }: WatchedAddress, { assignment: b }: WatchedAddress): number =>
  Number(isUnreported(a)) - Number(isUnreported(b)) || (a.createdAt ?? 0) - (b.createdAt ?? 0);

/** Watches the addresses that this node may have to take, and decides when to take them. */
export class Standby {
  readonly #context: SegmentContext;
  readonly #heartbeats: Heartbeats;
  readonly #take: (watched: WatchedAddress, now: number) => void;
  readonly #watched = new Map<string, WatchedAddress>();
  readonly #doubted = new Set<WatchedAddress>();
  /** The addresses that were asked for since the last round and have no reply yet, with how each was asked. */
  readonly #unanswered = new Map<WatchedAddress, Doubt['by']>();
  /** Groups the addresses that have the same holder and the same `#patience`. */
  readonly #groups = new WatchGroups<WatchedAddress>();
  /** The MACs of the holders whose silence has put all of their addresses in doubt. */
  readonly #silent = new Set<string>();

  constructor(context: SegmentContext, heartbeats: Heartbeats, take: (watched: WatchedAddress, now: number) => void) {
    this.#context = context;
    this.#heartbeats = heartbeats;
    this.#take = take;
  }

  isBusyBefore(time: number): boolean {
    for (const { notBefore } of this.#doubted) if (notBefore < time) return true;
    return this.#unanswered.size > 0;
  }

  /** When a heartbeat is next due between the beats. */
  get heartbeatAt(): number {
    return this.#groups.dueAt;
  }

  get size(): number {
    return this.#watched.size;
  }

  get(key: string): WatchedAddress | undefined {
    return this.#watched.get(key);
  }

  /** Starts or updates the watch on an address. `known` is the initial state of one that is not watched yet. */
  watch(assignment: Assignment, takeover: boolean, now: number, known: Partial<WatchedAddress> = {}): void {
    const isHead = assignment.nodes[0] === this.#context.node;
    const leftToHead = !isHead && isUnreported(assignment);
    // A recreated VipBinding starts afresh: what was known of the old one's holder does not apply.
    if (this.get(assignment.address.text)?.assignment.id !== assignment.id) this.forget(assignment.address.text);
    let watched = this.#watched.get(assignment.address.text);
    if (!watched) {
      const notBefore = leftToHead && !known.repair ? now + this.#headStartMs : now;
      watched = { assignment, takeover, notBefore, ...known };
      this.#watched.set(assignment.address.text, watched);
      if (!watched.holder) this.#forgetHolder(watched);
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
    this.#clearDoubt(watched);
    this.#groups.place(watched);
  }

  /** Call it when the neighbours or the length of a round change, as each address's patience depends on them. */
  regroupAll(): void {
    for (const watched of this.#watched.values()) this.#regroup(watched);
  }

  /** Forgets this MAC as the holder of any address, once its replies have turned out to be proxy ARP. */
  forgetHolderAt(mac: string): void {
    for (const watched of this.#watched.values()) if (watched.holder === mac) this.#forgetHolder(watched);
  }

  hear(frame: Frame, now: number): void {
    const { mac, kind, address } = frame;
    const watched = address && this.#watched.get(address.text);
    if (!watched || !this.#isConvincing(frame, watched, now)) return;
    const node = nodeAt(this.#context, mac);
    if (kind === 'vouch' && this.#silent.delete(mac)) this.#checkSeparately(mac);
    const { doubt } = watched;
    const missedRounds =
      doubt?.by === 'heartbeat' && !doubt.hasSpread && !doubt.isInherited ? doubt.misses.rounds - 1 : 0;
    if (kind === 'vouch' && mac === watched.holder && node && (missedRounds > 0 || this.#unanswered.has(watched)))
      this.#heartbeats.noteAnswer(node, missedRounds, now);
    if (kind === 'answer' && this.#unanswered.has(watched))
      this.#heartbeats.answerers.noteArpAnswer(mac, 'holder', now);
    const isNews = watched.holder !== mac;
    const isKnownOnlyByArp = kind === 'answer' && (isNews || watched.isKnownOnlyByArp);
    this.#clearDoubt(watched);
    Object.assign(watched, { holder: mac, isKnownOnlyByArp, repair: false, notBefore: now });
    if (isNews) {
      this.#regroup(watched);
      this.#context.emit({ do: 'report', link: this.#context.link, address: watched.assignment.address });
    }
    this.#takeOverIfAllowed(watched, now);
  }

  /** Sends each holder one heartbeat, for the next of its addresses. */
  beat(now: number): void {
    this.#groups.atBeat((watched) => this.#sendHeartbeat(watched, now));
  }

  /** Sends an ARP probe to one holder that cannot be watched by heartbeat. Returns false if there is none. */
  takeArpTurn(now: number): boolean {
    for (let left = this.#groups.size; left > 0; left--) {
      const watched = this.#groups.next()!;
      if (watched.doubt || this.#trustsHeartbeats(watched, now)) continue;
      const { link, arp } = this.#context;
      if (arp.send({ do: 'probe', link, address: watched.assignment.address, to: watched.holder }, 'needed', now))
        this.#unanswered.set(watched, 'arp');
      return true;
    }
    return false;
  }

  /** Checks each address in doubt, and takes those that nobody has answered for. `due` rounds are owed by now. */
  round(now: number, due: number): void {
    for (const [watched, by] of this.#unanswered)
      this.#doubt(watched, by === 'arp' ? this.#arpDoubt() : { by, misses: { rounds: 1 }, queuedRounds: 0 });
    for (const watched of this.#doubted) {
      const doubt = watched.doubt!;
      if (now < watched.notBefore || doubt.queuedRounds-- > 0) continue;
      const isOpen = doubt.by === 'arp' && doubt.isOpen;
      if (!isOpen && this.#trustsHeartbeats(watched, now) !== (doubt.by === 'heartbeat')) this.#clearDoubt(watched);
      else if (doubt.by === 'heartbeat') this.#askByHeartbeat(watched, doubt, now, due);
      else this.#askByArp(watched, doubt, now);
    }
    this.#groups.atRound(now, (watched) => this.#sendHeartbeat(watched, now));
  }

  /** How long a new address is left to its intended holder, which may have to pace the probes for many. */
  get #headStartMs(): number {
    return WAITS_MS.newAddress + (1000 * this.#doubted.size * (ARP.freeProbes + 2)) / this.#context.arp.perSecond;
  }

  /** Whether unanswered heartbeats would show that the holder is dead. If not, it is watched by slow ARP. */
  #trustsHeartbeats({ assignment, holder, isKnownOnlyByArp }: WatchedAddress, now: number): boolean {
    const node = nodeAt(this.#context, holder);
    const { answerers } = this.#heartbeats;
    const hasAnswered =
      answerers.has(node, 'holder') || (!!isKnownOnlyByArp && isUnreported(assignment) && answerers.has(node, 'node'));
    return hasAnswered && !assignment.cannotForward && !this.#heartbeats.isCutOff(node, now);
  }

  /**
   * Whether a frame shows who has the address. A switch may answer ARP for a dead holder, and a half-dead holder may
   * still announce.
   */
  #isConvincing({ mac, kind }: Frame, watched: WatchedAddress, now: number): boolean {
    if (kind !== 'answer' && kind !== 'announcement') return kind === 'vouch';
    if (!this.#trustsHeartbeats(watched, now)) return true;
    if (mac === watched.holder) return false;
    if (kind === 'announcement' && nodeAt(this.#context, mac)) return true;
    // The holder may have a new MAC.
    this.#heartbeats.send({ address: watched.assignment.address, mac });
    return false;
  }

  #sendHeartbeat(watched: WatchedAddress, now: number): void {
    const { assignment, holder: mac = '', isKnownOnlyByArp } = watched;
    const node = nodeAt(this.#context, mac);
    if (!node || watched.doubt?.by === 'heartbeat') return;
    this.#heartbeats.send({ address: assignment.address, mac });
    if (this.#trustsHeartbeats(watched, now)) return void this.#unanswered.set(watched, 'heartbeat');
    const address = isKnownOnlyByArp && this.#context.neighbours.nodes.get(node)?.heartbeatAt[this.#context.family];
    if (address) this.#heartbeats.send({ address, mac });
  }

  /** Sends the next round of heartbeats, or takes the address once enough rounds have gone unanswered. */
  #askByHeartbeat(watched: WatchedAddress, doubt: HeartbeatDoubt, now: number, due: number): void {
    const { assignment, holder: mac = '' } = watched;
    const [{ address }, { misses }] = [assignment, doubt];
    const patience = this.#heartbeats.roundsUntilDead(mac, this.#patience(watched), now);
    if (misses.rounds >= patience) return this.#takeNow(watched, now);
    const first = this.#firstInLine(watched);
    const step = first === this.#context.node ? due : 1;
    // The first standby may have taken the address, and be waiting for its turn to announce it.
    const other = this.#context.neighbours.nodes.get(first ?? '');
    if (other) this.#heartbeats.send({ address, mac: other.mac });
    if (doubt.isInherited) {
      // The holder's missed heartbeats count for this address too. The broadcast finds a node that has taken it.
      misses.rounds += step;
      return this.#heartbeats.send({ address, mac: BROADCAST_MAC });
    }
    const before = misses.rounds;
    this.#heartbeats.pursue({ address, mac }, misses, { patience, due: step }, now);
    if (doubt.hasSpread || misses.rounds <= this.#heartbeats.unwitnessed(patience)) return;
    doubt.hasSpread = true;
    this.#silent.add(mac);
    this.#doubtGroup(watched, (queuedRounds) => ({
      by: 'heartbeat',
      misses: { rounds: before },
      isInherited: true,
      queuedRounds,
    }));
  }

  #askByArp(watched: WatchedAddress, doubt: ArpDoubt, now: number): void {
    const { check, isOpen } = doubt;
    const { assignment, repair } = watched;
    const { link, node, neighbours } = this.#context;
    const { address } = assignment;
    const rounds = repair ? roundsFor(this.#context, ROUNDS.confirm) : this.#patience(watched);
    const plan = isOpen
      ? { rounds, questions: repair ? 1 : ARP.freeProbes }
      : { rounds: rounds + roundsIn(this.#context, ARP.retries * ARP.retryMs), questions: ARP.retries };
    if (isOpen && (repair || !isUnreported(assignment))) {
      // Some node most likely has the address, and heartbeats find it without using the ARP budget.
      const mac = neighbours.nodes.get(assignment.nodes.find((name) => name !== node) ?? '')?.mac;
      const asked = doubt.searches++;
      if (mac && asked <= ROUNDS.confirm) this.#heartbeats.send({ address, mac }, asked ? HEARTBEATS.mostCopies : 1);
      if (asked % HEARTBEATS.broadcastEvery === 1) this.#heartbeats.send({ address, mac: BROADCAST_MAC });
      if (asked < ROUNDS.confirm) return;
    }
    if (!check.round({ do: 'probe', link, address }, plan, now)) return;
    if (!isOpen) this.#doubtGroup(watched, (queuedRounds) => this.#arpDoubt({ isOpen: true, queuedRounds }));
    this.#takeNow(watched, now);
  }

  /**
   * Once `lead` is about to fail over, puts its holder's other addresses in doubt too. They follow in batches, the
   * oldest first, so that the first do not wait for the work on the last. Addresses that no holder has reported yet
   * wait until the others are taken.
   */
  #doubtGroup(lead: WatchedAddress, doubtAfter: (queuedRounds: number) => Doubt): void {
    const members = this.#groups.beside(lead);
    const roundsToTake = roundsFor(this.#context, ROUNDS.confirm) + 1;
    for (const [index, member] of members.sort(byFailoverOrder).entries()) {
      const { doubt, assignment } = member;
      if (doubt?.by === 'heartbeat' && (doubt.hasSpread || doubt.isInherited)) continue;
      const batch = Math.floor(index / ADDRESSES_PER_ROUND);
      this.#doubt(member, doubtAfter(batch + (isUnreported(assignment) ? roundsToTake : 0)));
    }
  }

  /** The holder has answered again, so each of its addresses in doubt now needs its own unanswered heartbeats. */
  #checkSeparately(mac: string): void {
    for (const watched of this.#doubted) {
      const { doubt, holder } = watched;
      if (holder === mac && doubt?.by === 'heartbeat' && doubt.isInherited)
        watched.doubt = { by: 'heartbeat', misses: { rounds: 0 }, hasSpread: true, queuedRounds: 0 };
    }
  }

  #arpDoubt({ isOpen = false, queuedRounds = 0 } = {}): Doubt {
    return {
      by: 'arp',
      check: new ArpCheck(this.#context, this.#heartbeats.health),
      isOpen,
      queuedRounds,
      searches: 0,
    };
  }

  #forgetHolder(watched: WatchedAddress): void {
    watched.holder = undefined;
    this.#regroup(watched);
    this.#doubt(watched, this.#arpDoubt({ isOpen: true }));
  }

  #doubt(watched: WatchedAddress, doubt: Doubt): void {
    watched.doubt = doubt;
    this.#unanswered.delete(watched);
    this.#doubted.add(watched);
  }

  #clearDoubt(watched: WatchedAddress): void {
    watched.doubt = undefined;
    this.#unanswered.delete(watched);
    this.#doubted.delete(watched);
  }

  #firstInLine({ assignment, holder }: WatchedAddress): string | undefined {
    const peer = nodeAt(this.#context, holder);
    return peer && assignment.nodes.find((name) => name !== peer);
  }

  /** How many rounds must go unanswered before this node takes the address. */
  #patience({ assignment, holder }: WatchedAddress): number {
    const { nodes, failoverMs, cannotForward } = assignment;
    const silence = roundsUntilSilent(this.#context, failoverMs);
    const peer = nodeAt(this.#context, holder);
    const line = nodes.filter((name) => name !== peer);
    const rank = line.indexOf(this.#context.node) + (cannotForward ? line.length : 0);
    const headStart = cannotForward && !holder ? roundsIn(this.#context, WAITS_MS.newAddress) : 0;
    return silence + headStart + rank * Math.max(silence, roundsFor(this.#context, ROUNDS.perRank));
  }

  #regroup(watched: WatchedAddress): void {
    const { holder, assignment } = watched;
    const wanted = (assignment.failoverMs ?? Infinity) * PROBE_SHARE;
    const everyMs =
      wanted < this.#context.timings.probeMs && this.#firstInLine(watched) === this.#context.node ? wanted : undefined;
    this.#groups.place(watched, holder && `${holder} ${this.#patience(watched)} ${everyMs}`, everyMs);
  }

  /** Carries out a planned move to this node. A node that cannot forward takes no address from one that can. */
  #takeOverIfAllowed(watched: WatchedAddress, now: number): void {
    const { assignment, holder, takeover, notBefore } = watched;
    const node = nodeAt(this.#context, holder);
    const isWorse = assignment.cannotForward && this.#heartbeats.answerers.has(node, 'holder');
    if (takeover && node && !isWorse && now >= notBefore) this.#takeNow(watched, now);
  }

  #takeNow(watched: WatchedAddress, now: number): void {
    this.forget(watched.assignment.address.text);
    this.#take(watched, now);
  }
}
