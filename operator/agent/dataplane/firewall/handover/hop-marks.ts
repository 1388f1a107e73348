/** A packet's mark names the node that it is handed to. The mark is cleared before the packet leaves. */
import type { Address } from '../../../../api/values/address.ts';
import { shortHash } from '../../../../lib/hash.ts';
import { compare, masked, packetMark } from '../../../linux/nftables/expressions.ts';
import { MARK } from '../../marks.ts';

const HOP = { mask: 0xff000000, tag: 0xbe000000, numberBits: 20 };
/** With this bit in its mark, a packet is sent on after reassembly instead of from the ingress. */
export const DETOUR = 0x00800000;

export const hasHopMark = compare(masked(packetMark, HOP.mask), '==', HOP.tag);

const marks = new Map<string, number>();
const inUse = new Set<number>();

/** A next hop's mark. Pins outlast the agent, so every agent derives the same mark, unless two addresses collide. */
export function markOf({ text, family, value }: Address): number {
  const count = 2 ** HOP.numberBits;
  if (!marks.has(text)) {
    // The addresses of one subnet never collide.
    const offset = parseInt(shortHash(`${family} ${value / BigInt(count)}`, 8), 16);
    let number = (offset + Number(value % BigInt(count))) % count;
    while (inUse.has(number)) number = (number + 1) % count;
    inUse.add(number);
    // Bit 11 stays clear, so that no hop's mark has all the bits of `CILIUM_IDENTITY`.
    marks.set(text, HOP.tag + ((number >> 9) << 12) + ((number & 0x1ff) << 2) + MARK.taken);
  }
  return marks.get(text)!;
}
