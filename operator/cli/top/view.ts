/** The tables of `berth top`. */
import { addCounts, CLAIM_DROPS, dropsIn, type TrafficCounts } from '../../api/traffic.ts';
import { ascending } from '../../lib/ascending.ts';
import { table } from '../output.ts';
import type { Rates } from './rates.ts';

const TREND = { bars: '▁▂▃▄▅▆▇█', length: 12 };

/** One line of a table. Its figures are rates per second. */
export interface RateLine {
  name: string;
  /** The node that a pod runs on. */
  node?: string;
  connections: number;
  bytesIn: number;
  bytesOut: number;
  packetsIn: number;
  packetsOut: number;
  unanswered: number;
  drops: number;
  dropsByReason: Record<string, number>;
}

const rounded = (rate = 0): number => Math.round(rate * 100) / 100;

function lineOf(name: string, counts: TrafficCounts): RateLine {
  return {
    name,
    connections: rounded(counts.connections),
    bytesIn: rounded(counts.bytesIn),
    bytesOut: rounded(counts.bytesOut),
    packetsIn: rounded(counts.packetsIn),
    packetsOut: rounded(counts.packetsOut),
    unanswered: rounded(counts.unanswered),
    drops: rounded(dropsIn(counts)),
    dropsByReason: Object.fromEntries(CLAIM_DROPS.flatMap((why) => (counts[why] ? [[why, rounded(counts[why])]] : []))),
  };
}

const bytesOf = ({ bytesIn, bytesOut }: RateLine): number => bytesIn + bytesOut;

/** Sums the rows by a name, the busiest first. The `idle` names get a line even with no row. */
export function sumBy(
  rows: Rates['rows'],
  nameOf: (row: Rates['rows'][number]) => string | undefined,
  idle: string[] = [],
): RateLine[] {
  const sums = new Map(idle.map((name): [string, TrafficCounts] => [name, {}]));
  for (const row of rows) {
    const name = nameOf(row);
    if (name) sums.set(name, addCounts(sums.get(name) ?? {}, row.counts));
  }
  return [...sums]
    .map(([name, counts]) => lineOf(name, counts))
    .sort((a, b) => bytesOf(b) - bytesOf(a) || b.drops - a.drops || ascending(a.name, b.name));
}

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const PREFIXES: Record<string, string> = { K: 'k', B: 'G' };
const short = (rate: number): string => compact.format(rate).replace(/[KB]/, (letter) => PREFIXES[letter]!);

/** A table that is redrawn at each interval. It keeps each line's recent byte rates for the TREND column. */
export class RateTable {
  readonly #title: string;
  #trends = new Map<string, number[]>();

  constructor(title: string) {
    this.#title = title;
  }

  draw(lines: RateLine[], hasTrend: boolean): string[] {
    const earlier = ({ name }: RateLine): number[] => this.#trends.get(name) ?? [];
    this.#trends = new Map(lines.map((line) => [line.name, [...earlier(line), bytesOf(line)].slice(-TREND.length)]));
    const hasNodes = lines.some(({ node }) => node);
    const head = ['CONN/S', 'IN B/S', 'OUT B/S', 'PKT/S', 'UNANSWERED/S', 'DROPS/S'];
    const rows = lines.map((line) => [
      line.name,
      ...(hasNodes ? [line.node ?? ''] : []),
      ...[line.connections, line.bytesIn, line.bytesOut, line.packetsIn + line.packetsOut, line.unanswered].map(short),
      [short(line.drops), ...Object.keys(line.dropsByReason)].join(' '),
      ...(hasTrend ? [this.#barsOf(line)] : []),
    ]);
    return table([this.#title, ...(hasNodes ? ['NODE'] : []), ...head, ...(hasTrend ? ['TREND'] : [])], rows);
  }

  #barsOf({ name }: RateLine): string {
    const values = this.#trends.get(name)!;
    const most = Math.max(1, ...values);
    return values.map((value) => TREND.bars[Math.ceil((value / most) * (TREND.bars.length - 1))]).join('');
  }
}
