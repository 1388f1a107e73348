import type { Address } from '../../../api/values/address.ts';
import { kernelAnswersPerSecond } from '../../../core/l2/arp-budget.ts';
import { Counts } from '../../../lib/counts.ts';
import { isOverRate } from '../../linux/nftables/expressions.ts';
import { elementOf, type SetType, Type } from '../../linux/nftables/sets.ts';
import type { Edits } from '../../linux/nftables/table.ts';
import { drop, rule } from './fields.ts';

export const PACED_SET: SetType = { key: [Type.IPv4], value: 'verdict' };

/** Rate-limits the kernel's ARP replies for the VIPs of paced pools, as a router may ask for all of them at once. */
export class ArpPacing {
  readonly #edits: Edits;
  readonly #rates = new Counts<number>();

  /** `edits` are those of the ARP table. */
  constructor(edits: Edits) {
    this.#edits = edits;
  }

  /** `before` and `now` are the old and new `announcementsPerSecond` of the address's pool. */
  set(address: Address, before: number | undefined, now: number | undefined): void {
    if (address.family !== 'IPv4' || before === now) return;
    const chainOf = (rate: number): string => `paced_to_${rate}`;
    if (before && this.#rates.add(before, -1)) this.#edits.chains.set(chainOf(before), undefined);
    if (now && this.#rates.add(now, 1))
      this.#edits.chains.set(chainOf(now), () => [rule(isOverRate(kernelAnswersPerSecond(now)), drop)]);
    const [key, value] = elementOf(PACED_SET, [address], now ? { jump: chainOf(now) } : undefined);
    this.#edits.setElement('paced', key, now ? value : undefined);
  }
}
