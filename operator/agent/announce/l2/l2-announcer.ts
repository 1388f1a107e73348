import { once } from 'node:events';
import { constants, getPriority, setPriority } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { BirpcReturn } from 'birpc';
import { type Address, FAMILIES, type Family, subnetOf } from '../../../api/values/address.ts';
import { HOP_RANGES, TUNNEL } from '../../../core/forwarding/tunnel.ts';
import { Counts } from '../../../lib/counts.ts';
import { messageOf } from '../../../lib/log.ts';
import type { Reading } from '../../../lib/metrics.ts';
import type { Guard, AddressOnLink } from '../../dataplane/guard.ts';
import { heartbeatPortOf } from '../../linux/heartbeat-frames.ts';
import type { HostLink } from '../../linux/inventory.ts';
import type { NodeOptions } from '../../local-node.ts';
import { addressesContested, addressesHeld, conflicts, failovers, repairs } from '../../metrics.ts';
import type { Silence } from '../../derived/evictions.ts';
import type { AddressStatus, Announcement, Announcer, AnnouncerChanges } from '../announcer.ts';
import { findLeftovers, type Leftover } from '../leftovers.ts';
import {
  connect,
  type L2Event,
  type L2Vip,
  type MainCalls,
  type ThreadCalls,
  type ThreadSettings,
} from './messages.ts';
import { neighboursOf } from './neighbours.ts';

/** The layer 2 thread's bundle, which the build puts beside the main bundle. */
const THREAD_FILE = 'l2-thread.cjs';

/** Announces by ARP and neighbour discovery. This is the main thread's end; the protocol runs in the layer 2 thread. */
export class L2Announcer implements Announcer {
  arpOnly: string[] = [];
  readonly #options: NodeOptions;
  readonly #guard: Guard;
  readonly #epochs: Map<string, number>;
  readonly #held = new Counts<Family>();
  /** Maps a held address to the MAC of a machine outside the cluster that also answers for it. */
  readonly #foreignMacs = new Map<string, string>();
  #thread!: BirpcReturn<ThreadCalls, MainCalls>;
  #onSilence!: (silence: Silence) => void;
  #leftovers: Leftover[] = [];
  #links: HostLink[] = [];

  constructor(options: NodeOptions, guard: Guard) {
    this.#options = options;
    this.#guard = guard;
    this.#epochs = options.saved.loadEpochs();
  }

  get hasLeftovers(): boolean {
    return this.#leftovers.length > 0;
  }

