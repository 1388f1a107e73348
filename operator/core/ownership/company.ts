import { BEATS, WAITS_MS } from '../timings.ts';
import type { Frame, Neighbours } from './types.ts';

/** Whom a node hears on one link. Silence is counted in beats that ran, so a paused process is never misled. */
export class Company {
  neighbours: Neighbours;
  /** When a peer or the gateway was last heard. */
  heardAt = -Infinity;
  #beats = 0;
  #heardAtBeat = 0;
  #aloneAt = -Infinity;
  readonly #peerHeardAtBeat = new Map<string, number>();

  constructor(neighbours: Neighbours) {
    this.neighbours = neighbours;
  }

  /** Whole beats in which nobody was heard. */
  get quiet(): number {
    return this.#beats - this.#heardAtBeat - 1;
  }

  /** `expectsCompany` is false while no other node has a reason to talk to this one. */
  beat(now: number, expectsCompany: boolean): void {
    this.#beats++;
    if (!expectsCompany) this.#heardAtBeat = this.#beats;
    if (this.quiet >= BEATS.parted) this.#aloneAt = now;
  }

  /** Notes a frame, and returns whether it came from a peer that had been out of reach. */
  hear({ mac, address }: Frame, now: number): boolean {
    const peer = this.peerAt(mac);
    if (!peer && (!address || address.text !== this.neighbours.gateway?.text)) return false;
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

  wasAlone(now: number): boolean {
    return now - this.#aloneAt < WAITS_MS.alone;
  }
}
