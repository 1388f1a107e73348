import { type Address, FAMILIES, type Family } from '../../../api/values/address.ts';
import type { KernelGaps } from '../../../api/agent-report.ts';
import { type Logger, messageOf } from '../../../lib/log.ts';
import type { GuardExpiry, AddressOnLink } from '../guard.ts';
import { probeKernel } from './kernel-gaps.ts';
import { NETLINK_NETFILTER, NFPROTO } from '../../linux/netlink.ts';
import { NetlinkSocket } from '../../linux/netlink-socket.ts';
import { KernelTable, PartsRefused } from '../../linux/nftables/kernel-table.ts';
import { addDynamic, deleteDynamic, readDynamic } from '../../linux/nftables/dynamic-sets.ts';
import type { Bytes, Element } from '../../linux/nftables/sets.ts';
import { TableMonitor } from '../../linux/nftables/monitor.ts';
import { readClosedChains, readCounters, readElements } from '../../linux/nftables/reader.ts';
import type { Edits } from '../../linux/nftables/table.ts';
import { macText } from '../../linux/neighbours.ts';
import { egressProtocolsOf } from './egress-rules.ts';
import { routeOfClient } from './affinity-rules.ts';
import { HandoverDemand } from './handover/demand.ts';
import { readEarlierPins } from './handover/earlier-pins.ts';
import { named } from './handover/ingress-sets.ts';
import { ingressSchema, senderSchema } from './handover/ingress-table.ts';
import { routeOfPin } from './handover/pins.ts';
import type { TableName } from './parts.ts';
import { arpSchema, ipSchema, STATIC_TABLE } from './ruleset.ts';

/** The tables in commit order, so that a next hop exists before the rules that name it. */
const KINDS = ['netdev', 'inet', ...FAMILIES, 'ARP'] as const;
type TableKind = (typeof KINDS)[number];

export interface FirewallHooks {
  /** Somebody else has changed a table, which is now being restored. */
  onDamage: () => void;
  onRestored: () => void;
  /** A table could not be restored, so its addresses are unguarded. */
  onLost: () => void;
}

/** Keeps Berth's nftables tables. The guarded addresses have their own netlink socket, and wait for no other write. */
export class Firewall {
  /** By table, the chains and elements that the kernel refuses, with the reasons. Callers must leave them out. */
  readonly refused: Record<TableName, Map<string, string>> = {
    IPv4: new Map(),
    IPv6: new Map(),
    inet: new Map(),
    netdev: new Map(),
  };
  readonly demand = new HandoverDemand();
  /** A static agent hands nothing to other nodes, and so has no tables for that. */
  readonly #handsOver: boolean;
  readonly #hooks: FirewallHooks;
  readonly #log: Logger;
  readonly #reader = new NetlinkSocket(NETLINK_NETFILTER);
  /** The socket for dynamic sets, which the rules fill. */
  readonly #dynamic = new NetlinkSocket(NETLINK_NETFILTER);
  readonly #tables: Record<TableKind, KernelTable>;
  readonly #monitor: TableMonitor;
  /** Why the last write of a table failed. */
  readonly #failures = new Map<TableKind, string>();
  #probed: KernelGaps = {};
  #closed?: { changes: number; chains: string[] };

  constructor(name: string, guard: { seconds: number; expiry: GuardExpiry }, hooks: FirewallHooks, log: Logger) {
    this.#hooks = hooks;
    this.#log = log;
    const sockets = { timed: new NetlinkSocket(NETLINK_NETFILTER), contents: new NetlinkSocket(NETLINK_NETFILTER) };
    const ip = (family: Family): KernelTable =>
      new KernelTable(ipSchema(family, name, guard.seconds), sockets, (left) => guard.expiry.set(family, left));
    const ARP = new KernelTable(arpSchema(name, guard.seconds), sockets);
    const [inet, netdev] = [ingressSchema(name, guard.seconds), senderSchema(name)].map(
      (schema) => new KernelTable(schema, sockets),
    );
    this.#tables = { IPv4: ip('IPv4'), IPv6: ip('IPv6'), ARP, inet: inet!, netdev: netdev! };
    this.#handsOver = name !== STATIC_TABLE;
    this.#monitor = new TableMonitor(name, [sockets.timed.portId, sockets.contents.portId, this.#dynamic.portId]);
  }

