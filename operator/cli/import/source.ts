/** One object to import. Tracks where each field is in the input, and which fields no importer has read. */
import * as z from 'zod';
import { type FieldPath, readDocuments } from '../../api/values/documents.ts';

type Fields = Record<PropertyKey, unknown>;

/** The top-level fields of every Kubernetes object, which are not settings. */
const ENVELOPE = ['apiVersion', 'kind', 'metadata', 'status'];
const VARIABLE = /\$\{\w[^}]*}/;

export const UNRENDERED = 'render it first, as with: flux envsubst < FILE | berth import FROM -';

const kindSchema = z.string().regex(/^[A-Z][A-Za-z\d]*$/, 'expected a kind, like ConfigMap');

/** Builds a schema shape for fields that do not matter to Berth. They count as read, whatever they hold. */
export const withoutEffect = (...names: string[]): Record<never, never> =>
  Object.fromEntries(names.map((name) => [name, z.unknown().transform(Boolean).optional()]));

const isNested = (value: unknown): value is Fields => typeof value === 'object' && !!value;

const valueAt = (object: unknown, path: FieldPath): unknown =>
  path.reduce((value, key) => (value as Fields | null | undefined)?.[key], object);

const childrenOf = (value: Fields): [PropertyKey, unknown][] =>
  Array.isArray(value) ? [...value.entries()] : Object.entries(value);

/**
 * Returns the paths of the non-empty fields of `given` that are in none of the parse results in `readings`. A field
 * that was parsed into a scalar counts as read in full.
 */
function unreadIn(given: unknown, readings: unknown[], path: FieldPath): FieldPath[] {
  if (!isNested(given) || !readings.every(isNested)) return [];
  return childrenOf(given).flatMap(([key, value]) => {
    const inner = readings.filter((reading) => Object.hasOwn(reading, key)).map((reading) => reading[key]);
    if (inner.length > 0) return unreadIn(value, inner, [...path, key]);
    const isEmpty = value === null || (isNested(value) && childrenOf(value).length === 0);
    return isEmpty ? [] : [[...path, key]];
  });
}

function variableIn(value: unknown, path: FieldPath = []): FieldPath | undefined {
  if (!isNested(value)) return typeof value === 'string' && VARIABLE.test(value) ? path : undefined;
  return childrenOf(value)
    .map(([key, inner]) => variableIn(inner, [...path, key]))
    .find(Boolean);
}

export class InputObject {
  /** Empty if the object has no kind, like a file of Helm values. */
  readonly kind: string;
  readonly name: string;
  /** Whether the object was listed from the cluster, in which case it may have nothing to do with a load balancer. */
  readonly isFound: boolean;
  readonly #object: unknown;
  readonly #where: (path: FieldPath) => string;
  readonly #readings: unknown[] = [];
  readonly #parts: InputObject[] = [];
  readonly #notes = new Set<string>();

  constructor(object: unknown, where: (path: FieldPath) => string, isFound = false) {
    [this.#object, this.#where, this.isFound] = [object, where, isFound];
    this.kind = this.#parse(z.object({ kind: kindSchema.default('') })).kind;
    this.name = z.coerce.string().parse(this.at(['metadata', 'name']) ?? '');
  }

  /** Whether an importer has read or skipped any part of the object. */
  get isRead(): boolean {
    return this.#readings.length > 0;
  }

  /** The notes on this object and its parts, plus one for each field that no schema has read. Read this last. */
  get notes(): string[] {
    const envelope = Object.fromEntries(ENVELOPE.map((key) => [key, true]));
    const unread = this.isRead ? unreadIn(this.#object, [envelope, ...this.#readings], []) : [];
    return [
      ...this.#notes,
      ...unread.map((path) => `${this.#where(path)}: ${path.join('.')} is left out, as Berth knows no such setting`),
      ...this.#parts.flatMap((part) => part.notes),
    ];
  }

  /** Returns a field's value without marking the field as read. */
  at(path: FieldPath): unknown {
    return valueAt(this.#object, path);
  }

  /** Parses the object, and marks the fields that the schema names as read. Other fields cause no error. */
  read<T>(schema: z.ZodType<T>): T {
    const data = this.#parse(schema);
    const variable = this.isFound ? undefined : variableIn(data);
    if (variable) this.refuse(variable, '');
    this.#readings.push(data);
    return data;
  }

  /** Marks the whole object as read. With `why`, also notes for the user that the object is left out. */
  leaveOut(why?: string): void {
    this.#readings.push(true);
    if (why) this.note([], `${[this.kind || 'this document', this.name].join(' ').trim()} is left out, ${why}`);
  }

  note(path: FieldPath, text: string): void {
    this.#notes.add(`${this.#where(path)}: ${text}`);
  }

  /** Returns a Source for the nested object at a path. A string there is parsed as YAML. */
  inner(path: FieldPath): InputObject {
    const value = this.at(path);
    this.#readings.push(path.reduceRight<unknown>((reading, key) => ({ [key]: reading }), true));
    if (typeof value !== 'string') return this.#part(value, (rest) => this.#where([...path, ...rest]));
    const [document] = readDocuments(value);
    const at = (line = 1): string => `${this.#where(path)}, line ${line} of ${String(path.at(-1))}`;
    const error = document?.errors[0];
    if (error) throw new Error(`${at(error.line)}: ${error.message}`);
    return this.#part(document?.value ?? {}, (rest) => at(document?.lineOf(rest)));
  }

  /** Returns a Source for a converted `object`, whose messages point to the original at `path`. */
  standIn(path: FieldPath, object: object): InputObject {
    return this.#part(object, () => this.#where(path));
  }

  refuse(path: FieldPath, cause: string): never {
    const isVariable = path.length > 0 && variableIn(this.at(path));
    throw new Error(`${this.#where(path)}: ${isVariable ? `${path.join('.')} has a variable; ${UNRENDERED}` : cause}`);
  }

  #parse<T>(schema: z.ZodType<T>): T {
    const { data, error } = schema.safeParse(this.#object);
    if (!error) return data;
    const { path, message } = error.issues[0]!;
    return this.refuse(path, `${path.join('.') || 'not a Kubernetes object'}: ${message}`);
  }

  #part(object: unknown, where: (path: FieldPath) => string): InputObject {
    this.#parts.push(new InputObject(object, where, this.isFound));
    return this.#parts.at(-1)!;
  }
}
