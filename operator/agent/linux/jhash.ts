/** Bob Jenkins' lookup3 hash, as in linux/jhash.h. It lets the agent compute the result of a rule's `jhash`. */

const JHASH_INITVAL = 0xdeadbeef;
const MIX_ROTATIONS = [4, 6, 8, 16, 19, 4];
const FINAL_ROTATIONS = [14, 11, 25, 16, 4, 14, 24];

const rotated = (word: number, bits: number): number => (word << bits) | (word >>> (32 - bits));

/** The length of `data` must be a positive multiple of 4 bytes. */
export function jhash(data: Buffer, modulus: number, seed: number): number {
  const state = new Uint32Array(3).fill(JHASH_INITVAL + data.length + seed);
  for (let at = 0; at < data.length; at += 4) {
    state[(at / 4) % 3]! += data.readUInt32LE(at);
    if (at % 12 !== 8 || at + 4 === data.length) continue;
    MIX_ROTATIONS.forEach((bits, round) => {
      const [a, b, c] = [round % 3, (round + 1) % 3, (round + 2) % 3];
      state[a] = (state[a]! - state[c]!) ^ rotated(state[c]!, bits);
      state[c]! += state[b]!;
    });
  }
  FINAL_ROTATIONS.forEach((bits, round) => {
    const [target, source] = [(round + 2) % 3, (round + 1) % 3];
    state[target] = (state[target]! ^ state[source]!) - rotated(state[source]!, bits);
  });
  return Number((BigInt(state[2]!) * BigInt(modulus)) >> 32n);
}
