import { constants, readFileSync } from 'node:fs';
import { appendFile, mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import pLimit from 'p-limit';

/** A key and its JSON value. With no value, the key is deleted. */
export type JournalEntry = [key: string, value?: unknown];

/** A rewrite yields to the event loop after each line of this many entries. */
const ENTRIES_PER_LINE = 200;
/** A small journal is not worth rewriting. */
const SLACK_BYTES = 64 * 1024;

/**
 * Persists a map in a file, at a cost that follows the changes. The first line has the format, and each other line a
 * list of entries. Changes are appended, and the file is rewritten once they take more room than it had after the last
 * rewrite.
 */
export class Journal {
  readonly #path: string;
  readonly #header: string;
  readonly #serial = pLimit(1);
  /** The bytes that may still be appended. The first write always rewrites. */
  #room = -1;

  constructor(path: string, format: number) {
    this.#path = path;
    this.#header = JSON.stringify({ format });
  }

  /** Undefined if the file is missing, damaged or of another format. An incomplete last line is ignored. */
  read(): Map<string, unknown> | undefined {
    try {
      const [header, ...lines] = readFileSync(this.#path, 'utf8').split('\n').slice(0, -1);
      const values = new Map<string, unknown>();
      for (const line of lines) {
        for (const [key, value] of JSON.parse(line) as JournalEntry[]) {
          if (value === null || value === undefined) values.delete(key);
          else values.set(key, value);
        }
      }
      return header === this.#header ? values : undefined;
    } catch {
      return undefined;
    }
  }

  /** Saves the changes. `all` lists the whole map, including them. A failure removes the file, which would be stale. */
  write(changes: JournalEntry[], all: () => Iterable<JournalEntry>): Promise<void> {
    return this.#serial(async () => {
      if (changes.length === 0 && this.#room >= 0) return;
      try {
        const line = this.#room < 0 ? '' : `${JSON.stringify(changes)}\n`;
        this.#room -= line.length;
        // No O_CREAT, so that a file that somebody has removed is not recreated with only these changes.
        if (this.#room >= 0) await appendFile(this.#path, line, { flag: constants.O_WRONLY | constants.O_APPEND });
        else await this.#rewrite(all());
      } catch (error) {
        this.#room = -1;
        await rm(this.#path, { force: true });
        throw error;
      }
    });
  }

  async #rewrite(entries: Iterable<JournalEntry>): Promise<void> {
    let bytes = 0;
    const count = (line: string): string => ((bytes += line.length), `${line}\n`);
    function* lines(header: string): Generator<string> {
      yield count(header);
      const batch: JournalEntry[] = [];
      for (const entry of entries)
        if (batch.push(entry) === ENTRIES_PER_LINE) yield count(JSON.stringify(batch.splice(0)));
      yield count(JSON.stringify(batch));
    }
    await mkdir(dirname(this.#path), { recursive: true, mode: 0o700 });
    await writeFile(`${this.#path}.new`, lines(this.#header), { mode: 0o600 });
    await rename(`${this.#path}.new`, this.#path);
    this.#room = bytes + SLACK_BYTES;
  }
}
