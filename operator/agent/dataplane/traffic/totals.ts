import { namedBy } from '../../../api/kubernetes.ts';
import { addCounts, CLAIM_DROPS, type TrafficCounts, type TrafficRow } from '../../../api/traffic.ts';
import { printable } from '../../../api/values/text.ts';

/** A pod's series ends when it has had no new connection for this long. */
const POD_SERIES_MS = 600_000;

/** All that has been counted for one port of a claim or a set. */
interface Total {
  labels: Record<'namespace' | 'claim' | 'port' | 'protocol', string>;
  counts: TrafficCounts;
  pods: Record<string, { unanswered: number; usedAt: number }>;
  changedAt: number;
}

export type SavedTotals = [key: string, Total][];
type TrafficSeries = Pick<TrafficRow, 'claim' | 'set' | 'port' | 'protocol'>;

/** By metric, its lines in Prometheus's text format. */
export type ClaimSamples = Record<
  `berth_claim_${'connections' | 'packets' | 'bytes' | 'drops' | 'unanswered'}_total`,
  string
>;

const quoted = (value: string): string => JSON.stringify(printable(value));

const keyOf = ({ claim, set = claim, port, protocol }: TrafficSeries): string => `${set} ${port} ${protocol}`;

/** The values of the counters `berth_claim_*`. They never fall, whatever happens to the kernel's elements. */
export class Totals {
  readonly #totals: Map<string, Total>;

  constructor(saved: SavedTotals = []) {
    this.#totals = new Map(saved);
  }

  get saved(): SavedTotals {
    return [...this.#totals];
  }

  add(row: TrafficRow): void {
    const { claim, set, port, protocol, pod, counts } = row;
    const [key, { namespace = '', name }, now] = [keyOf(row), namedBy(set ?? claim), Date.now()];
    const labels = { namespace, claim: name, port: port ? `${port}` : '', protocol };
    const total: Total = this.#totals.get(key) ?? { labels, counts: {}, pods: {}, changedAt: now };
    this.#totals.set(key, total);
    addCounts(total.counts, counts);
    total.changedAt = now;
    if (!counts.connections && !counts.unanswered) return;
    // The prefix keeps a pod's name from clashing with built-in properties such as `constructor`.
    const podKey = `:${set ? '' : (pod ?? '')}`;
    total.pods[podKey] = { unanswered: (total.pods[podKey]?.unanswered ?? 0) + (counts.unanswered ?? 0), usedAt: now };
  }

  /** Deletes the series of idle pods, and the totals that are not `inForce` and have not changed after `since`. */
  prune(inForce: () => TrafficSeries[], since: number): void {
    if (this.#totals.size === 0) return;
    const [live, podsSince] = [new Set(inForce().map(keyOf)), Date.now() - POD_SERIES_MS];
    for (const [key, { pods, changedAt }] of this.#totals) {
      if (!live.has(key) && changedAt < since) this.#totals.delete(key);
      for (const pod in pods) if (pods[pod]!.usedAt < podsSince) delete pods[pod];
    }
  }

  samples(): ClaimSamples {
    let [connections, packets, bytes, drops, unanswered] = ['', '', '', '', ''];
    for (const { labels, counts, pods } of this.#totals.values()) {
      const { namespace, claim, port, protocol } = labels;
      const own = `namespace=${quoted(namespace)},claim=${quoted(claim)},port="${port}",protocol="${protocol}"`;
      const both = (name: string, received = 0, sent = 0): string =>
        `${name}{${own},direction="in"} ${received}\n${name}{${own},direction="out"} ${sent}\n`;
      connections += `berth_claim_connections_total{${own}} ${counts.connections ?? 0}\n`;
      packets += both('berth_claim_packets_total', counts.packetsIn, counts.packetsOut);
      bytes += both('berth_claim_bytes_total', counts.bytesIn, counts.bytesOut);
      for (const reason of CLAIM_DROPS)
        if (counts[reason]) drops += `berth_claim_drops_total{${own},reason="${reason}"} ${counts[reason]}\n`;
      for (const pod in pods)
        unanswered += `berth_claim_unanswered_total{${own},pod=${quoted(pod.slice(1))}} ${pods[pod]!.unanswered}\n`;
    }
    return {
      berth_claim_connections_total: connections,
      berth_claim_packets_total: packets,
      berth_claim_bytes_total: bytes,
      berth_claim_drops_total: drops,
      berth_claim_unanswered_total: unanswered,
    };
  }
}
