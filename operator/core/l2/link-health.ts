import type { Address } from '../../api/values/address.ts';
import { ringAfter } from '../../lib/rotation.ts';
import type { Answerers } from './answerers.ts';
import { type SegmentContext, nodeAt } from './segment-context.ts';
import { BEATS, HEARTBEATS, WAITS_MS } from './timings.ts';
import type { Frame } from './types.ts';

interface Witness {
  node: string;
  mac: string;
  address: Address;
  /** Audits in a row that others have answered and this node has not. */
  absences: number;
}

/** Counts of the frames received on a link. A copy serves as a mark to compare later counts with. */
export interface HealthMark {
  /** Replies from witnesses, which prove that IP passes the link. */
  answers: number;
  /** Replies of any kind, which prove that this node's frames get out. */
  replies: number;
  heartbeats: number;
  frames: number;
}

/** A witness that has missed this many audits is no longer counted on. */
const MOST_ABSENCES = 2;

/**
 * Finds out whether this node's own link works, by asking witnesses: a few other nodes by heartbeat, and the gateway by
 * ping. Silence is counted in beats that ran, so a paused process is never misled.
 */
export class LinkHealth {
  readonly #context: SegmentContext;
  readonly #answerers: Answerers;
  #witnesses: Witness[] = [];
  #gateway?: { address: Address; mac?: string; answersPings?: true };
  readonly #heard: HealthMark = { answers: 0, replies: 0, heartbeats: 0, frames: 0 };
  #beats = 0;
  /** The first and the last beat of the latest unbroken run of heartbeats from other nodes. */
  #heartbeatRun = { from: 0, to: 0 };
  #frameAtBeat = 0;
  /** Set while the witnesses have been asked and none has answered. */
  #pendingCheck?: { askedAt: number; beats: number; hasAskedGateway: boolean };
  #aloneAt = -Infinity;
  #answersAtAudit = 0;

  constructor(context: SegmentContext, answerers: Answerers) {
    this.#context = context;
    this.#answerers = answerers;
  }

