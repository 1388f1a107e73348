import type { Exhaustion } from '../../../api/agent-report.ts';
import { FAMILIES, type Family, type Range } from '../../../api/values/address.ts';
import { same } from '../../../lib/same.ts';
import { hasIpv6 } from '../../linux/inventory.ts';
import { Sandboxes } from '../../linux/sandboxes.ts';
import type { NodeOptions } from '../../local-node.ts';
import type { NodeEgress } from '../../state/desired-state.ts';
import type { HostFacts, ServedVip } from '../dataplane.ts';
import { egressReplyParts } from '../firewall/egress-reply-rules.ts';
import { departureParts, endedParts, holdParts } from '../firewall/egress-rules.ts';
import type { Firewall } from '../firewall/firewall.ts';
import type { KeyedParts } from '../firewall/keyed-parts.ts';
import type { Parts } from '../firewall/parts.ts';
import { EgressFlows } from './flows.ts';
import { type PodEgress, departureOf, insideIn, type Way } from './plan.ts';
import { PortWatch } from './port-watch.ts';
import { type Roll, Roster } from './roster.ts';

const NO_PODS: NodeEgress = { selected: [], others: [] };

/** After a large change, how long the agent gets to read the pods' events that it has missed. */
const CATCH_UP_MS = 1000;

/** Keeps the egress rules, by joining the selected pods with their interfaces and their VIPs' source ports. */
export class Egress {
  readonly #firewall: Pick<Firewall, 'allowEgress'>;
  readonly #parts: KeyedParts;
  readonly #flows: EgressFlows;
  readonly #ports: PortWatch;
  readonly #sandboxes: Sandboxes;
  readonly #review: () => void;
  readonly #roster = new Roster();
  readonly #vips = new Map<string, ServedVip>();
  #pods = NO_PODS;
  #host?: HostFacts;
  #departures: PodEgress[] = [];
  /** The departures that have ended, and whose conntrack entries are still to be deleted. */
  #ended: PodEgress[] = [];
  /** The parts that are written for pods, by each part's name. */
  #written = new Map<string, Parts>();
  #families: Family[] = [];
  #isDue = false;
  #isBehind = false;
  #catchingUp?: NodeJS.Timeout;

