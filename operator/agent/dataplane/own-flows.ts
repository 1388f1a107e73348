import { FAMILIES, type Family } from '../../api/values/address.ts';
import type { Logger } from '../../lib/log.ts';
import { type Outcome, Queue } from '../../lib/queue.ts';
import { TokenBucket } from '../../lib/token-bucket.ts';
import { endpointKey, readTranslatedFlows, type TrackedFlow } from '../linux/conntrack.ts';
import { NETLINK_NETFILTER } from '../linux/netlink.ts';
import { NetlinkSocket } from '../linux/netlink-socket.ts';
import { type Bytes, type Element, PROTOCOLS, Type } from '../linux/nftables/sets.ts';
import type { Firewall } from './firewall/firewall.ts';
import { keyOfTracked } from './firewall/handover/flow-keys.ts';
import { FLOW_SECONDS } from './firewall/handover/own-flow-rules.ts';
import type { NodeListener } from './listeners.ts';

/** The rate limit on conntrack dumps, each of which walks the whole table. */
const DUMP_RATE = { everyMs: 1000, atOnce: 4 };

type FlowStore = Pick<Firewall, 'addFlows' | 'forgetFlows' | 'inheritFlows'>;
type KeysByFamily = Record<Family, Set<string>>;

const byFamily = (): KeysByFamily => ({ IPv4: new Set(), IPv6: new Set() });
const keyOf = ({ vip, protocol, port }: NodeListener): string => `${PROTOCOLS[protocol]} ${endpointKey(vip, port)}`;
const listenerOf = ({ destination, protocol, port }: TrackedFlow): string =>
  `${protocol} ${destination.toString('latin1')}${Type.port.encode(port)}`;

/**
 * Copies from conntrack to the ingress's set `flows` the direct flows that the rules have not recorded: those older
 * than the table, and those of a listener that had another forwarding mode. The ingress would otherwise hand their
 * packets to other nodes.
 */
export class OwnFlows {
  readonly #socket = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #dumpBudget = new TokenBucket(DUMP_RATE.everyMs, DUMP_RATE.atOnce);
  readonly #queue: Queue;
  readonly #rules: FlowStore;
  readonly #direct = byFamily();
  /** The listeners that become direct with the next commit. `switching` are those that had another mode before. */
  #pending = { all: byFamily(), switching: byFamily() };
  #due = byFamily();
  /** The flows copied to the ingress. They are checked again, as no rule removes one that closed before the copy. */
  readonly #unconfirmed = new Set<Bytes>();

  constructor(rules: FlowStore, log: Logger) {
    this.#rules = rules;
    this.#queue = new Queue('own-flows', 1, log);
    rules.inheritFlows(() => this.#readForIngress(this.#direct));
  }

  start(signal: AbortSignal): void {
    this.#queue.start(() => this.#copyDue(), signal);
  }

  noteListener(now: NodeListener | undefined, before: NodeListener | undefined): void {
    if (!now?.route === !before?.route) return;
    const [{ family }, key] = [(now ?? before)!.vip, keyOf((now ?? before)!)];
    if (!now?.route) return void this.#direct[family].delete(key);
    for (const listeners of [this.#direct, this.#pending.all]) listeners[family].add(key);
    if (before) this.#pending.switching[family].add(key);
  }

  /** Copies the flows of listeners that turn direct. Call it before each commit. `follow` makes up for a failure. */
  async prepare(): Promise<void> {
    const { switching } = this.#pending;
    this.#pending.switching = byFamily();
    await this.#copy(switching).catch(() => undefined);
  }

  /** Copies the flows that began since the last dump. Call it once the noted changes are committed. */
  follow(): void {
    this.#makeDue(this.#pending.all);
    this.#pending.all = byFamily();
  }

  /** Copies the flows of all direct listeners again. Call it after the table was rewritten. */
  recheck(): void {
    this.#makeDue(this.#direct);
  }

  #makeDue(listeners: KeysByFamily): void {
    for (const family of FAMILIES) for (const key of listeners[family]) this.#due[family].add(key);
    if (FAMILIES.some((family) => listeners[family].size > 0)) this.#queue.add('all');
  }

  async #copyDue(): Promise<Outcome> {
    const waitMs = this.#dumpBudget.take(performance.now());
    if (waitMs > 0) return { againInMs: waitMs };
    const due = this.#due;
    this.#due = byFamily();
    await this.#copy(due).catch((error: unknown) => {
      for (const family of FAMILIES) for (const key of due[family]) this.#due[family].add(key);
      throw error;
    });
    const closed = new Set(this.#unconfirmed);
    this.#unconfirmed.clear();
    for (const [key] of closed.size > 0 ? await this.#read(this.#direct) : []) closed.delete(key);
    await this.#rules.forgetFlows(closed);
  }

  async #copy(listeners: KeysByFamily): Promise<void> {
    await this.#rules.addFlows(await this.#readForIngress(listeners));
  }

  async #readForIngress(listeners: KeysByFamily): Promise<Element[]> {
    const flows = await this.#read(listeners);
    for (const [key] of flows) this.#unconfirmed.add(key);
    return flows;
  }

  async #read(listeners: KeysByFamily): Promise<Element[]> {
    const elementOf = (family: Family, flow: TrackedFlow): Element | undefined =>
      listeners[family].has(listenerOf(flow)) && !flow.isClosed
        ? [keyOfTracked(flow), '', (flow.secondsLeft + FLOW_SECONDS.margin) * 1000]
        : undefined;
    const found: Element[][] = [];
    for (const family of FAMILIES.filter((each) => listeners[each].size > 0))
      found.push(await readTranslatedFlows(this.#socket, family, (flow) => elementOf(family, flow)));
    return found.flat();
  }
}
