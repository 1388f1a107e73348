import { namedBy } from '../../../api/kubernetes.ts';
import { addCounts, CLAIM_DROPS, type Count, type TrafficCounts, type TrafficRow } from '../../../api/traffic.ts';
import type { Reading } from '../../../lib/metrics.ts';

/** A pod's series ends when it has had no new connection for this long. */
const POD_SERIES_MS = 600_000;

/** All that has been counted for one port of a claim or a set. */
interface Total {
  labels: Reading[0];
  counts: TrafficCounts;
  pods: Record<string, { unanswered: number; usedAt: number }>;
  changedAt: number;
}

export type SavedTotals = [key: string, Total][];
type Series = Pick<TrafficRow, 'claim' | 'set' | 'port' | 'protocol'>;

const keyOf = ({ claim, set = claim, port, protocol }: Series): string => `${set} ${port} ${protocol}`;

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
    // The prefix keeps a pod's name apart from those that every object has.
    const podKey = `:${set ? '' : (pod ?? '')}`;
    total.pods[podKey] = { unanswered: (total.pods[podKey]?.unanswered ?? 0) + (counts.unanswered ?? 0), usedAt: now };
  }

  /** Ends the series of pods that are not in use, and those that are not `inForce` and have not changed since then. */
  prune(inForce: () => Series[], since: number): void {
    if (this.#totals.size === 0) return;
    const [live, podsSince] = [new Set(inForce().map(keyOf)), Date.now() - POD_SERIES_MS];
    for (const [key, { pods, changedAt }] of this.#totals) {
      if (!live.has(key) && changedAt < since) this.#totals.delete(key);
      for (const pod in pods) if (pods[pod]!.usedAt < podsSince) delete pods[pod];
    }
  }

  connections(): Reading[] {
    return [...this.#totals.values()].map(({ labels, counts }) => [{}, counts.connections ?? 0, labels]);
  }

  byDirection(names: Record<'in' | 'out', Count>): Reading[] {
    return [...this.#totals.values()].flatMap(({ labels, counts }): Reading[] => [
      [{ direction: 'in' }, counts[names.in] ?? 0, labels],
      [{ direction: 'out' }, counts[names.out] ?? 0, labels],
    ]);
  }

  drops(): Reading[] {
    return [...this.#totals.values()].flatMap(({ labels, counts }) =>
      CLAIM_DROPS.flatMap((reason): Reading[] => (counts[reason] ? [[{ reason }, counts[reason], labels]] : [])),
    );
  }

  unanswered(): Reading[] {
    return [...this.#totals.values()].flatMap(({ labels, pods }) =>
      Object.entries(pods).map(([pod, { unanswered }]): Reading => [{ pod: pod.slice(1) }, unanswered, labels]),
    );
  }
}