  get mark(): HealthMark {
    return { ...this.#heard };
  }

  /** Whether a gateway has answered. Without one, a node cannot tell being cut off from being the last one left. */
  get hasGateway(): boolean {
    return !!this.#gateway?.mac;
  }

  /** No frame arrives, not even from a gateway that is known to answer. The node's own frames may still get out. */
  get receivesNothing(): boolean {
    return (
      this.hasGateway &&
      (this.#pendingCheck?.beats ?? 0) >= BEATS.missed &&
      this.#beats - this.#frameAtBeat > BEATS.missed
    );
  }

  /** Call it when the neighbours change. */
  configure(): void {
    const { node: self, family, neighbours } = this.#context;
    const candidates = [...neighbours.nodes].flatMap(([node, { heartbeatAt }]) => (heartbeatAt[family] ? node : []));
    this.#witnesses = ringAfter(self, candidates.sort())
      .slice(0, HEARTBEATS.witnesses)
      .map((node) => {
        const { mac, heartbeatAt } = neighbours.nodes.get(node)!;
        const absences = this.#witnesses.find((each) => each.node === node)?.absences ?? 0;
        return { node, mac, address: heartbeatAt[family]!, absences };
      });
    const address = neighbours.gateways.find((each) => each.family === family) ?? neighbours.gateways[0];
    if (address?.text !== this.#gateway?.address.text) this.#gateway = address && { address };
  }

  /** Whether the gateway, or a witness other than `suspect`, can show that IP passes this node's link. */
  hasWitnessBesides(suspect: string | undefined): boolean {
    return !!this.#gateway?.answersPings || this.#reliableWitnesses.some(({ node }) => node !== suspect);
  }

  /** Whether a witness has answered since `mark`. If there is none besides `suspect`, `hearsSince` decides. */
  worksSince(mark: HealthMark, suspect: string | undefined): boolean {
    return this.hasWitnessBesides(suspect) ? this.#heard.answers > mark.answers : this.hearsSince(mark);
  }

  /**
   * Whether any frame has arrived since `mark`, or none can be expected. Heartbeats without any reply do not count, as
   * they suggest that this node cannot send.
   */
  hearsSince(mark: HealthMark): boolean {
    const { replies, heartbeats, frames } = this.#heard;
    return !this.hasGateway || replies > mark.replies || (frames > mark.frames && heartbeats === mark.heartbeats);
  }

  /** Whether the witnesses have recently failed to answer, at or after `since`. */
  wasAlone(now: number, since = -Infinity): boolean {
    return this.#aloneAt >= since && now - this.#aloneAt < WAITS_MS.alone + this.#context.timings.probeMs;
  }

  /** Asks the witnesses. The gateway is asked only if the nodes have failed to answer, or there are none. */
  ask(now: number): void {
    if (this.#pendingCheck?.askedAt === now) return;
    const asksGateway = !!this.#pendingCheck || this.#reliableWitnesses.length === 0;
    for (let left = this.#pendingCheck ? HEARTBEATS.mostCopies : 1; left > 0; left--) this.#askNodes();
    const hasAskedGateway = (asksGateway && this.#askGateway(now)) || !!this.#pendingCheck?.hasAskedGateway;
    if (this.#expectsAnswer)
      this.#pendingCheck = { beats: this.#pendingCheck?.beats ?? 0, askedAt: now, hasAskedGateway };
  }

  hear({ family, mac, kind, address }: Frame): void {
    const gateway = this.#gateway;
    this.#heard.frames++;
    if (kind === 'heartbeat') this.#heard.heartbeats++;
    else if (kind !== 'question' && kind !== 'announcement') this.#heard.replies++;
    this.#frameAtBeat = this.#beats;
    if (gateway && address?.text === gateway.address.text) {
      if (kind === 'echo') gateway.answersPings = true;
      if (kind === 'echo') this.#noteAnswer();
      if (kind === 'answer') this.#foundGateway(mac);
    }
    const node = family === this.#context.family ? nodeAt(this.#context, mac) : undefined;
    if (node && kind === 'heartbeat') {
      if (this.#beats - this.#heartbeatRun.to > BEATS.missed) this.#heartbeatRun.from = this.#beats;
      this.#heartbeatRun.to = this.#beats;
    }
    if (!node || kind !== 'vouch') return;
    this.#noteAnswer();
    for (const witness of this.#witnesses) if (witness.node === node) witness.absences = 0;
  }

  /** `isNeeded` is false while nothing on this link depends on whether it works. */
  beat(now: number, isNeeded: boolean): void {
    if (!isNeeded) return void (this.#pendingCheck = undefined);
    const isAudit = this.#beats++ % BEATS.audit === 0;
    // A request that the ARP budget has delayed does not count as unanswered.
    const isHeldUp = this.hasGateway && !this.#gateway?.answersPings && !this.#pendingCheck?.hasAskedGateway;
    if (this.#pendingCheck && !isHeldUp && ++this.#pendingCheck.beats >= BEATS.parted) this.#aloneAt = now;
    if (isAudit) this.#audit(now);
    // Only a watcher sends a heartbeat at every beat, so the end of a short run means nothing.
    const { from, to } = this.#heartbeatRun;
    const hasFallenQuiet = this.#beats - to === BEATS.missed + 1 && to - from >= BEATS.parted;
    // The quiet beats count as unanswered, so all witnesses are asked at once.
    if (hasFallenQuiet && !this.#pendingCheck && this.#expectsAnswer)
      this.#pendingCheck = { askedAt: -Infinity, beats: BEATS.parted - 1, hasAskedGateway: false };
    if (this.#pendingCheck || (isAudit && this.#reliableWitnesses.length > 0)) this.ask(now);
    else if (isAudit) this.#askNodes();
  }

  /** The witnesses that normally answer, so that their silence means something. */
  get #reliableWitnesses(): Witness[] {
    return this.#witnesses.filter(
      ({ node, absences }) => absences <= MOST_ABSENCES && this.#answerers.has(node, 'node'),
    );
  }

  /** Whether the gateway or a witness would answer on a link that works. */
  get #expectsAnswer(): boolean {
    return this.hasGateway || this.#reliableWitnesses.length > 0;
  }

  #audit(now: number): void {
    if (!this.#pendingCheck && this.#heard.answers > this.#answersAtAudit)
      for (const witness of this.#witnesses) witness.absences++;
    this.#answersAtAudit = this.#heard.answers;
    const isGreeting = this.#beats < BEATS.greeting || this.#beats % BEATS.greetingAgain === 1;
    if (!isGreeting || this.#gateway?.answersPings) return;
    if (this.hasGateway) this.#ping();
    else this.#askGateway(now);
  }

  #askNodes(): void {
    const { link, emit } = this.#context;
    for (const { address, mac } of this.#witnesses) emit({ do: 'heartbeat', link, address, to: mac });
  }

  /** True if a request was sent. A gateway that stops answering pings may have a new MAC, so it gets ARP. */
  #askGateway(now: number): boolean {
    if (!this.#gateway) return false;
    const { address, answersPings } = this.#gateway;
    if (answersPings) this.#ping();
    if (answersPings && (this.#pendingCheck?.beats ?? 0) < BEATS.parted) return true;
    const purpose = this.#pendingCheck?.hasAskedGateway ? 'gatewayAgain' : 'gateway';
    return this.#context.arp.send({ do: 'ask', link: this.#context.link, address }, purpose, now);
  }

  #foundGateway(mac: string): void {
    const gateway = this.#gateway!;
    const isNews = gateway.mac !== mac;
    gateway.mac = mac;
    if (isNews) this.#ping();
    // With one other node at most, the gateway's ARP reply is the only way to tell its death from a fault of this link.
    if (!gateway.answersPings && this.#reliableWitnesses.length < 2) this.#noteAnswer();
  }

  #noteAnswer(): void {
    this.#heard.answers++;
    this.#pendingCheck = undefined;
  }

  #ping(): void {
    const { address, mac } = this.#gateway ?? {};
    if (address && mac) this.#context.emit({ do: 'ping', link: this.#context.link, address, to: mac });
  }
}
