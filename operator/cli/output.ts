/** Prints results, for people or as data. */
import { styleText } from 'node:util';
import { stringify } from 'yaml';
import { printable } from '../api/values/text.ts';

export type Format = 'json' | 'yaml';
export type Level = 'ok' | 'warning' | 'problem' | 'skipped';

/** One result line of `explain`, `doctor` or `trace`. */
export interface Check {
  name: string;
  level: Level;
  message: string;
  reason?: string;
  fix?: string;
  details?: string[];
}

const MARKS = {
  ok: ['ok', 'green'],
  warning: ['warn', 'yellow'],
  problem: ['FAIL', 'red'],
  skipped: ['skip', 'dim'],
} as const;

const paint = (style: Parameters<typeof styleText>[0], text: string): string =>
  process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb' ? styleText(style, text) : text;

/** Writes YAML 1.1, which kubectl reads, so that strings such as `no` and `10:20` are quoted. */
export const toYaml = (data: unknown): string =>
  stringify(data, { version: '1.1', aliasDuplicateObjects: false, lineWidth: 0 });

export function print(data: unknown, format: Format | undefined, forPeople: () => string[]): void {
  if (format) process.stdout.write(format === 'json' ? `${JSON.stringify(data, undefined, 2)}\n` : toYaml(data));
  else process.stdout.write(`${forPeople().join('\n')}\n`);
}

export function table(head: string[], rows: string[][]): string[] {
  const cells = [head, ...rows].map((row) => row.map((cell) => printable(cell || '-')));
  const widths = head.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]!.length), 0));
  const [first = '', ...rest] = cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widths[column]!))
      .join('   ')
      .trimEnd(),
  );
  return [paint('bold', first), ...rest];
}

const UNITS = { d: 86_400, h: 3600, m: 60, s: 1 };

/** Formats the time elapsed since a timestamp, in the style of kubectl's AGE column. */
export function ageOf(time: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(time)) / 1000);
  const [unit, length] = Object.entries(UNITS).find(([, each]) => seconds >= 2 * each) ?? ['s', 1];
  return `${Math.floor(seconds / length)}${unit}`;
}

export function checkLines(checks: Check[]): string[] {
  const width = Math.max(...checks.map(({ name }) => name.length));
  const indent = ' '.repeat(width + 8);
  return checks.flatMap(({ name, level, reason, message, fix, details = [] }) => [
    `${paint(MARKS[level][1], MARKS[level][0].padEnd(4))}  ${name.padEnd(width)}  ${printable(reason ? `${reason}: ${message}` : message)}`,
    ...details.map((detail) => `${indent}- ${printable(detail)}`),
    ...(fix ? [`${indent}${paint('bold', 'Fix:')} ${printable(fix)}`] : []),
  ]);
}

export const hasProblem = (checks: Check[]): boolean => checks.some(({ level }) => level === 'problem');
