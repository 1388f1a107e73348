import type { Address } from '../api/address.ts';
import type { AgentReport, Hazards } from '../api/agent-report.ts';
import type { BackendHealth } from '../api/binding.ts';
import type { Role } from '../core/ownership/types.ts';
import { guardSeconds, renewMs, type Timings } from '../core/timings.ts';
import { type Logger, messageOf } from '../kube/log.ts';

import { type Outcome, Queue } from '../kube/queue.ts';
import { deleteStaleFlows, type UdpListeners } from './host/conntrack.ts';
import { Firewall, type Tables } from './host/firewall.ts';
import { type HostLink, ipvsAnswersArp } from './host/inventory.ts';
import { Interfaces } from './interfaces.ts';
import { Keeper } from './keeper.ts';
import { type Layout, layOut } from './layout.ts';
import { repairs, reportNode } from './metrics.ts';
import { NodeRules } from './node-rules.ts';
import { Pacer } from './pacer.ts';
import { frontsOf } from './proxy/fronts.ts';
import { Proxy } from './proxy/proxy.ts';
import type { ClusterView, SavedState } from './view.ts';

/** How long a flushed ruleset can go unnoticed. */
const RULESET_CHECK_MS = 100;

export interface NodeSettings {
  nodeName: string;
  timings: Timings;
  /** The name of this agent's nftables tables. */
  table: string;
}

export interface NodeHooks {
  /** The newest complete view, and the version of the claims in it. */
  view: () => { view: ClusterView; version: bigint } | undefined;
  /** The report has changed. */
  onProgress: () => void;
  /** The address's standing, or the health of its backends, has changed. */
  onRoleChange: (address: Address) => void;
}

/** A complete pass, and the count of changes that it covers. */
interface Pass {
  view: ClusterView;
  version: bigint;
  tables: Tables;
  udp: UdpListeners;
  changes: number;
}

/** Where an address stands on this node. */
export type Standing = Role | { is: 'failed'; error: string };

/** Makes the node match a view, in the order guard, forwarding, address. It never needs the API server. */
export class NodeLoop {
  /** Why the node does not match the view. */
  problem: string | undefined = 'no view of the cluster has been applied yet';
  readonly #settings: NodeSettings;
  readonly #hooks: NodeHooks;
  readonly #state: SavedState;
  readonly #log: Logger;
  readonly #queue: Queue;
  readonly #keeper: Keeper;
  readonly #firewall: Firewall;
  readonly #proxy: Proxy;
  readonly #rules = new NodeRules();
  readonly #interfaces = new Interfaces();
  readonly #pacer = new Pacer();
  readonly #obeyed: Map<string, number>;

  #layout?: Layout;
  #hazards: Hazards = {};
  #renewalDue = false;
  #rulesetCheckedAt = 0;
  #changes = 0;
  #last?: Pass;

