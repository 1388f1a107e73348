/** Spreads an address's entries over its VipBinding and its pages, so that each object stays small. */
import type { ClaimEntry } from '../../api/entry.ts';

const ENTRIES_PER_PAGE = 250;
/** An object takes new entries up to `fill` bytes of JSON. An entry that grows stays in its object up to `most`. */
const BYTES = { binding: { fill: 64 << 10, most: 128 << 10 }, page: { fill: 256 << 10, most: 768 << 10 } };

/** The entries of each object, by the page's number. The VipBinding has number 0. */
export type Layout = Map<number, ClaimEntry[]>;

const sizes = new WeakMap<ClaimEntry, number>();

function sizeOf(entry: ClaimEntry): number {
  if (!sizes.has(entry)) sizes.set(entry, JSON.stringify(entry).length);
  return sizes.get(entry)!;
}

/** An entry stays where it is if it fits. Pods' entries never go in the VipBinding, which the holder rewrites. */
export function layOut(entries: ClaimEntry[], stored: Layout, isForPods: boolean): Layout {
  const layout: Layout = new Map();
  const bytes = new Map<number, number>();
  const tryToAdd = (number: number, entry: ClaimEntry, limit: 'fill' | 'most'): boolean => {
    const [page, total] = [layout.get(number) ?? [], (bytes.get(number) ?? 0) + sizeOf(entry)];
    const fits = page.length < ENTRIES_PER_PAGE && total <= BYTES[number === 0 ? 'binding' : 'page'][limit];
    if (number === 0 ? isForPods || !fits : !fits && page.length > 0) return false;
    page.push(entry);
    layout.set(number, page);
    bytes.set(number, total);
    return true;
  };

  const unplaced = new Map(entries.map((entry) => [entry.claim, entry]));
  const moving = new Set<string>();
  for (const [number, page] of stored) {
    for (const { claim } of page) {
      const entry = unplaced.get(claim);
      if (entry && tryToAdd(number, entry, 'most')) unplaced.delete(claim);
      else moving.add(claim);
    }
  }
  // The pages are written first, so an entry that moved to the VipBinding would be missing for a moment.
  for (const entry of unplaced.values())
    for (let number = moving.has(entry.claim) ? 1 : 0; !tryToAdd(number, entry, 'fill');) number++;
  return layout;
}
