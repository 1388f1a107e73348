import { FAMILIES, type Family } from '../../../api/values/address.ts';
import { Counts } from '../../../lib/counts.ts';
import { same } from '../../../lib/same.ts';
import type { HostFacts } from '../dataplane.ts';
import type { NodeListener, ListenerPort } from '../listeners.ts';
import type { Redirect } from '../proxy/private-ports.ts';
import { linkParts, listenerParts, redirectParts, resetParts } from './elements.ts';
import { Handover } from './handover/handover.ts';
import { handoverParts } from './handover/listener-parts.ts';
import { KeyedParts } from './keyed-parts.ts';
import { limitParts } from './limit-rules.ts';
import { mtuErrorParts } from './mtu-error-rules.ts';
import { TableParts, type Tables } from './table-parts.ts';

/** One port and protocol on one address. */
interface PortRules {
  /** The listeners that claim the port. There are several only if a deposed leader has allocated it twice. */
  listeners: NodeListener[];
  inForce?: NodeListener;
}

/** A port's key, which also appears in reports. */
export const nameOfPort = ({ vip, protocol, port }: ListenerPort): string =>
  `${vip.text} . ${protocol.toLowerCase()} . ${port}`;

/** Keeps the rules of every listener, as any node may have to forward it. Only the changed listeners are rewritten. */
export class ListenerRules {
  /** The listeners that stay closed as the kernel refuses some part of them, each with the reason. */
  readonly #closed = new Map<string, string>();
  readonly #refused: Tables['refused'];
  readonly #tables: TableParts;
  readonly #hostParts: KeyedParts;
  /** The connection limits are kept separately, so that listeners stay open on a kernel that refuses those rules. */
  readonly #limits: KeyedParts;
  readonly #handover: Handover;
  readonly #onChange: (now: NodeListener | undefined, before: NodeListener | undefined) => void;
  readonly #byClaim = new Map<string, NodeListener[]>();
  readonly #ports = new Map<string, PortRules>();
  readonly #families = new Counts<Family>();
  #finishedHost?: HostFacts;
  #redirects: Redirect[] = [];
  #host: HostFacts = { addresses: [], links: [], sharedLinks: [], peerMacs: [], resets: false };

  /** `onChange` is called for each listener that comes into force or goes out of it. */
  constructor(tables: Tables, onChange: (now: NodeListener | undefined, before: NodeListener | undefined) => void) {
    this.#refused = tables.refused;
    this.#tables = new TableParts(tables);
    this.#hostParts = new KeyedParts(tables);
    this.#limits = new KeyedParts(tables);
    this.#handover = new Handover(tables);
    this.#onChange = onChange;
  }

  /** The listeners and other parts that are left out because the kernel refuses them, with the reasons. */
  get closed(): [name: string, why: string][] {
    return [...this.#closed, ...this.#hostParts.closed, ...this.#limits.closed, ...this.#handover.parts.closed];
  }

  isInUse(family: Family): boolean {
    return this.#families.has(family) || !!this.#host.tunnelPeers;
  }

  listenersOf(claim: string): NodeListener[] {
    return this.#byClaim.get(claim) ?? [];
  }

  /** The interfaces that clients' packets come in by. */
  get links(): HostFacts['links'] {
    return this.#host.links;
  }

  inForceAt(port: ListenerPort): NodeListener | undefined {
    return this.#ports.get(nameOfPort(port))?.inForce;
  }

  get inForce(): NodeListener[] {
    return [...this.#ports.values()].flatMap(({ inForce }) => inForce ?? []);
  }

  setClaim(claim: string, listeners: NodeListener[] = []): void {
    const before = this.#byClaim.get(claim) ?? [];
    if (listeners.length > 0) this.#byClaim.set(claim, listeners);
    else this.#byClaim.delete(claim);
    const touched = new Set<string>();
    const use = (listener: NodeListener, change: 1 | -1): void => {
      const name = nameOfPort(listener);
      const port = this.#ports.get(name) ?? { listeners: [] };
      port.listeners = change > 0 ? [...port.listeners, listener] : port.listeners.filter((each) => each !== listener);
      this.#ports.set(name, port);
      this.#families.add(listener.vip.family, change);
      touched.add(name);
    };
    for (const listener of before) use(listener, -1);
    for (const listener of listeners) use(listener, 1);
    for (const name of touched) this.#choose(name);
  }

  setRedirects(redirects: Redirect[]): void {
    if (same(redirects, this.#redirects)) return;
    for (const each of this.#redirects) this.#tables.replace(redirectParts(each), undefined);
    for (const each of redirects) this.#tables.replace(undefined, redirectParts(each));
    this.#redirects = redirects;
  }

  setHost(host: HostFacts): void {
    const own = this.#host.addresses;
    this.#host = same(host.addresses, own) ? { ...host, addresses: own } : host;
    if (this.#host.addresses === own) return;
    // Whether source ranges admit the node itself depends on its addresses.
    for (const { inForce } of this.#ports.values()) {
      if (inForce?.admits) this.#tables.replace(listenerParts(inForce, own), listenerParts(inForce, host.addresses));
    }
  }

  /** Call it when the kernel's refusals have changed. It goes through every listener. */
  reconsider(): void {
    for (const name of this.#ports.keys()) this.#choose(name);
    for (const parts of [this.#hostParts, this.#limits, this.#handover.parts]) parts.reconsider();
  }

  /** Updates the rules for the node's links and for handing over. Call it last before each commit. */
  finish(hasDup: boolean): void {
    const host = this.#host;
    this.#handover.finish(host, hasDup);
    if (host === this.#finishedHost) return;
    this.#finishedHost = host;
    for (const family of FAMILIES) {
      this.#hostParts.set(`the ${family} links`, linkParts(family, host));
      this.#hostParts.set(`the ${family} errors`, mtuErrorParts(family, (hasDup && host.entryPeers) || []));
      this.#hostParts.set(`the ${family} resets`, host.resets ? resetParts(family) : undefined);
    }
  }

  #refusalOf(listener: NodeListener): string | undefined {
    if (this.#refused[listener.vip.family].size + this.#refused.inet.size === 0) return undefined;
    const all = [listenerParts(listener, this.#host.addresses), handoverParts(listener)];
    return all.map((parts) => parts && this.#tables.refusalOf(parts)).find(Boolean);
  }

  #choose(name: string): void {
    const port = this.#ports.get(name)!;
    const refusals = port.listeners.map((listener) => this.#refusalOf(listener));
    const accepted = port.listeners.filter((_, index) => !refusals[index]);
    const [before, now] = [port.inForce, accepted.find(({ unconfirmed }) => !unconfirmed) ?? accepted[0]];
    const refusal = refusals.find(Boolean);
    if (refusal) this.#closed.set(name, refusal);
    else this.#closed.delete(name);
    if (port.listeners.length === 0) this.#ports.delete(name);
    if (now === before) return;
    port.inForce = now;
    const [old, fresh] = [before, now].map((each) => each && listenerParts(each, this.#host.addresses));
    this.#tables.replace(old, fresh);
    this.#tables.replace(before && handoverParts(before), now && handoverParts(now));
    if (now?.limits ?? before?.limits) this.#limits.set(`the limits of ${name}`, now && limitParts(now));
    this.#onChange(now, before);
  }
}
