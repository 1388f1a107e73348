/**
 * Finds out whether the network passes a node's frames that have a foreign source address, as direct forwarding needs.
 * The node probes other nodes with pairs of frames: one from its own address, and one from a foreign address.
 */

export const PROOF = {
  tickMs: 500,
  pairsPerTick: 4,
  /** This many replies to own frames and none to foreign ones show a filter. At 30% loss, that errs once in 10^9. */
  answersToRefute: 16,
  /** The length of a trial. One that ends with too few replies, as while the other agents are gone, changes nothing. */
  mostTicks: 20,
  restTicks: 60,
};

export type FrameSource = 'own' | 'foreign';

/** The trials on one link, in one family. */
export class PathTrial {
  isFiltered: boolean;
  #ticks = 0;
  #ownAnswers = 0;
  #restingFor = 0;

  constructor(isFiltered: boolean) {
    this.isFiltered = isFiltered;
  }

  /** Returns how many pairs to send. A trial begins with a single pair, which usually settles it. */
  tick(): number {
    if (this.#restingFor > 0 && --this.#restingFor > 0) return 0;
    // Judged only at the next tick, so that the replies to the foreign frames have had time to arrive too.
    const isRefuted = this.#ownAnswers >= PROOF.answersToRefute;
    if (!isRefuted && this.#ticks++ < PROOF.mostTicks) return this.#ticks === 1 ? 1 : PROOF.pairsPerTick;
    this.#end(isRefuted || this.isFiltered);
    return 0;
  }

  hear(answerTo: FrameSource): void {
    if (answerTo === 'foreign') this.#end(false);
    else if (this.#restingFor === 0) this.#ownAnswers++;
  }

  #end(isFiltered: boolean): void {
    [this.isFiltered, this.#ticks, this.#ownAnswers, this.#restingFor] = [isFiltered, 0, 0, PROOF.restTicks];
  }
}
