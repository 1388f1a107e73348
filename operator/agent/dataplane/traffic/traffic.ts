import pLimit from 'p-limit';
import { namedBy } from '../../../api/kubernetes.ts';
import { type DroppedClient, mergeRow, setKeyOf, type TrafficRow } from '../../../api/traffic.ts';
import { messageOf } from '../../../lib/log.ts';
import { Queue } from '../../../lib/queue.ts';
import { same } from '../../../lib/same.ts';
import type { NodeOptions } from '../../local-node.ts';
import { reportTraffic } from '../../metrics.ts';
import type { Firewall } from '../firewall/firewall.ts';
import { type ListenerRules, nameOfPort } from '../firewall/listener-rules.ts';
import type { NodeListener } from '../listeners.ts';
import { type Increase, type SavedReadings, Tallies } from './tallies.ts';
import { type SavedTotals, Totals } from './totals.ts';

/** The last minute consists of `count` full periods, plus the current one. */
const PERIOD = { ms: 15_000, count: 4 };
/** A series outlasts its listener by this long, so that its last counts are scraped. */
const LINGER_MS = 120_000;

interface Saved {
  readings: SavedReadings;
  totals: SavedTotals;
}

type CountedListeners = Pick<ListenerRules, 'inForce' | 'inForceAt'>;

const seriesOf = ({ claim, set, port, protocol }: NodeListener): Omit<TrafficRow, 'counts'> => ({
  claim,
  set: set && setKeyOf(namedBy(claim).namespace, set.name),
  port: set?.port ?? port,
  protocol,
});

const portKeyOf = ({ claim, port, protocol }: Omit<TrafficRow, 'counts'>): string => `${claim} ${port}/${protocol}`;

/** Attributes the kernel's counts to claims. The totals outlast the agent. */
export class Traffic {
  /** Callbacks that receive every increase. */
  readonly subscribers = new Set<(row: TrafficRow) => void>();
  readonly #options: NodeOptions;
  readonly #rules: CountedListeners;
  readonly #tallies: Tallies;
  readonly #totals: Totals;
  readonly #queue: Queue;
  readonly #serial = pLimit(1);
  /** By port, the listeners that are no longer in force, and whose counts are still in the kernel. */
  #departed = new Map<string, NodeListener>();
  /** The rows of each period, with the newest period last. */
  #periods = [new Map<string, TrafficRow>()];
  /** The Services whose target ports have changed since the last read. */
  readonly #retargeted = new Set<string>();
  #nextRead?: Promise<void>;
  #hasRules = false;
  #isSaved = true;
  #isPortReused = false;
  #prunedAt = Date.now();

