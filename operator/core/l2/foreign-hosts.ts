import type { Address } from '../../api/values/address.ts';
import { Rotation } from '../../lib/rotation.ts';
import { type SegmentContext, nodeAt } from './segment-context.ts';
import { ARP, FOREIGN_HOSTS, WAITS_MS } from './timings.ts';
import type { Frame } from './types.ts';

interface Suspect {
  address: Address;
  mac: string;
  answers: number;
  /** ARP probes sent since the machine's last reply. */
  unanswered: number;
  defendedAt: number;
}

/** Tracks the machines outside the cluster that answer ARP for an address which this node holds. */
export class ForeignHosts {
  readonly #context: SegmentContext;
  readonly #announce: (address: Address, now: number) => void;
  readonly #suspects = new Map<string, Suspect>();
  readonly #turns = new Rotation<Suspect>();
  #askedAt = -Infinity;

  constructor(context: SegmentContext, announce: (address: Address, now: number) => void) {
    this.#context = context;
    this.#announce = announce;
  }

  /**
   * The MAC of a foreign machine that uses the address, once it has answered several probes. A node that is new or has
   * a new MAC looks foreign for a moment.
   */
  macAt(key: string): string | undefined {
    const suspect = this.#suspects.get(key);
    return suspect && suspect.answers >= FOREIGN_HOSTS.confirm ? suspect.mac : undefined;
  }

  forget(key: string): void {
    const suspect = this.#suspects.get(key);
    this.#suspects.delete(key);
    if (suspect) this.#turns.delete(suspect);
  }

  /** Handles a frame in which a machine outside the cluster uses a held address. */
  hear({ mac, kind }: Frame, address: Address, now: number): void {
    const suspect = this.#suspects.get(address.text) ?? {
      address,
      mac,
      answers: 0,
      unanswered: 0,
      defendedAt: -Infinity,
    };
    this.#suspects.set(address.text, suspect);
    this.#turns.add(suspect);
    if (suspect.mac !== mac) return;
    const isFreshAnswer = kind === 'answer' && suspect.unanswered > 0;
    if (isFreshAnswer) suspect.unanswered = 0;
    if (isFreshAnswer && ++suspect.answers === FOREIGN_HOSTS.confirm) this.#report(address);
    // The frame has pointed its receivers' ARP caches at the other machine, so announce again.
    if ((kind !== 'announcement' && kind !== 'question') || now - suspect.defendedAt < WAITS_MS.defend) return;
    suspect.defendedAt = now;
    this.#announce(address, now);
  }

  /** Probes one suspect a second, and forgets a suspect that has gone or is a node after all. */
  beat(now: number): void {
    const suspect = now - this.#askedAt >= ARP.turnMs && this.#turns.next();
    if (!suspect) return;
    this.#askedAt = now;
    const [{ link, arp }, { address, mac }] = [this.#context, suspect];
    const isNode = !!nodeAt(this.#context, mac);
    if (suspect.unanswered < FOREIGN_HOSTS.gone && !isNode) {
      if (arp.send({ do: 'probe', link, address, to: mac }, 'needed', now)) suspect.unanswered++;
      return;
    }
    this.forget(address.text);
    this.#report(address);
    if (!isNode) this.#announce(address, now);
  }

  #report(address: Address): void {
    this.#context.emit({ do: 'report', link: this.#context.link, address });
  }
}
