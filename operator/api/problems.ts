import type { Labels, Resource } from './kubernetes.ts';
import { LIMITS } from './limits.ts';
import { Annotation, GROUP } from './names.ts';
import { parseBoolean, quote } from './text.ts';

/** What could not be read from a Service or a pod. An error refuses the request, and a warning is only told. */
export class Problems {
  readonly errors: string[] = [];
  readonly warnings: string[] = [];

  /** Reads the problems that were recorded on a generated claim. */
  static of({ metadata }: Resource): Problems {
    const problems = new Problems();
    for (const line of metadata.annotations?.[Annotation.problems]?.split('\n') ?? []) {
      if (line.startsWith('error: ')) problems.errors.push(line.slice('error: '.length));
      if (line.startsWith('warning: ')) problems.warnings.push(line.slice('warning: '.length));
    }
    return problems;
  }

  /** The annotation for a generated claim, if there is anything to record. */
  toAnnotation(): string | undefined {
    const lines = (kind: string, texts: string[]): string[] => texts.slice(0, 10).map((text) => `${kind}: ${text}`);
    return [...lines('error', this.errors), ...lines('warning', this.warnings)].join('\n') || undefined;
  }

  /** Cuts a value to the length that a claim can store. */
  text(source: string, value: string): string {
    if (value.length > LIMITS.text)
      this.errors.push(`${source}: ${quote(value)} is longer than ${LIMITS.text} characters`);
    return value.slice(0, LIMITS.text);
  }

  /** Cuts a list to the length that a claim can store. An empty one is left out. */
  list<T>(source: string, items: T[], most: number): T[] | undefined {
    if (items.length > most) this.errors.push(`${source} has ${items.length} entries; the limit is ${most}`);
    return items.length > 0 ? items.slice(0, most) : undefined;
  }

  texts(source: string, items: string[], most: number): string[] | undefined {
    return this.list(source, items, most)?.map((item) => this.text(source, item));
  }

  /** Reads a boolean. A value that is neither is an error, and counts as `unclear`. */
  flag(source: string, value: string | undefined, unclear: boolean): boolean {
    if (!value?.trim()) return false;
    const flag = parseBoolean(value);
    if (flag === undefined) this.errors.push(`${source}: ${quote(value)} is neither true nor false`);
    return flag ?? unclear;
  }

  warnOfUnknownKeys(annotations: Labels, known: string[], written: string[]): void {
    for (const key of Object.keys(annotations)) {
      if (!key.toLowerCase().startsWith(`${GROUP}/`) || known.includes(key) || written.includes(key)) continue;
      this.warnings.push(`the annotation ${quote(key)} is unknown and ignored; the known ones are ${known.join(', ')}`);
    }
  }
}
