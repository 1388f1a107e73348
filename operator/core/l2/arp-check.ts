import type { HealthMark, LinkHealth } from './link-health.ts';
import type { SegmentContext } from './segment-context.ts';
import type { ArpAction } from './types.ts';

/** How many ARP requests to send, and over how many rounds to spread them evenly. */
export interface ArpPlan {
  questions: number;
  rounds: number;
}

/**
 * Confirms by ARP that nobody has an address. A node that is cut off would find every address free, so all requests but
 * the first wait until a received frame has shown that the link works.
 */
export class ArpCheck {
  readonly #context: SegmentContext;
  readonly #health: LinkHealth;
  #mark?: HealthMark;
  #rounds = 0;
  #sent = 0;

  constructor(context: SegmentContext, health: LinkHealth) {
    this.#context = context;
    this.#health = health;
  }

  /** Returns true once all requests have gone unanswered. A round counts only if the request due in it was sent. */
  round(question: ArpAction, { questions, rounds }: ArpPlan, now: number): boolean {
    const hears = !this.#mark || this.#health.hearsSince(this.#mark);
    if (!hears) this.#health.ask(now);
    const isDue = this.#sent < questions && this.#rounds >= Math.floor((this.#sent * rounds) / questions);
    if (!isDue && this.#rounds >= rounds) return hears;
    if (isDue && !(hears && this.#context.arp.send(question, 'needed', now))) return false;
    this.#mark ??= this.#health.mark;
    this.#sent += Number(isDue);
    this.#rounds++;
    return false;
  }
}
