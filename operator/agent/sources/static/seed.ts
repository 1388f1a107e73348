import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';

/**
 * Writes the text that a static pod's manifest carries to the agent's file, once for each new text. So the later of a
 * new manifest and a hand edit wins, and an overwritten file is kept as `.bak`.
 */
export function writeSeed(file: string, seed: string): void {
  const lastSeed = `${file}.seed`;
  if (existsSync(file) && existsSync(lastSeed) && readFileSync(lastSeed, 'utf8') === seed) return;
  if (existsSync(file)) renameSync(file, `${file}.bak`);
  for (const path of [file, lastSeed]) writeFileSync(path, seed);
}
