/** The objects to import, from files or from the cluster, each able to say where a field of it stands. */
import { readFileSync } from 'node:fs';

import * as z from 'zod';
import { decode, type Path, readDocuments } from '../../api/values/documents.ts';
import type { Kind } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import { messageOf } from '../../lib/log.ts';
import type { Connection } from '../connection.ts';

/** What to read from a cluster. One that is `optional` is left out if it may not be read. */
export interface Query {
  kind: Kind;
  fieldSelector?: string;
  optional?: boolean;
}

const kindSchema = z.string().regex(/^[A-Z][A-Za-z\d]*$/, 'expected a kind, like ConfigMap');

const valueAt = (object: unknown, path: Path): unknown =>
  path.reduce((value, key) => (value as Record<PropertyKey, unknown> | null | undefined)?.[key], object);

export class Source {
  /** Empty if it has none, as a file of Helm values does not. */
  readonly kind: string;
  /** A line for each field that `read` has left out. */
  readonly notes: Set<string>;
  readonly #object: unknown;
  readonly #where: (path: Path) => string;

  constructor(object: unknown, where: (path: Path) => string, notes = new Set<string>()) {
    this.#object = object;
    this.#where = where;
    this.notes = notes;
    this.kind = this.read(z.object({ kind: kindSchema.default('') })).kind;
  }

  at(path: Path): unknown {
    return valueAt(this.#object, path);
  }

  /** A field that a strict schema does not know is noted, and never stops the import. */
  read<T>(schema: z.ZodType<T>, object = this.#object): T {
    const { data, error } = schema.safeParse(object);
    if (!error) return data;
    const known = structuredClone(object);
    for (const issue of error.issues) {
      if (issue.code !== 'unrecognized_keys')
        this.refuse(issue.path, `${issue.path.join('.') || 'not a Kubernetes object'}: ${issue.message}`);
      for (const path of issue.keys.map((key) => [...issue.path, key])) {
        this.notes.add(`${this.#where(path)}: ${path.join('.')} is left out, as Berth knows no such setting`);
        delete (valueAt(known, issue.path) as Record<PropertyKey, unknown>)[path.at(-1)!];
      }
    }
    return this.read(schema, known);
  }

  /** The object at a path, which may be there as the text of a YAML file. */
  inner(path: Path): Source {
    const value = this.at(path);
    if (typeof value !== 'string') return new Source(value, (rest) => this.#where([...path, ...rest]), this.notes);
    const [document] = readDocuments(value);
    const at = (line = 1): string => `${this.#where(path)}, line ${line} of ${String(path.at(-1))}`;
    const error = document?.errors[0];
    if (error) throw new Error(`${at(error.line)}: ${error.message}`);
    return new Source(document?.value ?? {}, (rest) => at(document?.lineOf(rest)), this.notes);
  }

  /** An object that stands for the one at a path. Its messages point there. */
  standIn(path: Path, object: object): Source {
    return new Source(object, () => this.#where(path), this.notes);
  }

  refuse(path: Path, cause: string): never {
    throw new Error(`${this.#where(path)}: ${cause}`);
  }
}

function textOf(file: string): string {
  try {
    return decode(readFileSync(file === '-' ? 0 : file));
  } catch (error) {
    throw new Error(`cannot read ${file}: ${messageOf(error)}`, { cause: error });
  }
}

/** Unwraps lists. The items of a typed one, as the API server sends it, have no kind of their own. */
function sourcesIn(value: unknown, where: (path: Path) => string, kind?: string): Source[] {
  const within =
    (...outer: Path) =>
    (path: Path) =>
      where([...outer, ...path]);
  if (Array.isArray(value)) return value.flatMap((item, index) => sourcesIn(item, within(index), kind));
  if (value === null || value === undefined) return [];
  const source = new Source(kind && typeof value === 'object' ? { kind, ...value } : value, where);
  if (!source.kind.endsWith('List')) return [source];
  return sourcesIn(
    source.read(z.object({ items: z.array(z.unknown()).nullable() })).items,
    within('items'),
    source.kind.slice(0, -4),
  );
}

export function readFile(file: string): Source[] {
  const at = (line: number): string => `${file === '-' ? 'standard input' : file}:${line}`;
  return readDocuments(textOf(file)).flatMap(({ value, errors: [error], lineOf }) => {
    if (error) throw new Error(`${at(error.line)}: ${error.message}`);
    return sourcesIn(value, (path) => at(lineOf(path)));
  });
}

export async function readCluster(connection: Connection, queries: Query[], namespace?: string): Promise<Source[]> {
  const sources: Source[] = [];
  for (const { kind, fieldSelector, optional } of queries) {
    for (const object of await connection.list(kind, { namespace, fieldSelector }))
      sources.push(new Source({ ...object, kind: kind.kind }, () => `${kind.kind} ${keyOf(object.metadata)}`));
    if (!optional) connection.require(kind);
  }
  return sources;
}
