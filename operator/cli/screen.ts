/** Terminal output for commands that keep running and refresh or stream their results. */
import { cursorTo, clearScreenDown } from 'node:readline';
import { stripVTControlCharacters } from 'node:util';
import { type Format, toYaml } from './output.ts';

export const isTerminal = (): boolean => !!process.stdout.isTTY && process.env.TERM !== 'dumb';

/** Returns a signal that aborts on SIGINT or SIGTERM, or when the reader of the output pipe has closed it. */
export function untilInterrupted(): AbortSignal {
  const ending = new AbortController();
  const end = (): void => ending.abort();
  process.once('SIGINT', end).once('SIGTERM', end).stdout.once('error', end);
  return ending.signal;
}

/** Prints the next item of a stream: a line of JSON, a YAML document, or lines of text. */
export function printNext(data: unknown, format: Format | undefined, forPeople: () => string[]): void {
  if (format) process.stdout.write(format === 'json' ? `${JSON.stringify(data)}\n` : `---\n${toYaml(data)}`);
  else process.stdout.write(`${forPeople().join('\n')}\n`);
}

/** Replaces a terminal's content with the lines, cut to its size. Appends instead for JSON, YAML or other outputs. */
export function redraw(data: unknown, format: Format | undefined, forPeople: () => string[]): void {
  if (format ?? !isTerminal()) return printNext(data, format, () => [...forPeople(), '']);
  const [lines, columns, rows] = [forPeople(), process.stdout.columns || Infinity, process.stdout.rows || Infinity];
  const shown =
    lines.length < rows ? lines : [...lines.slice(0, rows - 2), `and ${lines.length - rows + 2} more lines`];
  const cut = (line: string): string => {
    const plain = stripVTControlCharacters(line);
    return plain.length > columns ? plain.slice(0, columns) : line;
  };
  process.stdout.cork();
  cursorTo(process.stdout, 0, 0);
  clearScreenDown(process.stdout);
  process.stdout.write(`${shown.map(cut).join('\n')}\n`);
  process.stdout.uncork();
}
