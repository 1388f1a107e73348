import { connect } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import type { SilentPod } from '../../api/agent-report.ts';
import { FAMILIES, type Family } from '../../api/values/address.ts';
import { ascending } from '../../lib/ascending.ts';
import { Counts } from '../../lib/counts.ts';
import { messageOf } from '../../lib/log.ts';
import { orAbsent } from '../../lib/or-absent.ts';
import { SetMap } from '../../lib/set-map.ts';
import { sleep } from '../../lib/waiting.ts';
import { addressFrom } from '../linux/addresses.ts';
import { NETLINK_NETFILTER } from '../linux/netlink.ts';
import { NetlinkSocket } from '../linux/netlink-socket.ts';
import { readDynamic } from '../linux/nftables/dynamic-sets.ts';
import { Type } from '../linux/nftables/sets.ts';
import type { NodeOptions } from '../local-node.ts';
import type { Firewall } from './firewall/firewall.ts';
import { SUSPECTS } from './firewall/suspect-rules.ts';
import type { NodeListener } from './listeners.ts';

/** How often the set `suspects` is read, and how long a SYN must have gone unanswered before its pod is probed. */
const SUSPICION_MS = { every: 500, least: 50 };
/** A probe opens up to three connections, as the kernel would retransmit a lost SYN only after a second. */
const PROBE_MS = { starts: [0, 200, 400], deadline: 600, pause: 1000 };
/**
 * Each time a pod falls silent again within `memory`, the pause before its next probe doubles. This damps flapping, as
 * each change reaches every node.
 */
const RELAPSE_MS = { memory: 300_000, longest: 30_000 };
/** A pod with hundreds of closed ports must not use up the probes and the report of the whole node. */
const MOST = { portsOfPod: 16, reported: 1024 };

type PodPort = Pick<SilentPod, 'address' | 'port'>;
type SilenceFinding = SilentPod['state'] | 'Answering';

const keyOf = ({ address, port }: PodPort): string => `${address} ${port}`;

/** Tries a TCP connection to the pod. Returns undefined if the fault is the node's own, such as a lack of ports. */
async function probe({ address: host, port }: PodPort): Promise<SilenceFinding | undefined> {
  const ending = new AbortController();
  const attempt = async (afterMs: number): Promise<SilenceFinding | undefined> => {
    await sleep(afterMs, ending.signal);
    if (ending.signal.aborted) return undefined;
    return new Promise((resolve) =>
      connect({ host, port, signal: ending.signal }, () => resolve('Answering')).on('error', (error) => {
        const { code } = error as NodeJS.ErrnoException;
        if (code === 'ECONNREFUSED') resolve('Refusing');
        else resolve(code === 'EHOSTUNREACH' || code === 'ENETUNREACH' ? 'Silent' : undefined);
      }),
    );
  };
  // After a stall of this thread, all due timers fire before any socket event is read. Waiting in three steps lets a
  // completed connection be seen first.
  const deadline = async (): Promise<SilenceFinding> => {
    for (const ms of [PROBE_MS.starts[1]!, PROBE_MS.deadline - PROBE_MS.starts[1]!]) await sleep(ms, ending.signal);
    return setImmediate('Silent');
  };
  return Promise.race([...PROBE_MS.starts.map(attempt), deadline()]).finally(() => ending.abort());
}

/**
 * Finds this node's pods that accept no TCP connection. An unanswered SYN makes a pod a suspect, and a probe from the
 * node decides. NetworkPolicies do not apply to the probe, so a client that a policy drops cannot get a pod excluded.
 */
export class SilentPods {
  reported?: SilentPod[];
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #options: NodeOptions;
  readonly #firewall: Pick<Firewall, 'tableOf'>;
  readonly #onChange: () => void;
  readonly #watched = { IPv4: new Counts<string>(), IPv6: new Counts<string>() };
  readonly #silent = new Map<string, SilentPod>();
  /** By address, the ports that are being probed, or pause after a probe. */
  readonly #examined = new SetMap<string, number>();
  readonly #relapses = new Map<string, { count: number; timer: NodeJS.Timeout }>();
  #signal?: AbortSignal;
  #timer?: NodeJS.Timeout;
  #isLooking = false;

