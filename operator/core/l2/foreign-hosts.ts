import type { Address } from '../../api/values/address.ts';
import { Rotation } from '../../lib/rotation.ts';
import { type Context, nodeAt } from './segment-context.ts';
import { ARP, FOREIGN_HOSTS, WAITS_MS } from './timings.ts';
import type { Frame } from './types.ts';

interface Suspect {
  address: Address;
  mac: string;
  answers: number;
  /** Probes since its last answer. */
  unanswered: number;
  defendedAt: number;
}

/** Follows the machines outside the cluster that answer for an address which this node holds. */
export class ForeignHosts {
  readonly #context: Context;
  readonly #announce: (address: Address, now: number) => void;
  readonly #suspects = new Map<string, Suspect>();
  readonly #turns = new Rotation<Suspect>();
  #askedAt = -Infinity;

  constructor(context: Context, announce: (address: Address, now: number) => void) {
    this.#context = context;
    this.#announce = announce;
  }

  /** Only once it has answered several probes: a node that is new or has a new MAC looks the same for a moment. */
  macAt(key: string): string | undefined {
    const suspect = this.#suspects.get(key);
    return suspect && suspect.answers >= FOREIGN_HOSTS.confirm ? suspect.mac : undefined;
  }

  forget(key: string): void {
    const suspect = this.#suspects.get(key);
    this.#suspects.delete(key);
    if (suspect) this.#turns.delete(suspect);
  }

  /** Takes a frame in which a machine that is no node speaks as a held address. */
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
    // Whoever heard that frame now sends to the other machine.
    if ((kind !== 'announcement' && kind !== 'question') || now - suspect.defendedAt < WAITS_MS.defend) return;
    suspect.defendedAt = now;
    this.#announce(address, now);
  }

  /** Asks one suspect a second. */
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
