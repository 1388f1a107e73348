/** One object to import. It knows where each of its fields stands, and which of them nobody has read. */
import * as z from 'zod';
import { type Path, readDocuments } from '../../api/values/documents.ts';

type Fields = Record<PropertyKey, unknown>;

/** What every Kubernetes object has, and what is no setting. */
const ENVELOPE = ['apiVersion', 'kind', 'metadata', 'status'];
const VARIABLE = /\$\{\w[^}]*}/;

export const UNRENDERED = 'render it first, as with: flux envsubst < FILE | berth import FROM -';

const kindSchema = z.string().regex(/^[A-Z][A-Za-z\d]*$/, 'expected a kind, like ConfigMap');

/** The part of a schema for fields that mean nothing to Berth, whatever they hold. */
export const withoutEffect = (...names: string[]): Record<never, never> =>
  Object.fromEntries(names.map((name) => [name, z.unknown().transform(Boolean).optional()]));

const isNested = (value: unknown): value is Fields => typeof value === 'object' && !!value;

const valueAt = (object: unknown, path: Path): unknown =>
  path.reduce((value, key) => (value as Fields | null | undefined)?.[key], object);

const childrenOf = (value: Fields): [PropertyKey, unknown][] =>
  Array.isArray(value) ? [...value.entries()] : Object.entries(value);

/** The fields of `given` that no reading has. A reading that has made a plain value of a field has read all of it. */
function unreadIn(given: unknown, readings: unknown[], path: Path): Path[] {
  if (!isNested(given) || !readings.every(isNested)) return [];
  return childrenOf(given).flatMap(([key, value]) => {
    const inner = readings.filter((reading) => Object.hasOwn(reading, key)).map((reading) => reading[key]);
    if (inner.length > 0) return unreadIn(value, inner, [...path, key]);
    const isEmpty = value === null || (isNested(value) && childrenOf(value).length === 0);
    return isEmpty ? [] : [[...path, key]];
  });
}

function variableIn(value: unknown, path: Path = []): Path | undefined {
  if (!isNested(value)) return typeof value === 'string' && VARIABLE.test(value) ? path : undefined;
  return childrenOf(value)
    .map(([key, inner]) => variableIn(inner, [...path, key]))
    .find(Boolean);
}

export class Source {
  /** Empty if it has none, as a file of Helm values does not. */
  readonly kind: string;
  readonly name: string;
  /** A search of the cluster has turned it up, so it may have nothing to do with a load balancer. */
  readonly isFound: boolean;
  readonly #object: unknown;
  readonly #where: (path: Path) => string;
  readonly #readings: unknown[] = [];
  readonly #parts: Source[] = [];
  readonly #notes = new Set<string>();

  constructor(object: unknown, where: (path: Path) => string, isFound = false) {
    [this.#object, this.#where, this.isFound] = [object, where, isFound];
    this.kind = this.#parse(z.object({ kind: kindSchema.default('') })).kind;
    this.name = z.coerce.string().parse(this.at(['metadata', 'name']) ?? '');
  }

  /** Whether an importer has taken any of it. */
  get isRead(): boolean {
    return this.#readings.length > 0;
  }

  /** Its own notes, and one for each field that no schema has named. Call it last. */
  get notes(): string[] {
    const envelope = Object.fromEntries(ENVELOPE.map((key) => [key, true]));
    const unread = this.isRead ? unreadIn(this.#object, [envelope, ...this.#readings], []) : [];
    return [
      ...this.#notes,
      ...unread.map((path) => `${this.#where(path)}: ${path.join('.')} is left out, as Berth knows no such setting`),
      ...this.#parts.flatMap((part) => part.notes),
    ];
  }

  /** Looks at a field, which does not count as reading it. */
  at(path: Path): unknown {
    return valueAt(this.#object, path);
  }

  /** Accounts for the fields that the schema names. It never stops at others. */
  read<T>(schema: z.ZodType<T>): T {
    const data = this.#parse(schema);
    const variable = this.isFound ? undefined : variableIn(data);
    if (variable) this.refuse(variable, '');
    this.#readings.push(data);
    return data;
  }

  /** Accounts for all of it, with the reason if the user should know. */
  leaveOut(why?: string): void {
    this.#readings.push(true);
    if (why) this.note([], `${[this.kind || 'this document', this.name].join(' ').trim()} is left out, ${why}`);
  }

  note(path: Path, text: string): void {
    this.#notes.add(`${this.#where(path)}: ${text}`);
  }

  /** The object at a path, which may be there as the text of a YAML file. */
  inner(path: Path): Source {
    const value = this.at(path);
    this.#readings.push(path.reduceRight<unknown>((reading, key) => ({ [key]: reading }), true));
    if (typeof value !== 'string') return this.#part(value, (rest) => this.#where([...path, ...rest]));
    const [document] = readDocuments(value);
    const at = (line = 1): string => `${this.#where(path)}, line ${line} of ${String(path.at(-1))}`;
    const error = document?.errors[0];
    if (error) throw new Error(`${at(error.line)}: ${error.message}`);
    return this.#part(document?.value ?? {}, (rest) => at(document?.lineOf(rest)));
  }

  /** An object that stands for the one at a path. Its messages point there. */
  standIn(path: Path, object: object): Source {
    return this.#part(object, () => this.#where(path));
  }

  refuse(path: Path, cause: string): never {
    const isVariable = path.length > 0 && variableIn(this.at(path));
    throw new Error(`${this.#where(path)}: ${isVariable ? `${path.join('.')} has a variable; ${UNRENDERED}` : cause}`);
  }

  #parse<T>(schema: z.ZodType<T>): T {
    const { data, error } = schema.safeParse(this.#object);
    if (!error) return data;
    const { path, message } = error.issues[0]!;
    return this.refuse(path, `${path.join('.') || 'not a Kubernetes object'}: ${message}`);
  }

  #part(object: unknown, where: (path: Path) => string): Source {
    this.#parts.push(new Source(object, where, this.isFound));
    return this.#parts.at(-1)!;
  }
}
