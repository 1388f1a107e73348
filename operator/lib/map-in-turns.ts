import { setImmediate } from 'node:timers/promises';

/** Maps the items, and yields to the event loop after every `perTurn`. `workedMs` is the time spent mapping. */
export async function mapInTurns<Item, Result>(
  items: readonly Item[],
  perTurn: number,
  map: (item: Item) => Result,
): Promise<{ results: Result[]; workedMs: number }> {
  const results: Result[] = [];
  let workedMs = 0;
  for (let first = 0; first < items.length; first += perTurn) {
    await setImmediate();
    const started = performance.now();
    results.push(...items.slice(first, first + perTurn).map((item) => map(item)));
    workedMs += performance.now() - started;
  }
  return { results, workedMs };
}
