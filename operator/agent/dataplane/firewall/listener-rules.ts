import { FAMILIES, type Family } from '../../../api/values/address.ts';
import { Counts } from '../../../lib/counts.ts';
import { same } from '../../../lib/same.ts';
import type { Edits } from '../../linux/nftables/table.ts';
import type { HostFacts } from '../dataplane.ts';
import type { Listener } from '../listeners.ts';
import type { Redirect } from '../proxy/private-ports.ts';
import { type Parts, refusalOf } from './parts.ts';
import { linkParts, listenerParts, redirectParts } from './elements.ts';
import { TableParts } from './table-parts.ts';

export interface Tables {
  editsOf: (family: Family) => Edits;
  /** Why the kernel refuses a chain or an element. */
  refused: Record<Family, ReadonlyMap<string, string>>;
}

/** One port and protocol on one address. */
interface Port {
  /** More than one only where a deposed leader has given the port twice. */
  listeners: Listener[];
  inForce?: Listener;
}

/** For people too. */
const nameOf = ({ vip, protocol, port }: Listener): string => `${vip.text} . ${protocol.toLowerCase()} . ${port}`;

/** Keeps every listener in the tables' edits, as any node may have to forward it. A change costs what it changes. */
export class ListenerRules {
  /** The listeners that stay closed as the kernel refuses some part of them, each with the reason. */
  readonly closed = new Map<string, string>();
  readonly #refused: Tables['refused'];
  readonly #tables: Record<Family, TableParts>;
  readonly #onChange: (now: Listener | undefined, before: Listener | undefined) => void;
  readonly #byClaim = new Map<string, Listener[]>();
  readonly #ports = new Map<string, Port>();
  readonly #families = new Counts<Family>();
  readonly #links: Partial<Record<Family, { parts: Parts; host: HostFacts; handsOver: boolean }>> = {};
  #redirects: Redirect[] = [];
  #host: HostFacts = { addresses: [], links: [], sharedLinks: [], peerMacs: [], resets: false };

  /** `onChange` hears of each listener that comes into force or goes out of it. */
  constructor(tables: Tables, onChange: (now: Listener | undefined, before: Listener | undefined) => void) {
    this.#refused = tables.refused;
    this.#tables = { IPv4: new TableParts(tables.editsOf('IPv4')), IPv6: new TableParts(tables.editsOf('IPv6')) };
    this.#onChange = onChange;
  }

  isInUse(family: Family): boolean {
    return this.#families.has(family) || !!this.#host.tunnelPeers;
  }

  setClaim(claim: string, listeners: Listener[] = []): void {
    const before = this.#byClaim.get(claim) ?? [];
    if (listeners.length > 0) this.#byClaim.set(claim, listeners);
    else this.#byClaim.delete(claim);
    const touched = new Set<string>();
    const use = (listener: Listener, change: 1 | -1): void => {
      const name = nameOf(listener);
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
    for (const each of this.#redirects) this.#tables[each.vip.family].replace(redirectParts(each), undefined);
    for (const each of redirects) this.#tables[each.vip.family].replace(undefined, redirectParts(each));
    this.#redirects = redirects;
  }

  setHost(host: HostFacts): void {
    const own = this.#host.addresses;
    this.#host = same(host.addresses, own) ? { ...host, addresses: own } : host;
    if (this.#host.addresses === own) return;
    // Whether source ranges admit the node itself depends on its addresses.
    for (const { inForce } of this.#ports.values()) {
      if (inForce?.admits)
        this.#tables[inForce.vip.family].replace(listenerParts(inForce, own), listenerParts(inForce, host.addresses));
    }
  }

  /** Call it when the kernel's refusals have changed. It goes through every listener. */
  reconsider(): void {
    for (const name of this.#ports.keys()) this.#choose(name);
  }

  /** Call it last before each commit. */
  finish(canHandOver: (family: Family) => boolean): void {
    for (const family of FAMILIES) {
      const [table, before, host] = [this.#tables[family], this.#links[family], this.#host];
      const handsOver = table.hasHops && canHandOver(family) && !this.#refused[family].has('direct');
      if (before?.host === host && before.handsOver === handsOver) continue;
      this.#links[family] = { parts: linkParts(family, host, handsOver), host, handsOver };
      table.replace(before?.parts, this.#links[family].parts);
    }
  }

  #refusalOf(listener: Listener): string | undefined {
    const refused = this.#refused[listener.vip.family];
    return refused.size === 0 ? undefined : refusalOf(listenerParts(listener, this.#host.addresses), refused);
  }

  #choose(name: string): void {
    const port = this.#ports.get(name)!;
    const refusals = port.listeners.map((listener) => this.#refusalOf(listener));
    const accepted = port.listeners.filter((_, index) => !refusals[index]);
    const [before, now] = [port.inForce, accepted.find(({ unconfirmed }) => !unconfirmed) ?? accepted[0]];
    const refusal = refusals.find(Boolean);
    if (refusal) this.closed.set(name, refusal);
    else this.closed.delete(name);
    if (port.listeners.length === 0) this.#ports.delete(name);
    if (now === before) return;
    port.inForce = now;
    const [old, fresh] = [before, now].map((each) => each && listenerParts(each, this.#host.addresses));
    this.#tables[(now ?? before)!.vip.family].replace(old, fresh);
    this.#onChange(now, before);
  }
}
