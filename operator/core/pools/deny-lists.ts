/** Reads a pool's deny lists, and spreads each over pages. */
import type { DenyPage, DenyPageSpec } from '../../api/deny-page.ts';
import type { ConfigMap } from '../../api/kubernetes.ts';
import { LIMITS } from '../../api/limits.ts';
import type { PoolSpec } from '../../api/pool.ts';
import { parsePrefixed } from '../../api/values/address.ts';
import { decode } from '../../api/values/documents.ts';
import { quote, tidy } from '../../api/values/text.ts';
import { shortHash } from '../../lib/hash.ts';

const RANGES_PER_PAGE = 1000;

/** DenyPages by name. */
type Pages = Map<string, DenyPageSpec>;
type List = Omit<DenyPageSpec, 'ranges'>;

export interface DenyPlan {
  pages: Pages;
  /** Why each unreadable ConfigMap cannot be read. Its last good entries stay in force. */
  errors: string[];
}

/** A ConfigMap's prefixes, or an error. `known` ones are not parsed again, as a list is long and changes little. */
function readConfigMap({ data, binaryData = {} }: ConfigMap, known: Set<string>, room: number): Set<string> | string {
  const decoded = Object.entries(binaryData).map(([key, text]) => [key, decode(Buffer.from(text, 'base64'))] as const);
  const entries = new Set<string>();
  for (const [key, text] of [...Object.entries(data ?? {}), ...decoded]) {
    for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
      const entry = line.split(/[#;]/, 1)[0]!.trim();
      if (!entry) continue;
      if (!known.has(entry) && !parsePrefixed(entry)) return `${key}, line ${index + 1}: ${quote(entry)} is not a CIDR`;
      if (entries.add(entry).size > room) return `the pool would deny more than ${LIMITS.deniedPrefixes} prefixes`;
    }
  }
  return entries;
}

/** An entry never moves to another page, so a small edit rewrites few pages. */
function layOut(list: List, entries: Set<string>, stored: DenyPage[]): Pages {
  const unplaced = new Set(entries);
  const pages: Pages = new Map(
    stored.map(({ metadata, spec }) => [
      metadata.name,
      { ...list, ranges: spec.ranges.filter((each) => unplaced.delete(each)) },
    ]),
  );
  const [rest, prefix] = [[...unplaced], shortHash(`${list.pool} ${list.configMap ?? ''}`, 20)];
  for (let number = 1; rest.length > 0; number++) {
    const page = pages.get(`${prefix}-${number}`) ?? { ...list, ranges: [] };
    page.ranges.push(...rest.splice(0, Math.max(0, RANGES_PER_PAGE - page.ranges.length)));
    pages.set(`${prefix}-${number}`, page);
  }
  return new Map([...pages].filter(([, { ranges }]) => ranges.length > 0));
}

/**
 * A list that cannot be read keeps its pages. So does a ConfigMap that is no longer named, until all named ones can be
 * read.
 */
export function planDenyPages(
  { name: pool, spec }: { name: string; spec: PoolSpec },
  stored: DenyPage[],
  configMapOf: (name: string) => ConfigMap | undefined,
): DenyPlan {
  const plan: DenyPlan = { pages: new Map(), errors: [] };
  const pagesOf = (configMap?: string): DenyPage[] => stored.filter((page) => page.spec.configMap === configMap);
  const storedIn = (configMap?: string): Set<string> => new Set(pagesOf(configMap).flatMap((page) => page.spec.ranges));
  const put = (configMap: string | undefined, entries: Set<string>): void => {
    for (const page of layOut({ pool, configMap }, entries, pagesOf(configMap))) plan.pages.set(...page);
  };

  const own = tidy(spec.deniedRanges ?? []);
  put(undefined, own.every((entry) => parsePrefixed(entry)) ? new Set(own) : storedIn());
  const names = tidy(spec.deniedRangesFrom ?? []);
  let room: number = LIMITS.deniedPrefixes;
  for (const name of names) {
    const [configMap, known] = [configMapOf(name), storedIn(name)];
    const read = configMap ? readConfigMap(configMap, known, room) : "it is not in Berth's namespace";
    if (typeof read === 'string') plan.errors.push(`ConfigMap ${quote(name)}: ${read}`);
    const entries = typeof read === 'string' ? known : read;
    room -= entries.size;
    put(name, entries);
  }
  const former = tidy(stored.map((page) => page.spec.configMap ?? '')).filter((name) => !names.includes(name));
  if (plan.errors.length > 0) for (const name of former) put(name, storedIn(name));
  return plan;
}
