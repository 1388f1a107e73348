import { LIMITS } from '../../api/limits.ts';
import { type Address, isLinkLocal, type Range } from '../../api/values/address.ts';
import { merge, textOfRanges } from '../../lib/intervals.ts';
import { same } from '../../lib/same.ts';
import { isIn, rangesOf } from '../linux/nftables/expressions.ts';
import type { ServedVip } from './dataplane.ts';
import { digestOf, type NamedChain, type Parts } from './firewall/parts.ts';
import { accept, IP, rule } from './firewall/fields.ts';
import type { KeyedParts } from './firewall/keyed-parts.ts';
import { element } from './firewall/table-sets.ts';
import type { Admission } from './listeners.ts';

/** The most source ranges that one claim can end up with, as each denied range may split an allowed one. */
const MOST_RANGES = LIMITS.sourceRanges + LIMITS.poolSourceRanges + LIMITS.deniedRanges;

/** One claim's admission. `digest` identifies equal range lists, which all pods of a fleet have. */
type PingEntry = Admission & { digest?: string };

/** The clients that any claim admits, or undefined for all. Lists that take it past `MOST_RANGES` are left out. */
function unionOf(entries: PingEntry[]): Range[] | undefined {
  if (entries.some(({ passes }) => !passes)) return undefined;
  const union: Range[] = [];
  for (const passes of new Map(entries.map((each) => [each.digest, each.passes!])).values())
    if (union.length + passes.length <= MOST_RANGES) union.push(...passes);
  return merge(union);
}

function chainFor({ family }: Address, ranges: Range[] | undefined): NamedChain {
  if (!ranges) return ['ping_from_all', () => [accept]];
  return [
    `ping_from_${digestOf(textOfRanges(ranges))}`,
    () => [rule(isIn([IP[family].source], rangesOf(family, ranges)), accept)],
  ];
}

/** Lets the kernel answer pings. A BGP-routed VIP may be on no interface, so its pings are DNATed to the node. */
export class Pings {
  readonly #parts: KeyedParts;
  readonly #vips = new Map<string, ServedVip>();
  readonly #byClaim = new Map<string, Admission[]>();
  /** By address, then by claim. */
  readonly #entries = new Map<string, Map<string, PingEntry>>();
  readonly #changed = new Set<string>();
  #own: Address[] = [];

  constructor(parts: KeyedParts) {
    this.#parts = parts;
  }

  setOwnAddresses(own: Address[]): void {
    if (same(own, this.#own)) return;
    this.#own = own;
    for (const [key, { isRouted }] of this.#vips) if (isRouted) this.#changed.add(key);
  }

  setVip(key: string, vip: ServedVip | undefined): void {
    const before = this.#vips.get(key);
    if (vip) this.#vips.set(key, vip);
    else this.#vips.delete(key);
    if (vip?.ping !== before?.ping || vip?.isRouted !== before?.isRouted) this.#changed.add(key);
  }

  setClaim(claim: string, admissions: Admission[] = []): void {
    const before = this.#byClaim.get(claim) ?? [];
    if (same(admissions, before)) return;
    if (admissions.length > 0) this.#byClaim.set(claim, admissions);
    else this.#byClaim.delete(claim);
    for (const { vip } of [...before, ...admissions]) this.#changed.add(vip.text);
    for (const { vip } of before) this.#entries.get(vip.text)?.delete(claim);
    for (const { vip, passes } of admissions) {
      const entries = this.#entries.get(vip.text) ?? new Map<string, PingEntry>();
      this.#entries.set(
        vip.text,
        entries.set(claim, { vip, passes, digest: passes && digestOf(textOfRanges(passes)) }),
      );
    }
  }

  /** Updates the rules of the changed VIPs. Call it before each commit. */
  finish(): void {
    for (const key of this.#changed) {
      if (this.#entries.get(key)?.size === 0) this.#entries.delete(key);
      this.#parts.set(`ping ${key}`, this.#partsOf(key));
    }
    this.#changed.clear();
  }

  #partsOf(key: string): Parts | undefined {
    const [vip, ranges] = [this.#vips.get(key), unionOf([...(this.#entries.get(key)?.values() ?? [])])];
    if (!vip || vip.ping === false || ranges?.length === 0) return undefined;
    const { address, isRouted } = vip;
    const { family } = address;
    const chain = chainFor(address, ranges);
    const own = isRouted && this.#own.find((each) => each.family === family && !isLinkLocal(each));
    const elements = [
      element(family, 'pings', [address], { jump: chain[0] }),
      ...(own ? [element(family, 'ping_targets', [address], [own])] : []),
    ];
    return { table: family, elements, chains: [chain] };
  }
}
