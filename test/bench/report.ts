export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const ms = (value) => `${Math.round(value).toLocaleString('en')} ms`;
export const seconds = (milliseconds) => `${(milliseconds / 1000).toFixed(1)} s`;
export const spread = (values) => [ms(median(values)), ms(Math.max(...values))];

/** Prints the head of a Markdown table, and returns a function that prints a row. */
export function table(...columns) {
  const row = (...cells) => console.log(`| ${cells.join(' | ')} |`);
  row(...columns);
  row(...columns.map(() => '---'));
  return row;
}

export async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}
