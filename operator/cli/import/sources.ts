/** Gets the objects to import from files, folders or the cluster. */
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { decode, type FieldPath, readDocuments } from '../../api/values/documents.ts';
import type { Kind } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { messageOf } from '../../lib/log.ts';
import type { Connection } from '../connection.ts';
import { InputObject, UNRENDERED } from './source.ts';

/** A kind to list from the cluster. An `optional` query is skipped if the user may not read the kind. */
export interface Query {
  kind: Kind;
  fieldSelector?: string;
  optional?: boolean;
}

function textOf(file: string): string {
  try {
    return decode(readFileSync(file === '-' ? 0 : file));
  } catch (error) {
    throw new Error(`cannot read ${file}: ${messageOf(error)}`, { cause: error });
  }
}

/** Unwraps arrays and Lists. The API server omits the kind of a typed List's items, so it is taken from the List. */
function sourcesIn(value: unknown, where: (path: FieldPath) => string, kind?: string): InputObject[] {
  const within =
    (...outer: FieldPath) =>
    (path: FieldPath) =>
      where([...outer, ...path]);
  if (Array.isArray(value)) return value.flatMap((item, index) => sourcesIn(item, within(index), kind));
  if (value === null || value === undefined) return [];
  const source = new InputObject(kind && typeof value === 'object' ? { kind, ...value } : value, where);
  if (!source.kind.endsWith('List')) return [source];
  return sourcesIn(
    source.read(z.object({ items: z.array(z.unknown()).nullable() })).items,
    within('items'),
    source.kind.slice(0, -4),
  );
}

function readFile(file: string): InputObject[] {
  const at = (line: number): string => `${file === '-' ? 'standard input' : file}:${line}`;
  const text = textOf(file);
  return readDocuments(text).flatMap(({ value, errors: [error], lineOf }) => {
    if (!error) return sourcesIn(value, (path) => at(lineOf(path)));
    const hasVariable = text.split(/\r\n?|\n/)[error.line - 1]?.includes('${');
    throw new Error(`${at(error.line)}: ${hasVariable ? `this line has a variable; ${UNRENDERED}` : error.message}`);
  });
}

/** Reads a file, or standard input for `-`, or a folder's YAML and JSON files at any depth, except hidden ones. */
export function readPath(path: string): InputObject[] {
  if (path === '-' || !statSync(path, { throwIfNoEntry: false })?.isDirectory()) return readFile(path);
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => !entry.name.startsWith('.') && (entry.isDirectory() || /\.(ya?ml|json)$/i.test(entry.name)))
    .flatMap(({ name }) => readPath(join(path, name)));
}

export async function readCluster(
  connection: Connection,
  queries: Query[],
  namespace?: string,
): Promise<InputObject[]> {
  const sources: InputObject[] = [];
  // A kind that is served in two versions lists each object in both.
  const seen = new Set<string>();
  for (const { kind, fieldSelector, optional } of queries) {
    for (const object of await connection.list(kind, { namespace, fieldSelector }))
      if (seen.size < seen.add(object.metadata.uid).size)
        sources.push(
          new InputObject({ ...object, kind: kind.kind }, () => `${kind.kind} ${keyOf(object.metadata)}`, true),
        );
    if (!optional) connection.require(kind);
  }
  return sources;
}