  constructor(options: NodeOptions, firewall: Pick<Firewall, 'tableOf'>, onChange: () => void) {
    [this.#options, this.#firewall, this.#onChange] = [options, firewall, onChange];
    this.reported = orAbsent(options.saved.load<SilentPod[]>('silent') ?? []);
    for (const pod of this.reported ?? []) this.#silent.set(keyOf(pod), pod);
  }

  start(signal: AbortSignal): void {
    this.#signal = signal;
    signal.addEventListener('abort', () => clearInterval(this.#timer));
  }

  noteListener(now: NodeListener | undefined, before: NodeListener | undefined): void {
    const note = (listener: NodeListener | undefined, change: 1 | -1): void => {
      for (const { address, port } of listener?.watched ?? [])
        this.#watched[address.family].add(keyOf({ address: address.text, port }), change);
    };
    note(now, 1);
    note(before, -1);
  }

  /** Starts or stops watching pods. Call it once the noted changes are committed. */
  follow(): void {
    for (const [key, pod] of this.#silent) {
      if (this.#isWatched(key)) void this.#examine(pod);
      else this.#record(pod, 'Answering');
    }
    if (this.#families.length > 0 && !this.#signal?.aborted) {
      this.#timer ??= setInterval(() => void this.#lookForSuspects(), SUSPICION_MS.every).unref();
      return;
    }
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  get #families(): Family[] {
    return FAMILIES.filter((family) => this.#watched[family].size > 0);
  }

  #isWatched(key: string): boolean {
    return FAMILIES.some((family) => this.#watched[family].has(key));
  }

  async #lookForSuspects(): Promise<void> {
    if (this.#isLooking) return;
    this.#isLooking = true;
    try {
      for (const family of this.#families) for (const pod of await this.#suspects(family)) void this.#examine(pod);
    } catch (error) {
      this.#options.log.warn('could not read the suspected pods', { error: messageOf(error) });
    }
    this.#isLooking = false;
  }

  async #suspects(family: Family): Promise<PodPort[]> {
    const [table, length] = [this.#firewall.tableOf(family), Type[family].bytes];
    const mostLeft = SUSPECTS.seconds * 1000 - SUSPICION_MS.least;
    const isOverdue = ([, , left = 0]: [string, string, number?]): boolean => left <= mostLeft;
    const elements = table ? await readDynamic(this.#socket, table.schema, SUSPECTS.set, isOverdue, 'peek') : [];
    return elements
      .map(([key]) => Buffer.from(key, 'latin1'))
      .map((key) => ({ address: addressFrom(key.subarray(0, length)).text, port: key.readUInt16BE(length) }));
  }

  /** Probes a port until it answers. */
  async #examine(pod: PodPort): Promise<void> {
    const key = keyOf(pod);
    const examined = this.#examined.get(pod.address);
    if (examined.includes(pod.port) || examined.length >= MOST.portsOfPod) return;
    this.#examined.add(pod.address, pod.port);
    do {
      if (this.#signal?.aborted || !this.#isWatched(key)) break;
      const [wasSilent, finding] = [this.#silent.has(key), await probe(pod)];
      if (finding && this.#isWatched(key)) this.#record(pod, finding);
      await sleep(!wasSilent && this.#silent.has(key) ? this.#firstPauseMs(key) : PROBE_MS.pause, this.#signal);
    } while (this.#silent.has(key));
    this.#examined.delete(pod.address, pod.port);
  }

  #firstPauseMs(key: string): number {
    const { count = 0, timer } = this.#relapses.get(key) ?? {};
    clearTimeout(timer);
    const forgetting = setTimeout(() => this.#relapses.delete(key), RELAPSE_MS.memory).unref();
    this.#relapses.set(key, { count: count + 1, timer: forgetting });
    return Math.min(RELAPSE_MS.longest, PROBE_MS.pause * 2 ** count);
  }

  #record({ address, port }: PodPort, finding: SilenceFinding): void {
    const [key, { saved, log, hooks }] = [keyOf({ address, port }), this.#options];
    if (finding === (this.#silent.get(key)?.state ?? 'Answering')) return;
    if (finding === 'Answering') this.#silent.delete(key);
    else this.#silent.set(key, { address, port, state: finding });
    const message = finding === 'Answering' ? 'a pod is no longer silent' : 'a ready pod takes no connection';
    log.info(message, { address, port, finding });
    const all = [...this.#silent].sort(([a], [b]) => ascending(a, b)).map(([, pod]) => pod);
    this.reported = orAbsent(all.slice(0, MOST.reported));
    saved
      .save('silent', this.reported ?? [])
      .catch((error: unknown) => log.warn('could not save the silent pods', { error: messageOf(error) }));
    hooks.onProgress();
    this.#onChange();
  }
}
