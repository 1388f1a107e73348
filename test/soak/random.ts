import { createHash } from 'node:crypto';

/** A stream of choices that depends only on the seed and its own name, however the streams interleave. */
export function randomStream(seed, name) {
  let drawn = 0;
  const fraction = () => createHash('sha256').update(`${seed} ${name} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  return {
    between: (least, most) => least + fraction() * (most - least),
    pick: (items) => items[Math.floor(fraction() * items.length)],
    shuffle: (items) =>
      items
        .map((item) => [fraction(), item])
        .sort(([a], [b]) => a - b)
        .map(([, item]) => item),
  };
}
