// Tells a leak from the memory that comes and goes: garbage between two collections, and the pages of files.
import { median } from '../bench/report.ts';

export const SAMPLE_MS = 5000;
/** A shorter soak may end before the spared controller has led for two windows. */
export const SHORTEST_MINUTES = 20;
const SETTLED_MINUTE = 5;
/** Long enough to hold a full garbage collection, even after a burst of work. */
const WINDOW_MINUTES = 3;
const WINDOW_SAMPLES = (WINDOW_MINUTES * 60_000) / SAMPLE_MS;

const lowestOf = (samples) => Math.min(...samples.map(({ anonymous }) => anonymous));

/** The process may keep a tenth of its resident memory more in the last window than in the one around minute 5. */
export function judgeMemory(samples) {
  const settled = samples.filter(({ minute }) => minute > SETTLED_MINUTE - WINDOW_MINUTES / 2);
  if (settled.length < 2 * WINDOW_SAMPLES)
    return { summary: `${settled.length} of ${2 * WINDOW_SAMPLES} samples`, problem: 'has too few samples to check' };
  const windows = Array.from({ length: Math.ceil(settled.length / WINDOW_SAMPLES) }, (_, index) =>
    settled.slice(0, (index + 1) * WINDOW_SAMPLES).slice(-WINDOW_SAMPLES),
  );
  const resident = median(windows[0].map((sample) => sample.resident));
  const lowest = windows.map(lowestOf);
  const curve = lowest.map((mebibytes) => mebibytes.toFixed(1)).join(', ');
  return {
    summary: `${resident.toFixed(1)} MiB resident at first; lowest anonymous MiB in each ${WINDOW_MINUTES} minutes: ${curve}`,
    problem: lowest.at(-1) - lowest[0] > resident / 10 ? 'grew by more than a tenth' : undefined,
  };
}
