import { usesL2 } from '../../api/bgp.ts';
import type { ClaimRules } from '../../api/claim.ts';
import { chooseLink } from '../../core/placement/links.ts';
import { Counts } from '../../lib/counts.ts';
import type { HostLink } from '../linux/inventory.ts';
import type { Vip } from '../state/desired-state.ts';
import type { LinkUse } from './second-links.ts';

export interface LinkPlacement {
  vip: Vip;
  /** The index of the interface that the address would go on. */
  link?: number;
  /** Set to the interface's MAC if this node has the address by other means. Berth then leaves the address alone. */
  ownMac?: string;
  /** Whether the node has seen a claim on the address. A VipBinding arrives before its first claim. */
  isClaimed: boolean;
}

/**
 * Whether the guard should cover an address. Guarding one of the node's own addresses would cut the node off. A routed
 * address waits for its listeners, as another BGP speaker may be sending its clients here already.
 */
export const needsGuard = ({ vip, ownMac, isClaimed }: LinkPlacement): boolean =>
  vip.isHeld && !ownMac && (isClaimed || usesL2(vip));

/** Where each address would go on this node. */
export class Placements {
  /** The interfaces that some pool names. */
  readonly named = new Counts<string>();
  readonly #byAddress = new Map<string, LinkPlacement>();
  /** How many addresses have each `LinkUse`, keyed by its JSON. */
  readonly #uses = new Counts<string>();
  readonly #addressesByClaim = new Map<string, string[]>();
  readonly #claimed = new Counts<string>();
  #routed = 0;
  #links: HostLink[] = [];
  #ownMacs = new Map<string, string>();

  get linkUses(): LinkUse[] {
    return [...this.#uses.keys()].sort().map((use) => JSON.parse(use) as LinkUse);
  }

  get hasRouted(): boolean {
    return this.#routed > 0;
  }

  get(key: string): LinkPlacement | undefined {
    return this.#byAddress.get(key);
  }

  keys(): Iterable<string> {
    return this.#byAddress.keys();
  }

  set(key: string, vip: Vip | undefined): void {
    const link = vip && usesL2(vip) ? chooseLink(this.#links, vip.address, vip)?.index : undefined;
    const before = this.#byAddress.get(key);
    const isClaimed = this.#claimed.has(key) || (!!before?.isClaimed && before.vip.id === vip?.id);
    const now = vip && { vip, link, ownMac: this.#ownMacs.get(key), isClaimed };
    this.#count(before, -1);
    this.#count(now, 1);
    if (now) this.#byAddress.set(key, now);
    else this.#byAddress.delete(key);
  }

  /** Returns the addresses whose placement has changed. */
  setClaim(claim: string, status: ClaimRules | undefined): string[] {
    const addresses = status?.addresses?.map(({ address }) => address) ?? [];
    for (const key of this.#addressesByClaim.get(claim) ?? []) this.#claimed.add(key, -1);
    for (const key of addresses) this.#claimed.add(key, 1);
    if (status) this.#addressesByClaim.set(claim, addresses);
    else this.#addressesByClaim.delete(claim);
    const fresh = addresses.flatMap((key) => this.#byAddress.get(key) ?? []).filter(({ isClaimed }) => !isClaimed);
    for (const placement of fresh) placement.isClaimed = true;
    return fresh.flatMap(({ vip }) => (usesL2(vip) ? [] : vip.address.text));
  }

  /** Takes the node's new links, and chooses the interface of every address again. */
  setLinks(links: HostLink[]): void {
    this.#links = links;
    this.#ownMacs = new Map(links.flatMap(({ addresses, mac }) => addresses.map(({ address }) => [address.text, mac])));
    for (const [key, { vip }] of this.#byAddress) this.set(key, vip);
  }

  #count(placement: LinkPlacement | undefined, change: 1 | -1): void {
    if (placement?.link !== undefined) {
      const { address, gateway } = placement.vip;
      this.#uses.add(JSON.stringify({ index: placement.link, family: address.family, gateway }), change);
    }
    if (placement?.vip.routing) this.#routed += change;
    if (placement?.vip.interface) this.named.add(placement.vip.interface, change);
  }
}