  /** What the kernel was found to lack, and the tables that cannot be installed at present. */
  get gaps(): KernelGaps {
    const gaps = { ...this.#probed };
    for (const [kind, why] of this.#failures) {
      if (this.#tables[kind].isInstalled) continue;
      if (kind === 'ARP') gaps.arpFilter = why;
      // A failed handover table is not reported as a gap, as leaving direct forwarding would end connections.
      else if (kind === 'IPv4' || kind === 'IPv6') gaps.guard = { ...gaps.guard, [kind]: why };
    }
    return gaps;
  }

  /** Why some table is not as the last `commit` wanted it. */
  get failure(): string | undefined {
    return [...this.#failures.values()][0];
  }

  /** Whether some table in force is older than the last `commit`. */
  get isBehind(): boolean {
    return [...this.#failures.keys()].some((kind) => kind !== 'ARP' && this.#tables[kind].isInstalled);
  }

  async probe(): Promise<void> {
    this.#probed = await probeKernel(this.#reader, (kind) => this.#tables[kind].schema);
  }

  /** Forgets what the kernel has refused or lacked, so that it is tried again. Returns whether there was anything. */
  async forgetRefusals(): Promise<boolean> {
    const [hadGaps, hadRefusals] = [
      Object.keys(this.#probed).length > 0,
      Object.values(this.refused).some(({ size }) => size > 0),
    ];
    for (const refusals of Object.values(this.refused)) refusals.clear();
    if (hadGaps) await this.probe();
    return hadGaps || hadRefusals;
  }

  /** The addresses that an earlier agent's guard still covers, in hex, except those that a static agent holds. */
  async readGuarded(family: Family): Promise<Set<string>> {
    if (this.#probed.guard?.[family]) return new Set();
    const read = (set: string): Promise<Map<string, string>> =>
      readElements(this.#reader, this.#tables[family].schema, set);
    const [guarded, others] = [await read('vips'), await read('static_vips')];
    return new Set([...guarded.keys()].filter((address) => !others.has(address)));
  }

  /** Whether the kernel's tables guard some address, and answer heartbeats for none. */
  async guardsWithoutVouching(): Promise<boolean> {
    const sizes = { vips: 0, vouched: 0 };
    for (const family of FAMILIES.filter((each) => !this.#probed.guard?.[each]))
      for (const set of ['vips', 'vouched'] as const)
        sizes[set] += (await readElements(this.#reader, this.#tables[family].schema, set)).size;
    return sizes.vips > 0 && sizes.vouched === 0;
  }

  canGuard(family: Family): boolean {
    return this.#tables[family].isInstalled;
  }

  /** Where the changes for the next `commit` go. */
  editsOf(kind: TableKind): Edits {
    return this.#tables[kind].edits;
  }

  /** Adds or removes one reason to guard an address. Returns whether it was the first or the last. */
  guard(address: Address, change: 1 | -1): boolean {
    if (this.#handsOver) this.#tables.inet.timed.use(named(address.family, 'vips'), [address], change);
    return this.#tables[address.family].timed.use('vips', [address], change);
  }

  isGuarded(address: Address): boolean {
    return this.#tables[address.family].timed.isWanted('vips', [address]);
  }

  /** Adds or removes one reason to keep the rules for egress in force. */
  allowEgress(family: Family, change: 1 | -1): void {
    for (const each of egressProtocolsOf(family)) this.#tables[family].timed.use('egress_protocols', [each], change);
  }

  /** The MACs that have lately brought packets from beyond a link's subnets. */
  async lastHops(family: Family): Promise<{ link: number; mac: string }[]> {
    const read = (kind: TableKind, set: string): Promise<Element[]> =>
      readDynamic(this.#reader, this.#tables[kind].schema, set, () => true);
    const hops = [...(await read(family, 'last_hops')), ...(await read('inet', named(family, 'last_hops')))];
    return [...new Set(hops.map(([key]) => key))]
      .map((key) => Buffer.from(key, 'latin1'))
      .map((key) => ({ link: key.readUInt32LE(), mac: macText(key, 4, 10) }));
  }

  /** Adds or removes an interface that may answer ARP for an address. The other interfaces then do not. */
  answerAt({ address, link }: AddressOnLink, change: 1 | -1): void {
    if (address.family !== 'IPv4') return;
    this.#tables.ARP.timed.use('vips', [address], change);
    this.#tables.ARP.timed.use('places', [address, link], change);
  }

  /** Adds or removes one reason to answer the heartbeats for an address that arrive on a link. */
  vouch({ address, link }: AddressOnLink, change: 1 | -1): void {
    this.#tables[address.family].timed.use('vouched', [address, link], change);
  }

  /** Writes the guarded addresses, to last at least `seconds`. Never throws: the guard's expiry shows the outcome. */
  async updateGuard(seconds: number): Promise<void> {
    await Promise.all(KINDS.map((kind) => this.#tables[kind].timed.update(seconds).catch(() => this.#restore(kind))));
  }

  /** Writes the edits. A family that is not in use has no table. Returns false if `refused` has grown. */
  async commit(isInUse: (family: Family) => boolean): Promise<boolean> {
    let complete = true;
    for (const kind of KINDS) {
      if (!this.#isPossible(kind)) continue;
      const families = kind === 'inet' || kind === 'netdev' ? FAMILIES : [kind === 'ARP' ? 'IPv4' : kind];
      try {
        await this.#tables[kind].commit(families.some(isInUse));
        this.#failures.delete(kind);
      } catch (error) {
        this.#failures.set(kind, `nftables refuses the rules (${messageOf(error)})`);
        if (kind === 'ARP' || !(error instanceof PartsRefused)) continue;
        const known = this.refused[kind].size;
        for (const part of error.parts) this.refused[kind].set(...part);
        complete &&= this.refused[kind].size === known;
      }
    }
    await this.updateGuard(0);
    return complete;
  }

  /** Restores the tables as soon as somebody changes them. Calls `onAuditDue` if notifications were lost. */
  watch(onAuditDue: () => void, signal: AbortSignal): void {
    this.#monitor.watch(() => this.checkNotifications() && onAuditDue(), signal);
  }

  /** Restores each table that somebody else has changed. Returns whether some notifications were lost. */
  checkNotifications(): boolean {
    const { families, incomplete } = this.#monitor.take();
    for (const kind of KINDS) if (families.has(NFPROTO[kind])) void this.#restore(kind);
    return incomplete;
  }

  /** Compares the kernel's tables with what was written, and restores those that differ. */
  async audit(): Promise<void> {
    await this.updateGuard(Infinity);
    for (const kind of KINDS) if (!(await this.#tables[kind].matchesKernel())) await this.#restore(kind);
  }

  /** Deletes each UDP flow's pin to a node, unless its `pinRoute` is in `routes`. */
  async keepPins(family: Family, routes: Set<Bytes>): Promise<void> {
    const [{ schema }, set] = [this.#tables.inet, named(family, 'pins')];
    const stale = await readDynamic(this.#dynamic, schema, set, (pin) => !routes.has(routeOfPin(pin)));
    await deleteDynamic(this.#dynamic, schema, set, stale);
  }

  /** Deletes each client's affinity entry, unless `isKept` accepts its `clientRoute` and the pod's `endpointKey`. */
  async keepClients(family: Family, isKept: (route: Bytes, pod: Bytes) => boolean): Promise<void> {
    const { schema } = this.#tables[family];
    const allPorts = await readDynamic(this.#dynamic, schema, 'client_ports', () => true);
    const ports = new Map(allPorts.map(([key, port]) => [key, port]));
    const isStale = ([key, pod]: Element): boolean =>
      ports.has(key) && !isKept(routeOfClient(key), pod + ports.get(key));
    const stale = await readDynamic(this.#dynamic, schema, 'client_pods', isStale);
    for (const set of ['client_ports', 'client_pods']) await deleteDynamic(this.#dynamic, schema, set, stale);
    if (this.#tables.inet.isInstalled)
      await deleteDynamic(this.#dynamic, this.#tables.inet.schema, named(family, 'clients'), stale);
  }

  /** A family's table, for reading its dynamic sets. Undefined while the table is not installed. */
  tableOf(family: Family): Pick<KernelTable, 'schema' | 'keptSetResets'> | undefined {
    return this.canGuard(family) ? this.#tables[family] : undefined;
  }

  /** Deletes elements from a dynamic set of a family's table. */
  forget(family: Family, set: string, keys: Bytes[]): Promise<void> {
    const elements = keys.map((key): Element => [key, '']);
    return deleteDynamic(this.#dynamic, this.#tables[family].schema, set, elements);
  }

  /** Tells the ingress that this node has these flows. */
  async addFlows(flows: Element[]): Promise<void> {
    if (this.#tables.inet.isInstalled) await addDynamic(this.#dynamic, this.#tables.inet.schema, 'flows', flows);
  }

  /** Tells the ingress that this node no longer has the flows with these keys. */
  async forgetFlows(keys: Set<Bytes>): Promise<void> {
    const { schema } = this.#tables.inet;
    for (const set of keys.size > 0 ? ['flows', 'opening'] : [])
      await deleteDynamic(
        this.#dynamic,
        schema,
        set,
        await readDynamic(this.#dynamic, schema, set, ([key]) => keys.has(key)),
      );
  }

  /** Registers `read`, which supplies this node's flows whenever the ingress table is rewritten. */
  inheritFlows(read: () => Promise<Element[]>): void {
    this.#tables.inet.inherit = async () => {
      const sets: Record<string, Element[]> = { flows: await read() };
      for (const family of FAMILIES)
        sets[named(family, 'pins')] = await readEarlierPins(this.#reader, this.#tables[family].schema);
      return sets;
    };
  }

  /** The packets that each counter has seen since its table was written. */
  async counters(family: Family): Promise<[name: string, packets: number][]> {
    if (!this.canGuard(family)) return [];
    const atIngress = new Map(await readCounters(this.#reader, this.#tables.inet.schema));
    const own = await readCounters(this.#reader, this.#tables[family].schema);
    return [...own, ['passed_on', (this.#handsOver && atIngress.get(named(family, 'passed_on'))) || 0]];
  }

  /** The chains that drop by default. Cached until the ruleset changes, as kube-proxy has two chains per Service. */
  async closedChains(): Promise<string[]> {
    const changes = this.#monitor.foreignChanges;
    if (this.#closed?.changes !== changes) this.#closed = { changes, chains: await readClosedChains(this.#reader) };
    return this.#closed.chains;
  }

  #isPossible(kind: TableKind): boolean {
    if (kind === 'inet' || kind === 'netdev') return this.#handsOver && !this.#probed.handover;
    return !(kind === 'ARP' ? this.#probed.arpFilter : this.#probed.guard?.[kind]);
  }

  async #restore(kind: TableKind): Promise<void> {
    const table = this.#tables[kind];
    const wasInstalled = table.isInstalled;
    if (wasInstalled) this.#hooks.onDamage();
    try {
      await table.restore();
      if (wasInstalled) this.#hooks.onRestored();
    } catch (error) {
      this.#failures.set(kind, `nftables refuses the rules (${messageOf(error)})`);
      this.#log.error('could not restore the nftables rules', { table: kind, error: messageOf(error) });
      this.#hooks.onLost();
    }
  }
}
