import type { ClaimSpec, ClientRules } from '../claim.ts';
import type { Labels, Resource } from '../kubernetes.ts';
import { LIMITS } from '../limits.ts';
import { Annotation, GROUP } from '../names.ts';
import { firstFew, parseBoolean, parseList, quote } from '../values/text.ts';

/** Normalizes an annotation key for finding typos: drops the domain's suffix, case, punctuation and a plural ending. */
function normalizedKeyOf(key: string): string | undefined {
  const [, project, name] = /^(berth|metallb|kube-?vip)[^/]*\/(.*)/i.exec(key) ?? [];
  return project && `${project}/${name}`.toLowerCase().replace(/[-_.]|e?s$/g, '');
}

/**
 * Collects errors and warnings while a Service, pod or Gateway is parsed. An error refuses the request, and a warning
 * is only reported. A value over a limit is dropped whole, never truncated.
 */
export class Problems {
  readonly errors: string[];
  readonly warnings: string[];

  constructor(errors: string[] = [], warnings: string[] = []) {
    this.errors = errors;
    this.warnings = warnings;
  }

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
    const lines = (kind: string, texts: string[]): string[] => firstFew(texts, 10).map((text) => `${kind}: ${text}`);
    return [...lines('error', this.errors), ...lines('warning', this.warnings)].join('\n') || undefined;
  }

  text(source: string, value: string, most: number = LIMITS.text): string | undefined {
    const counting = /[^\0-\uffff]/u.test(value) ? ', where an emoji counts as two' : '';
    if (value.length > most)
      this.errors.push(`${source}: ${quote(value)} is longer than ${most} characters${counting}`);
    // The API server would store half a surrogate pair as another character.
    else if (/\p{Cs}/u.test(value)) this.errors.push(`${source}: ${quote(value)} is not valid Unicode`);
    else return value;
    return undefined;
  }

  /** Returns the list, or undefined if it is empty or too long. Only the latter is an error. */
  list<T>(source: string, items: T[], most: number): T[] | undefined {
    if (items.length > most) this.errors.push(`${source} has ${items.length} entries; the limit is ${most}`);
    return items.length > 0 && items.length <= most ? items : undefined;
  }

  texts(source: string, items: string[], most: number): string[] | undefined {
    const listed = this.list(source, items, most);
    return listed?.every((item) => this.text(source, item) !== undefined) ? listed : undefined;
  }

  /** Reads a boolean that is false by default. A value that is neither true nor false is an error. */
  flag(source: string, value: string | undefined): boolean | undefined {
    if (!value?.trim()) return false;
    const flag = parseBoolean(value);
    if (flag === undefined) this.errors.push(`${source}: ${quote(value)} is neither true nor false`);
    return flag;
  }

  /** Disables the claim if its source ranges cannot be stored, because dropping them would admit every client. */
  sourceRanges(source: string, items: string[]): Pick<ClaimSpec, 'sourceRanges' | 'disabled'> {
    const sourceRanges = this.texts(source, items, LIMITS.sourceRanges);
    return { sourceRanges, disabled: (items.length > 0 && !sourceRanges) || undefined };
  }

  /** Parses the deny list and the connection limits. `keys` gives each setting's name in `values`. */
  clientRules(values: Partial<Labels>, keys: Record<keyof ClientRules, string>): ClientRules {
    const number = (field: 'connectionLimit' | 'connectionRate'): number | undefined => {
      const text = values[keys[field]]?.trim();
      if (!text) return undefined;
      if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= LIMITS[field]) return Number(text);
      this.errors.push(`${keys[field]}: ${quote(text)} is not a whole number from 1 to ${LIMITS[field]}`);
      return undefined;
    };
    return {
      deniedRanges: this.texts(keys.deniedRanges, parseList(values[keys.deniedRanges]), LIMITS.deniedRanges),
      connectionLimit: number('connectionLimit'),
      connectionRate: number('connectionRate'),
    };
  }

  warnOfUnknownKeys(annotations: Labels, known: string[], written: string[]): void {
    for (const key of Object.keys(annotations)) {
      if (!key.toLowerCase().startsWith(`${GROUP}/`) || known.includes(key) || written.includes(key)) continue;
      this.warnings.push(`the annotation ${quote(key)} is unknown and ignored; the known ones are ${known.join(', ')}`);
    }
  }

  /** Warns of likely typos in keys outside Berth's own domain, which `warnOfUnknownKeys` does not check. */
  warnOfNearMisses(annotations: Labels, known: string[]): void {
    for (const key of Object.keys(annotations)) {
      const normalized =
        known.includes(key) || key.toLowerCase().startsWith(`${GROUP}/`) ? undefined : normalizedKeyOf(key);
      const meant = normalized && known.find((each) => normalizedKeyOf(each) === normalized);
      if (meant) this.warnings.push(`the annotation ${quote(key)} is ignored; did you mean ${meant}?`);
    }
  }
}