  /** When `signal` aborts, the addresses stay on their interfaces for the next agent to adopt. */
  async start(links: HostLink[], onSilence: (silence: Silence) => void, signal: AbortSignal): Promise<void> {
    this.#onSilence = onSilence;
    const { settings } = this.#options;
    const workerData: ThreadSettings = {
      nodeName: settings.nodeName,
      timings: settings.timings,
      heartbeatPort: heartbeatPortOf(settings),
      epochs: this.#epochs,
      answerers: await this.#loadAnswerers(),
      expiry: this.#guard.expiry.memory,
    };
    // The worker has no `error` listener, so a crash of the thread ends the agent, which is then restarted.
    const worker = new Worker(join(__dirname, THREAD_FILE), { workerData });
    signal.addEventListener('abort', () => void worker.terminate());
    this.#thread = connect(worker, this.#calls(), ['adopt', 'standDown', 'standBy']);
    const marked = links.flatMap((link) => (link.index === TUNNEL.index ? [] : link.marked));
    [this.#leftovers] = await Promise.all([findLeftovers(marked, this.#guard), once(worker, 'online')]);
    // On Linux this lowers only the main thread's priority, so the layer 2 thread gets the CPU first.
    setPriority(Math.max(getPriority(), constants.priority.PRIORITY_BELOW_NORMAL));
    addressesHeld.from(() => FAMILIES.map((family): Reading => [{ family }, this.#held.get(family) ?? 0]), signal);
    addressesContested.from(() => [...this.#foreignMacs.values()].map((mac): Reading => [{ mac }, 1]), signal);
  }

  adopt(isKnown: (address: Address) => boolean): void {
    const ours = this.#leftovers.splice(0).filter(({ address, wasGuarded }) => wasGuarded || isKnown(address));
    for (const place of ours) void this.#hold(place, 0);
    void this.#thread.adopt(ours);
  }

  update({ vips, network }: AnnouncerChanges): Promise<void> {
    this.#links = network?.links ?? this.#links;
    return this.#thread.update({
      vips: new Map([...vips].map(([key, each]) => [key, each && this.#toThread(each)])),
      network: network && neighboursOf(network),
    });
  }

  standDown(address: Address, id: string): void {
    void this.#thread.standDown(address, id);
  }

  standBy(address: Address): void {
    void this.#thread.standBy(address);
  }

  renew(): Promise<void> {
    return this.#thread.renew();
  }

  statusOf(address: Address): Promise<AddressStatus> {
    return this.#thread.statusOf(address);
  }

  /**
   * Loads the nodes known to answer heartbeats. The list is dropped if the previous agent answered none: that agent did
   * not keep the file up to date, and the other nodes may run the same release.
   */
  async #loadAnswerers(): Promise<string[]> {
    const keys = this.#options.saved.load<string[]>('answerers') ?? [];
    if (keys.length === 0 || !(await this.#guard.wasEarlierSilent())) return keys;
    this.#calls().saveAnswerers([]);
    return [];
  }

  #toThread({ vip, link, mayServe, isGuarded, vouchesAhead, cannotForward }: Announcement): L2Vip {
    const { address, id, nodes, epoch, reportedEpoch, createdAt, failoverMs, announcementsPerSecond, prefixLength } =
      vip;
    const usable = mayServe && this.#linkAt(link)?.carrier ? link : undefined;
    const terms = { address, id, nodes, epoch, reportedEpoch, createdAt, failoverMs, announcementsPerSecond };
    return { ...terms, link: usable, cannotForward, prefixLength, isPrepared: isGuarded && vouchesAhead };
  }

  #linkAt(link: number | undefined): HostLink | undefined {
    return this.#links.find(({ index }) => index === link);
  }

  #hold(place: AddressOnLink, seconds: number): Promise<void> {
    this.#held.add(place.address.family, 1);
    return this.#guard.hold(place, seconds);
  }

  #calls(): MainCalls {
    const { saved, hooks, log } = this.#options;
    const warn = (message: string, error: string): void => void log.warn(message, { error });
    return {
      hold: (place, seconds) => this.#hold(place, seconds),
      release: (place) => {
        this.#held.add(place.address.family, -1);
        this.#foreignMacs.delete(place.address.text);
        this.#guard.release(place);
      },
      tell: (place, event) => this.#handleEvent(place, event),
      saveEpochs: (changes) => {
        for (const [id, epoch] of changes) {
          if (epoch) this.#epochs.set(id, epoch);
          else this.#epochs.delete(id);
        }
        saved.saveEpochs(changes, this.#epochs).catch((error) => warn('could not save the epochs', messageOf(error)));
      },
      saveAnswerers: (keys) =>
        void saved
          .save('answerers', keys)
          .catch((error) => warn('could not save who answers heartbeats', messageOf(error))),
      tellArpOnly: (nodes) => {
        if (nodes.length > 0) log.warn('some nodes answer no heartbeat, and are watched by slow ARP', { nodes });
        this.arpOnly = nodes;
        hooks.onProgress();
      },
      warn,
    };
  }

  #handleEvent({ address, link }: AddressOnLink, event: L2Event): void {
    const { log, hooks } = this.#options;
    const details = { address: address.text, link: this.#linkAt(link)?.name };
    switch (event.is) {
      case 'added':
        if (event.failover) failovers.inc();
        return void log.info('took an address', details);
      case 'refused':
        return void log.error('could not add an address', { ...details, error: event.error });
      case 'removed':
        log.info('let go of an address', { ...details, to: event.to });
        return hooks.onAddressChange(address);
      case 'vanished':
        repairs.inc({ what: 'address' });
        return void log.warn('an address has vanished from its interface', details);
      case 'peer': {
        const { node, isSilent } = event;
        const { family } = address;
        const all = link === TUNNEL.index ? HOP_RANGES : (this.#linkAt(link)?.addresses.map(subnetOf) ?? []);
        const subnets = all.filter((subnet) => subnet.family === family);
        return this.#onSilence({ node, link, family, isSilent, subnets });
      }
      case 'conflict':
        return conflicts.inc();
      case 'changed':
        if (event.foreignMac) this.#foreignMacs.set(address.text, event.foreignMac);
        else this.#foreignMacs.delete(address.text);
        return hooks.onAddressChange(address);
    }
  }
}