  constructor(settings: NodeSettings, state: SavedState, hooks: NodeHooks, log: Logger) {
    this.#settings = settings;
    this.#hooks = hooks;
    this.#state = state;
    this.#log = log;
    this.#queue = new Queue('node', 2, log);
    this.#firewall = new Firewall(settings.table, guardSeconds(settings.timings), (error) =>
      log.warn('a change of the rules failed, so they are written afresh', { error: messageOf(error) }),
    );
    const onStateChange = (): void => (this.viewChanged(), hooks.onProgress());
    this.#proxy = new Proxy(state, { onStateChange, onHealthChange: hooks.onRoleChange }, log);
    this.#obeyed = state.loadEpochs();
    const onRoleChange = (address: Address): void => {
      hooks.onRoleChange(address);
      this.#queue.addLater('epochs', 10);
    };
    const onRemoved = (): void => this.viewChanged();
    this.#keeper = new Keeper(
      settings,
      this.#obeyed,
      { onTick: () => this.#watchHost(), onRoleChange, onRemoved },
      log,
    );
  }

  async start(signal: AbortSignal): Promise<void> {
    await this.#interfaces.read();
    await this.#proxy.start(signal);
    this.#keeper.start(this.#interfaces.all);
    const jobs: Record<string, () => Promise<Outcome>> = {
      rules: () =>
        this.#pacer.pace(() => (this.#last?.changes === this.#changes ? this.#renewOnly(this.#last) : this.#sync())),
      hazards: async () => this.#lookForHazards(),
      links: () => this.#inspect(),
      epochs: async () => this.#state.saveEpochs(this.#obeyed),
    };
    this.#queue.start((job) => jobs[job]!(), signal);
    const renew = (): void => {
      this.#renewalDue = true;
      this.#queue.addAll(['rules', 'hazards']);
    };
    const timer = setInterval(renew, renewMs(this.#settings.timings));
    signal.addEventListener('abort', () => (clearInterval(timer), this.#keeper.stop()));
    renew();
    reportNode(this.#keeper.holdings, this.#firewall, signal);
  }

  /** Whether an earlier agent left addresses here, which lapse unless this one renews them. */
  get hasLeftovers(): boolean {
    return this.#interfaces.all.some(({ marked }) => marked.size > 0);
  }

  report(): AgentReport {
    return {
      links: this.#interfaces.reported,
      applied: this.#last?.version ?? 0n,
      hazards: this.#hazards,
      proxy: this.#proxy.up,
      refusals: this.#proxy.refusals,
    };
  }

  get links(): HostLink[] {
    return this.#interfaces.all;
  }

  healthOn(address: Address): BackendHealth[] {
    return this.#proxy.healthOn(address);
  }

  viewChanged(): void {
    this.#changes++;
    this.#queue.add('rules');
  }

  /** Unlike the rest of a view, this cannot wait for the next pass. */
  bindingDeleted(address: Address, uid: string): void {
    this.#keeper.standDown(address, uid);
  }

  standingOf(address: Address): Standing {
    const role = this.#keeper.roleOf(address);
    const spot = this.#layout?.spots.get(address.text);
    if (role.is !== 'none' || !spot) return role;
    if (spot.foreignAt) return { is: 'blocked', mac: spot.foreignAt.mac };
    const error = this.#keeper.refusals.get(address.text) ?? (this.#isGuarded(address) ? undefined : this.problem);
    return error ? { is: 'failed', error } : role;
  }

  #watchHost(): void {
    if (this.#interfaces.noticeChange()) this.#queue.add('links');
    if (performance.now() - this.#rulesetCheckedAt < RULESET_CHECK_MS) return;
    this.#rulesetCheckedAt = performance.now();
    if (!this.#firewall.isDamaged()) return;
    this.#log.warn('the nftables rules were changed from outside, and are being restored');
    repairs.inc({ what: 'rules' });
    this.#pacer.hurry();
    this.viewChanged();
  }

  async #inspect(): Promise<void> {
    const { readAt, changed } = await this.#interfaces.read();
    this.#keeper.checkDrift(this.#interfaces.all, readAt);
    if (!changed) return;
    this.#hooks.onProgress();
    this.viewChanged();
  }

  #isGuarded(address: Address, seconds = 0): boolean {
    return this.#firewall.guards(address.family, address.text, seconds);
  }

  /** A proxied address is given up while HAProxy is down, unless no other node would do better. */
  #mayHold(address: Address, { spots, proxies }: Layout): boolean {
    if (!this.#isGuarded(address)) return false;
    if (this.#proxy.up || !this.#proxy.serves(address)) return true;
    return !spots.get(address.text)?.binding.spec.nodes.some((node) => proxies.includes(node));
  }

  #lookForHazards(): void {
    this.#hazards = { closedChains: this.#firewall.closedChains().slice(0, 10), ipvsAnswersArp: ipvsAnswersArp() };
    this.#hooks.onProgress();
  }

  async #renewOnly({ tables }: Pass): Promise<void> {
    try {
      await this.#firewall.apply(tables, true);
      await this.#renewAddresses();
    } catch (error) {
      // The retry is a whole pass.
      this.#changes++;
      throw error;
    }
  }

  async #sync(): Promise<void> {
    const changes = this.#changes;
    const current = this.#hooks.view();
    if (!current) return;
    const { view, version } = current;
    const links = this.#interfaces.all;
    const renew = this.#renewalDue;
    const layout = layOut(view, links, this.#settings.nodeName);
    this.#save(view);

    const { nodeName } = this.#settings;
    const present = new Set(this.#keeper.holdings.addresses.map(({ text }) => text));
    const hasRole = ({ text }: Address): boolean =>
      present.has(text) || !!layout.spots.get(text)?.binding.spec.nodes.includes(nodeName);
    const redirects = await this.#proxy.apply(frontsOf(view.claims, nodeName, hasRole));
    const { tables, udp } = this.#rules.render(view.claims, {
      node: nodeName,
      addresses: links.flatMap(({ addresses }) => addresses.map(({ address }) => address)),
      vips: [...[...layout.spots.values()].map(({ address }) => address), ...this.#keeper.holdings.addresses],
      linkIndexes: layout.links.map(({ index }) => index),
      peerMacs: layout.peerMacs,
      redirects,
    });
    try {
      await this.#firewall.apply(tables, renew);
      this.problem = undefined;
    } catch (error) {
      this.problem = `the guard could not be installed: ${messageOf(error)}`;
      for (const { address } of layout.spots.values()) this.#hooks.onRoleChange(address);
      throw error;
    } finally {
      this.#layout = layout;
      this.#interfaces.named = new Set(view.bindings.map(({ spec }) => spec.interface));
      this.#keeper.configure(layout, links, (address) => this.#mayHold(address, layout));
      for (const { address, foreignAt } of layout.spots.values()) if (foreignAt) this.#hooks.onRoleChange(address);
    }

    if (renew) await this.#renewAddresses();
    await deleteStaleFlows(this.#last?.udp, udp).catch((error: unknown) => {
      this.#log.warn('could not delete stale UDP flows', { error: messageOf(error) });
    });
    this.#last = { view, version, tables, udp, changes };
    this.#hooks.onProgress();
  }

  async #renewAddresses(): Promise<void> {
    this.#renewalDue = false;
    if (this.#interfaces.stale) await this.#inspect();
    this.#keeper.holdings.renew((address) => this.#isGuarded(address, this.#settings.timings.lifetimeSeconds));
  }

  /** Before any address of the view is added, so that a restarted agent knows all that it finds. */
  #save(view: ClusterView): void {
    if (view === this.#last?.view) return;
    try {
      this.#state.saveView(view);
    } catch (error) {
      this.#log.warn('could not save the view; a restart will need the API server', { error: messageOf(error) });
    }
  }
}