  /** `onChange` is called when `finish` must run. */
  constructor(
    { settings, hooks, log }: NodeOptions,
    firewall: Pick<Firewall, 'allowEgress'>,
    parts: KeyedParts,
    onChange: () => void,
  ) {
    this.#firewall = firewall;
    this.#parts = parts;
    this.#review = (): void => {
      this.#isDue = true;
      onChange();
    };
    this.#flows = new EgressFlows(() => this.#ended.length > 0 && this.#review(), log);
    this.#ports = new PortWatch(() => this.#departures.flatMap(({ vip }) => vip ?? []), hooks.onProgress, log);
    this.#sandboxes = new Sandboxes(settings.cniResults, this.#review, log);
  }

  get exhausted(): Exhaustion[] | undefined {
    return this.#ports.exhausted;
  }

  start(signal: AbortSignal): void {
    this.#flows.start(signal);
    this.#ports.start(signal);
    signal.addEventListener('abort', () => this.#sandboxes.close());
  }

  isInUse(family: Family): boolean {
    return this.#families.includes(family);
  }

  /** Queues the deletion of stale flows. Call it once the rules are committed. */
  follow(): void {
    this.#flows.follow(this.#departures);
  }

  setHost(host: HostFacts): void {
    [this.#host, this.#isDue] = [host, true];
  }

  setPods(pods = NO_PODS): void {
    [this.#pods, this.#isDue] = [pods, true];
  }

  /**
   * A selected pod could start while the agent writes a large change, so new pods' outbound traffic is held back
   * until the agent has caught up. Returns whether it is. If so, the caller must commit before that change, and run
   * another pass after it.
   */
  setBusy(isBusy: boolean): boolean {
    if (isBusy && this.#vips.size > 0) {
      clearTimeout(this.#catchingUp);
      [this.#isBehind, this.#isDue, this.#catchingUp] = [true, true, undefined];
      return true;
    }
    if (this.#isBehind)
      this.#catchingUp ??= setTimeout(() => {
        this.#isBehind = false;
        this.#review();
      }, CATCH_UP_MS).unref();
    return false;
  }

  setVip(key: string, vip: ServedVip | undefined): void {
    const [before, now] = [this.#vips.get(key), vip?.slices && vip];
    if (same(now, before)) return;
    if (now) this.#vips.set(key, now);
    else this.#vips.delete(key);
    this.#isDue = true;
    const others = (now?.isGuarded && now.slices?.others) || [];
    this.#parts.set(`the replies to ${key}`, now && others[0] && egressReplyParts(now.address, others));
    if (now?.slices?.own && !before) this.#flows.noteVip(now.address);
  }

  /** Updates the rules before each commit. The cost grows with the node's own pods. */
  finish(): void {
    if (!this.#isDue) return;
    this.#isDue = false;
    const { selected, deleted } = this.#pods;
    const isIdle = (): boolean => selected.length === 0 && !deleted && !this.#roster.hasDeparted && !this.#isBehind;
    const roll = this.#roster.call(this.#pods, isIdle() ? [] : this.#sandboxes.read(), this.#isBehind);
    if (isIdle()) this.#sandboxes.close();
    const before = [...this.#ended, ...this.#departures];
    const current = this.#partsFor(roll);
    const inUse = new Set(this.#departures.map(({ pod }) => pod.address.text));
    this.#ended = before.filter(
      ({ pod: { address }, vip }) => vip && !inUse.has(address.text) && this.#flows.mayRemain(address),
    );
    // The ended parts come first, as an address has only one element in `egress_gates`, and the first one wins.
    const ended = this.#ended.map(
      ({ pod, vip }) => [`the last flows of ${pod.address.text}`, endedParts(pod.address, vip!)] as const,
    );
    const wanted = new Map([...ended, ...current]);
    for (const name of this.#written.keys()) if (!wanted.has(name)) this.#parts.set(name, undefined);
    for (const [name, parts] of wanted) this.#parts.set(name, parts);
    this.#written = wanted;

    for (const family of this.#families) this.#firewall.allowEgress(family, -1);
    this.#families = FAMILIES.filter((family) => [...wanted.values()].some(({ table }) => table === family));
    for (const family of this.#families) this.#firewall.allowEgress(family, 1);
    if (this.#departures.length > 0) this.#ports.wake();
  }

  #partsFor({ selected, others, isAwaiting }: Roll): Map<string, Parts> {
    const parts = new Map<string, Parts>();
    this.#departures = [];
    if (selected.length === 0 && !isAwaiting) return parts;
    for (const family of FAMILIES.filter((each) => each === 'IPv4' || hasIpv6())) {
      const inside = this.#inside(family);
      const unselected = others.filter(({ address }) => address.family === family);
      for (const { pod, from } of selected.filter((each) => each.from.address.family === family)) {
        const departure = departureOf(pod, from, inside, (vip) => this.#wayBy(vip));
        if (!departure) unselected.push(from);
        else {
          this.#departures.push(departure);
          parts.set(`the egress of ${from.address.text}`, departureParts(departure));
        }
      }
      if (isAwaiting) parts.set(`the ${family} hold for new pods`, holdParts(family, inside, unselected));
    }
    return parts;
  }

  /**
   * The ranges inside the cluster. Each VipBinding with egress has the same list. Without one, only the other nodes are
   * known.
   */
  #inside(family: Family): Range[] {
    const listed = [...this.#vips.values()].find(({ slices }) => slices?.inside)?.slices?.inside;
    return insideIn(family, [...(listed ?? []), ...(this.#host?.peerAddresses ?? []).map(({ text }) => text)]);
  }

  #wayBy(key: string): Way | undefined {
    const { address: vip, link, slices, isGuarded } = this.#vips.get(key) ?? {};
    const second = this.#host?.secondLinks?.find(({ index, family }) => index === link && family === vip?.family);
    return isGuarded ? { vip, firstPort: slices?.own, linkNumber: second?.number } : undefined;
  }
}
