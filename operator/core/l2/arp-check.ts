import type { HealthMark, LinkHealth } from './link-health.ts';
import type { Context } from './segment-context.ts';
import type { ArpAction } from './types.ts';

/** So many questions, spread evenly over so many rounds. */
export interface ArpPlan {
  questions: number;
  rounds: number;
}

/**
 * Finds out by ARP that nobody has an address. A node that is cut off finds every address free, so all but the first
 * question wait until some frame has shown that the link works.
 */
export class ArpCheck {
  readonly #context: Context;
  readonly #health: LinkHealth;
  #mark?: HealthMark;
  #rounds = 0;
  #sent = 0;

  constructor(context: Context, health: LinkHealth) {
    this.#context = context;
    this.#health = health;
  }

  /** Returns true once all questions have gone unanswered. A round counts only if its question could be sent. */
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
