/** The objects to import, from files or from the cluster, each able to say where a field of it stands. */
import { readFileSync } from 'node:fs';
import { type Document, isNode, LineCounter, parseAllDocuments } from 'yaml';
import * as z from 'zod';
import type { Kind } from '../../api/kinds.ts';
import { keyOf } from '../../api/kubernetes.ts';
import type { Scope } from '../../kube/client.ts';
import { messageOf } from '../../kube/log.ts';
import type { Connection } from '../connection.ts';

type Path = PropertyKey[];

export class Source {
  readonly kind: string;
  readonly #object: unknown;
  readonly #where: (path: Path) => string;

  constructor(object: unknown, where: (path: Path) => string) {
    this.#object = object;
    this.#where = where;
    this.kind = this.read(z.object({ kind: z.string() })).kind;
  }

  read<T>(schema: z.ZodType<T>): T {
    const { data, error } = schema.safeParse(this.#object);
    if (!error) return data;
    const issue = error.issues[0]!;
    const path = [...issue.path, ...(issue.code === 'unrecognized_keys' ? issue.keys.slice(0, 1) : [])];
    return this.refuse(path, `${path.join('.') || 'not a Kubernetes object'}: ${issue.message}`);
  }

  refuse(path: Path, cause: string): never {
    throw new Error(`${this.#where(path)}: ${cause}`);
  }
}

function textOf(file: string): string {
  try {
    const bytes = readFileSync(file === '-' ? 0 : file);
    // Windows PowerShell writes UTF-16 when it redirects kubectl's output.
    return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)]).decode(bytes);
  } catch (error) {
    throw new Error(`cannot read ${file}: ${messageOf(error)}`, { cause: error });
  }
}

/** The offset of a field, or of the nearest of its parents that exists. */
function offsetOf(document: Document, path: Path): number {
  const node: unknown = path.length > 0 ? document.getIn(path, true) : document.contents;
  return isNode(node) || path.length === 0
    ? (isNode(node) && node.range?.[0]) || 0
    : offsetOf(document, path.slice(0, -1));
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
  const lineCounter = new LineCounter();
  const at = (offset: number): string =>
    `${file === '-' ? 'standard input' : file}:${lineCounter.linePos(offset).line}`;
  const text = textOf(file).replace(/\r\n?/g, '\n');
  return [...parseAllDocuments(text, { lineCounter, prettyErrors: false, merge: true })].flatMap((document) => {
    const [error] = document.errors;
    if (error) throw new Error(`${at(error.pos[0])}: ${error.message}`);
    const where = (path: Path): string => at(offsetOf(document, path));
    let value: unknown;
    try {
      value = document.toJS();
    } catch (cause) {
      throw new Error(`${where([])}: ${messageOf(cause)}`, { cause });
    }
    return sourcesIn(value, where);
  });
}

export async function readCluster(connection: Connection, kinds: Kind[], scope: Scope): Promise<Source[]> {
  const sources: Source[] = [];
  for (const kind of kinds) {
    for (const object of await connection.list(kind, scope))
      sources.push(new Source({ ...object, kind: kind.kind }, () => `${kind.kind} ${keyOf(object.metadata)}`));
  }
  connection.require(...kinds);
  return sources;
}
