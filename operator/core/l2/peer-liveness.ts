import { BEATS, WAITS_MS } from './timings.ts';
import type { Frame, Neighbours } from './types.ts';

/** Whom a node hears on one link. Silence is counted in beats that ran, so a paused process is never misled. */
export class PeerLiveness {
  neighbours: Neighbours;
  /** When a peer or the gateway was last heard. */
  heardAt = -Infinity;
  /** How many have arrived, from anybody. */
  frames = 0;
  #beats = 0;
  #heardAtBeat = 0;
  #anyFrameAtBeat = 0;
  #gatewayAnswers = false;
  #aloneAt = -Infinity;
  readonly #peerHeardAtBeat = new Map<string, number>();

  constructor(neighbours: Neighbours) {
    this.neighbours = neighbours;
  }

  /** Whole beats in which nobody was heard. */
  get quiet(): number {
    return this.#beats - this.#heardAtBeat - 1;
  }

  /** Only then does silence show that the node is cut off, and not just alone. */
  get gatewayAnswers(): boolean {
    return this.#gatewayAnswers;
  }

  get shouldAskGateway(): boolean {
    return this.quiet > 0 || (!this.#gatewayAnswers && this.#beats < BEATS.greeting && this.#beats % BEATS.audit === 1);
  }

  /** No frame arrives, not even from a gateway that is known to answer. The node's own frames may still get out. */
  get isDeaf(): boolean {
    return this.#gatewayAnswers && this.quiet >= BEATS.deaf && this.#beats - this.#anyFrameAtBeat > BEATS.deaf;
  }

  /** `expectsPeers` is false while no other node has a reason to talk to this one. */
  beat(now: number, expectsPeers: boolean): void {
    this.#beats++;
    if (!expectsPeers) this.#heardAtBeat = this.#beats;
    if (this.quiet >= BEATS.parted) this.#aloneAt = now;
  }

  /** Notes a frame, and returns whether it came from a peer that had been out of reach. */
  hear({ mac, kind, address }: Frame, now: number): boolean {
    this.frames++;
    this.#anyFrameAtBeat = this.#beats;
    const peer = this.peerAt(mac);
    const isGateway = !!address && address.text === this.neighbours.gateway?.text;
    this.#gatewayAnswers ||= isGateway && kind === 'answer';
    if (!peer && !isGateway) return false;
    this.heardAt = now;
    this.#heardAtBeat = this.#beats;
    if (!peer) return false;
    const returned = this.beatsWithout(peer) >= BEATS.parted;
    this.#peerHeardAtBeat.set(peer, this.#beats);
    return returned;
  }

  peerAt(mac: string | undefined): string | undefined {
    return mac === undefined ? undefined : this.neighbours.nodeByMac.get(mac);
  }

  beatsWithout(peer: string): number {
    return this.#beats - (this.#peerHeardAtBeat.get(peer) ?? 0);
  }

  /** Whether the node was alone a moment ago, and no earlier than `since`. */
  wasAlone(now: number, since = -Infinity): boolean {
    return this.#aloneAt >= since && now - this.#aloneAt < WAITS_MS.alone;
  }
}