  constructor(options: NodeOptions, firewall: Firewall, rules: CountedListeners) {
    const saved = options.saved.load<Saved>('traffic');
    [this.#options, this.#rules] = [options, rules];
    this.#tallies = new Tallies(firewall, saved?.readings);
    this.#totals = new Totals(saved?.totals);
    this.#queue = new Queue('traffic', 1, options.log);
  }

  start(signal: AbortSignal): void {
    this.#queue.start((job) => (job === 'period' ? this.#endPeriod() : this.read()), signal);
    this.#queue.addEvery('period', PERIOD.ms, signal);
    this.#options.endpoints?.onNewPorts((service) => this.#noteNewPorts(service));
    // The totals are saved before a scraper sees them, so that the next agent never reports less.
    reportTraffic(
      () => Promise.all([this.read(), this.#serial(() => this.#save())]).then(() => this.#totals.samples()),
      signal,
    );
  }

  noteListener(now: NodeListener | undefined, before: NodeListener | undefined): void {
    if (now && before && now.claim === before.claim && same(now.set, before.set)) return;
    const name = nameOfPort((now ?? before)!);
    if (before && !this.#departed.has(name)) this.#departed.set(name, before);
    this.#isPortReused ||= !!now && this.#departed.has(name);
  }

  /** Queues a read if a port has passed to another claim. Call it once the noted changes are committed. */
  follow(): void {
    if (this.#isPortReused) this.#queue.add('read');
    [this.#hasRules, this.#isPortReused] = [true, false];
  }

  /** Brings all figures up to date. Calls that wait share one read. */
  read(): Promise<void> {
    return (this.#nextRead ??= this.#serial(async () => {
      // Yield once, so that all metrics of one scrape, which ask one after another, share this read.
      await Promise.resolve();
      this.#nextRead = undefined;
      if (this.#hasRules) await this.#read();
    }));
  }

  /** Like `read`, but logs a failure instead of throwing. */
  tryToRead(): Promise<void> {
    return this.read().catch(
      (error: unknown) => void this.#options.log.warn('could not read the counters', { error: messageOf(error) }),
    );
  }

  async lastMinute(claim: string): Promise<{ rows: TrafficRow[]; droppedClients: DroppedClient[] }> {
    await this.read();
    const rows = new Map<string, TrafficRow>();
    for (const period of this.#periods) for (const row of period.values()) if (row.claim === claim) mergeRow(rows, row);
    return { rows: [...rows.values()], droppedClients: await this.droppedClients(claim) };
  }

  /** The clients that a claim's ports have dropped in the last minute. */
  async droppedClients(claim: string): Promise<DroppedClient[]> {
    const own = (await this.#tallies.droppedClients()).filter(
      ({ port }) => this.#rules.inForceAt(port)?.claim === claim,
    );
    return [
      ...new Map(own.map(({ address, by }) => [`${address!.text} ${by}`, { client: address!.text, by }])).values(),
    ];
  }

  async #read(): Promise<void> {
    const increases = await this.#tallies.read();
    const departed = this.#departed;
    this.#departed = new Map();
    // A later claim may have the same name and port, and must not be blamed for this one's failures.
    const closed = new Set([...departed.values()].map((listener) => portKeyOf(seriesOf(listener))));
    if (closed.size > 0) this.#forgetLastMinute((row) => closed.has(portKeyOf(row)));
    for (const increase of increases) {
      const former = departed.size > 0 ? departed.get(nameOfPort(increase.port)) : undefined;
      const listener = former ?? this.#rules.inForceAt(increase.port);
      this.#isSaved = false;
      if (!listener) continue;
      const row = this.#rowOf(listener, increase);
      this.#totals.add(row);
      if (!former) mergeRow(this.#periods.at(-1)!, row);
      for (const subscriber of this.subscribers) subscriber(row);
    }
    // A retargeted Service's failures would be blamed on its new port.
    if (this.#retargeted.size > 0) this.#forgetLastMinute(({ claim }) => this.#retargeted.has(claim));
    this.#retargeted.clear();
    // A connection may stay open while its listener is replaced, so only a port with no listener loses its elements.
    const hasLeft = (port: Increase['port']): boolean => departed.has(nameOfPort(port)) && !this.#rules.inForceAt(port);
    if (!(await this.#tallies.sweep(departed.size > 0 ? hasLeft : undefined))) return;
    this.#isSaved = false;
    await this.#save();
  }

  #rowOf(listener: NodeListener, { address, counts }: Increase): TrafficRow {
    const { endpoints } = this.#options;
    const backend = address?.text === listener.vip.text ? undefined : address?.text;
    const pod = backend && (endpoints?.podAt(listener, backend) ?? backend);
    // kube-proxy leaves a packet untranslated when it has no pod for it, and refuses it later.
    const { not_forwarded: untranslated, ...rest } = counts;
    const lacksPods = untranslated && endpoints?.lacksPods(listener);
    return {
      ...seriesOf(listener),
      pod,
      counts: lacksPods ? { ...rest, no_backend: untranslated + (rest.no_backend ?? 0) } : counts,
    };
  }

  /** A read is costly, so a Service that has had no traffic here causes none, however often it changes. */
  #noteNewPorts(service: string): void {
    if (!this.#periods.some((period) => [...period.values()].some(({ claim }) => claim === service))) return;
    this.#retargeted.add(service);
    this.#queue.add('read');
  }

  #forgetLastMinute(isStale: (row: TrafficRow) => boolean): void {
    for (const period of this.#periods) for (const [key, row] of period) if (isStale(row)) period.delete(key);
  }

  async #endPeriod(): Promise<void> {
    await this.read();
    this.#periods = [...this.#periods.slice(-PERIOD.count), new Map<string, TrafficRow>()];
    if (!this.#hasRules || Date.now() - this.#prunedAt < LINGER_MS) return;
    this.#totals.prune(() => this.#rules.inForce.map(seriesOf), this.#prunedAt);
    this.#prunedAt = Date.now();
  }

  async #save(): Promise<void> {
    if (this.#isSaved) return;
    this.#isSaved = true;
    const saved: Saved = { readings: this.#tallies.saved, totals: this.#totals.saved };
    await this.#options.saved
      .save('traffic', saved)
      .catch((error: unknown) => this.#options.log.warn('could not save the counters', { error: messageOf(error) }));
  }
}
