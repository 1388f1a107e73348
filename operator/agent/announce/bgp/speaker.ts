import { isDeepStrictEqual } from 'node:util';
import { isHealthy, type SessionReport } from '../../../api/bgp.ts';
import { parseAddresses } from '../../../api/values/address.ts';
import type { BgpRoute } from '../../../core/bgp/routes.ts';
import { routerIdOf } from '../../../core/bgp/session.ts';
import { SPEAKER_MS } from '../../../core/bgp/timings.ts';
import { messageOf } from '../../../lib/log.ts';
import type { Reading } from '../../../lib/metrics.ts';
import { type Outcome, Queue } from '../../../lib/queue.ts';
import { same } from '../../../lib/same.ts';
import { sleep } from '../../../lib/waiting.ts';
import type { NodeOptions } from '../../local-node.ts';
import { bgpRoutesSent } from '../../metrics.ts';
import type { LocalNetwork } from '../../derived/network.ts';
import { Bird, type BirdState } from './bird.ts';
import { type BirdConfig, configOf, protocolOf, type Speaking } from './config.ts';
import { SessionReports } from './session-reports.ts';
import { Sessions } from './sessions.ts';

const BIRD_SILENT = "BIRD does not answer; look at the node's berth-bgp pod";

/** Keeps BIRD's configuration up to date and polls its sessions, in a queue of its own. */
export class BgpSpeaker {
  /** The state of each session. Absent until BIRD has first been asked. */
  reports?: SessionReport[];
  /** BIRD's configuration cannot be written, so BIRD may still announce routes that should be withdrawn. */
  isStuck = false;
  readonly #options: NodeOptions;
  readonly #speaking: Pick<Speaking, 'anchor' | 'routes' | 'isStatic'>;
  readonly #bird: Bird;
  readonly #sessions: Sessions;
  readonly #reporter = new SessionReports();
  readonly #queue: Queue;
  #network?: LocalNetwork;
  #resolvedAt = -Infinity;
  /** The rendered configuration. Absent if it has to be rendered again. */
  #config?: BirdConfig;
  /** The version last given to BIRD, and BIRD's error if it refused that version. */
  #loaded?: { version: string; refusal?: string };
  #state?: BirdState;
  #waiting: (() => void)[] = [];

  constructor(options: NodeOptions, anchor: Speaking['anchor'], routes: ReadonlyMap<string, BgpRoute[]>) {
    this.#options = options;
    this.#speaking = { anchor, routes, isStatic: options.settings.isStatic };
    this.#bird = new Bird(options.saved.birdFolder);
    this.#sessions = new Sessions(options.settings.nodeName, options.saved, this.#bird);
    this.#queue = new Queue('bgp', 1, options.log);
  }

  start(signal: AbortSignal): void {
    this.#queue.start(() => this.#sync(), signal);
    bgpRoutesSent.from(() => this.#routesSent(), signal);
  }

  /**
   * Call this when the routes have changed. Nothing is written until the first call with a `network`, by which time all
   * routes must be known.
   */
  refresh(network?: LocalNetwork): void {
    if (network) [this.#network, this.#resolvedAt] = [network, -Infinity];
    this.#config = undefined;
    this.#queue.add('sync');
  }

  /** Resolves once BIRD has the routes of the last `refresh`. It gives up on a BIRD that is slow or does not answer. */
  async settled(): Promise<void> {
    if (this.#state)
      await Promise.race([new Promise<void>((done) => this.#waiting.push(done)), sleep(SPEAKER_MS.answer)]);
  }

  async #sync(): Promise<Outcome> {
    const network = this.#network;
    if (!network) return;
    const waiting = this.#waiting.splice(0);
    const pause = this.reports?.every(isHealthy) ? SPEAKER_MS.resolve : SPEAKER_MS.resolveWhileDown;
    if (performance.now() >= this.#resolvedAt + pause) await this.#resolve(network);
    const isInUse = this.#sessions.running.length > 0 || this.#bird.hasConfig;
    if (isInUse) await this.#configure(network);
    for (const done of waiting) done();
    this.#state = isInUse ? await this.#bird.read() : undefined;
    if (this.#state && this.#sessions.learn(this.#state)) {
      this.#resolvedAt = -Infinity;
      return this.#queue.add('sync');
    }
    const { version, refusal } = this.#loaded ?? {};
    const isBehind = !!this.#state && this.#state.version !== version && !refusal;
    if (isBehind) this.#loaded = undefined;
    this.#report(refusal ? `BIRD refuses its configuration: ${refusal}` : (this.#state ?? BIRD_SILENT));
    return network.routers.size > 0 || isBehind ? { againInMs: SPEAKER_MS.poll } : undefined;
  }

  async #resolve(network: LocalNetwork): Promise<void> {
    const before = this.#sessions.running;
    await this.#sessions.resolve(network).catch((error: unknown) => {
      // Known sessions go on getting their routes. On the first pass none is known, and writing the configuration would
      // end every session that BIRD has.
      if (!this.reports) throw error;
      this.#options.log.warn('could not work out the BGP sessions', { error: messageOf(error) });
    });
    if (!isDeepStrictEqual(this.#sessions.running, before)) this.#config = undefined;
    if (network === this.#network) this.#resolvedAt = performance.now();
  }

  async #configure({ self }: LocalNetwork): Promise<void> {
    const { settings, log } = this.#options;
    const routerId = routerIdOf({ name: settings.nodeName, internal: parseAddresses(self.addresses) });
    const config = (this.#config ??= configOf({ ...this.#speaking, routerId, sessions: this.#sessions.running }));
    if (config.version === this.#loaded?.version && !this.isStuck) return;
    const refusal = await this.#bird.load(config).catch((error: unknown) => {
      this.isStuck = true;
      this.#report(`BIRD's configuration cannot be written: ${messageOf(error)}`);
      throw error;
    });
    this.isStuck = false;
    this.#loaded = { version: config.version, refusal };
    if (refusal) log.error('BIRD refuses its configuration, and keeps the last one', { error: refusal });
  }

  #report(bird: BirdState | string): void {
    const { log, hooks } = this.#options;
    const reports = this.#reporter.on(this.#sessions.plans, bird);
    const news = reports.filter((report) => !this.reports?.some((known) => same(known, report)));
    for (const { peer, state, bfd, cause } of news) log.info('a BGP session has changed', { peer, state, bfd, cause });
    const hasChanged = !same(reports, this.reports);
    this.reports = reports;
    if (hasChanged) hooks.onProgress();
  }

  #routesSent(): Reading[] {
    return this.#sessions.running.flatMap(({ name, nextHops }) => {
      const observed = this.#state?.sessions.get(protocolOf(name));
      const carried = this.reports?.find(({ peer }) => peer === name)?.families;
      return [...nextHops.keys()].map((family): Reading => [
        { peer: name, family },
        (carried?.includes(family) && observed?.sent.get(family)) || 0,
      ]);
    });
  }
}
