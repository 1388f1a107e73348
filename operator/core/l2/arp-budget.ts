import { TokenBucket } from '../../lib/token-bucket.ts';
import type { ArpAction } from './types.ts';

/** A switch counts ARP frames per second. The extra 50 ms allow for frames that are delayed on their way. */
const WINDOW_MS = 1050;

/** The rate limit for the kernel's ARP replies under a paced pool. With its burst, that is 3/4 of the pool's rate. */
export const kernelAnswersPerSecond = (announcementsPerSecond: number): number =>
  Math.floor((announcementsPerSecond * 3) / 8);

/**
 * Why a frame is sent. When the pool's rate is used up, `urgent` frames go before `needed` ones, and those before
 * `spare` ones. `introduction` and `gateway` are ARP requests to a silent node and to the gateway. Faults trigger them,
 * so each has a small rate limit of its own. So has `gatewayAgain`, the repeat of an unanswered request, or one
 * family's repeats would keep the other from asking at all.
 */
export type ArpPurpose = 'urgent' | 'needed' | 'spare' | 'introduction' | 'gateway' | 'gatewayAgain';

/** Keeps the ARP and neighbour discovery frames of one link below the rate at which a switch shuts a port. */
export class ArpBudget {
  /** The lowest `announcementsPerSecond` among the link's addresses. */
  perSecond = Infinity;
  readonly #emit: (action: ArpAction) => void;
  readonly #buckets: Partial<Record<ArpPurpose, TokenBucket>> = {
    introduction: new TokenBucket(1000, 1),
    gateway: new TokenBucket(1000, 4),
    gatewayAgain: new TokenBucket(1000, 3),
  };
  readonly #refusedAt = { urgent: -Infinity, needed: -Infinity };
  /** When each frame of the last `WINDOW_MS` was sent. */
  readonly #sentAt: number[] = [];

  constructor(emit: (action: ArpAction) => void) {
    this.#emit = emit;
  }

  /** Returns whether the frame was sent. */
  send(action: ArpAction, purpose: ArpPurpose, now: number): boolean {
    const isAllowed = this.take(purpose, now);
    if (isAllowed) this.#emit(action);
    return isAllowed;
  }

  /** Charges the budget for a frame that the caller sends itself. Returns false if there is no room for it. */
  take(purpose: ArpPurpose, now: number): boolean {
    if (!this.#hasRoom(purpose, now)) {
      if (purpose === 'urgent' || purpose === 'needed') this.#refusedAt[purpose] = now;
      return false;
    }
    if (this.#buckets[purpose]?.take(now)) return false;
    if (this.perSecond < Infinity) this.#sentAt.push(now);
    return true;
  }

  #hasRoom(purpose: ArpPurpose, now: number): boolean {
    while (now - (this.#sentAt[0] ?? Infinity) >= WINDOW_MS) this.#sentAt.shift();
    const isWaiting = (other: 'urgent' | 'needed'): boolean => now - this.#refusedAt[other] < WINDOW_MS / 10;
    if (purpose === 'spare')
      return this.#sentAt.length < this.perSecond / 2 && !isWaiting('urgent') && !isWaiting('needed');
    return this.#sentAt.length < this.perSecond && (purpose === 'urgent' || !isWaiting('urgent'));
  }
}
