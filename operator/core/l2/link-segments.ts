import { FAMILIES, type Family } from '../../api/values/address.ts';
import { Counts } from '../../lib/counts.ts';
import { Rotation } from '../../lib/rotation.ts';
import { ArpBudget } from './arp-budget.ts';
import type { SegmentContext } from './segment-context.ts';
import { type Memory, Segment } from './segment.ts';
import { ARP } from './timings.ts';
import type { Assignment, Neighbours } from './types.ts';

interface ArpUser {
  /** Returns false if the user has nothing to send in this turn. */
  takeArpTurn: (now: number) => boolean;
}

/** How often the node's own addresses are announced when the link gets a new MAC, one beat apart. */
const NEW_MAC_ANNOUNCEMENTS = 2;

/** The IPv4 and IPv6 segments of one link. They share an ARP budget, as a switch counts ARP and NDP frames together. */
export class LinkSegments {
  readonly byFamily: Record<Family, Segment>;
  readonly all: Segment[];
  readonly #link: number;
  readonly #arp: ArpBudget;
  readonly #rates = new Counts<number>();
  /** Two groups that get the ARP turn alternately: the holders, and the standbys with the peer monitors. */
  readonly #arpUsers: Rotation<ArpUser>[];
  #neighbours: Neighbours;
  #roundMs?: number;
  #beats = 0;
  #turns = 0;
  #turnAt = 0;
  #ownAnnouncements = 0;

  constructor(shared: Omit<SegmentContext, 'family' | 'arp'>, memory: Memory) {
    this.#link = shared.link;
    this.#neighbours = shared.neighbours;
    this.#arp = new ArpBudget(shared.emit);
    this.all = FAMILIES.map((family) => new Segment({ ...shared, family, arp: this.#arp }, memory));
    this.byFamily = { IPv4: this.all[0]!, IPv6: this.all[1]! };
    this.#arpUsers = [
      new Rotation<ArpUser>(this.all.map(({ holder }) => holder)),
      new Rotation<ArpUser>(this.all.flatMap(({ standby, monitor }) => [standby, monitor])),
    ];
  }

  configure(neighbours: Neighbours, roundMs: number, now: number): void {
    if (neighbours === this.#neighbours && roundMs === this.#roundMs) return;
    // The other nodes' kernels would go on sending their replies to the old MAC.
    if (neighbours.mac !== this.#neighbours.mac) this.#ownAnnouncements = NEW_MAC_ANNOUNCEMENTS;
    [this.#neighbours, this.#roundMs] = [neighbours, roundMs];
    this.#announceOwn(now);
    for (const segment of this.all) segment.configure(neighbours, roundMs, now);
  }

  /** Counts an address onto the link or off it, and sets the ARP budget to the lowest rate among them. */
  count({ announcementsPerSecond }: Assignment, change: 1 | -1): void {
    if (announcementsPerSecond && this.#rates.add(announcementsPerSecond, change))
      this.#arp.perSecond = Math.min(...this.#rates.keys());
  }

  /** Runs a round. `due` is how many rounds would have run since the last one, had the CPU been free. */
  round(now: number, due: number): void {
    if (!this.all.some((segment) => segment.hasRoundAt(now))) return;
    const missing = this.all.flatMap(({ monitor }) => (monitor.isBusy ? [...monitor.missing()] : []));
    for (const segment of this.all) segment.round(now, due);
    // A node that has missed a heartbeat in one family is checked in the other at once.
    for (const name of missing) for (const { monitor } of this.all) monitor.check(name, now);
  }

  beat(now: number): void {
    this.#announceOwn(now);
    for (const segment of this.all) segment.beat(now);
    const { IPv4, IPv6 } = this.byFamily;
    const isTurnOfIpv4 = ++this.#beats % 2 === 0;
    IPv4.monitor.beat(now, isTurnOfIpv4 || IPv6.monitor.size === 0);
    IPv6.monitor.beat(now, !isTurnOfIpv4 || IPv4.monitor.size === 0);
    if (now < this.#turnAt) return;
    this.#turnAt = now + ARP.turnMs;
    const users = this.#arpUsers[this.#turns++ % this.#arpUsers.length]!;
    for (let left = users.size; left > 0; left--) if (users.next()!.takeArpTurn(now)) return;
  }

  #announceOwn(now: number): void {
    if (this.#ownAnnouncements === 0) return;
    this.#ownAnnouncements--;
    for (const address of this.#neighbours.ownAddresses)
      this.#arp.send({ do: 'announce', link: this.#link, address }, 'urgent', now);
  }
}
