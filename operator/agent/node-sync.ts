import { setMaxListeners } from 'node:events';
import { NOTHING_APPLIED } from '../api/acknowledgement.ts';
import { type AgentReport, MOST_HAZARDS } from '../api/agent-report.ts';
import type { BackendHealth } from '../api/binding.ts';
import type { Address } from '../api/values/address.ts';
import { aggregatesOf, isLeftToOthers, mayEnterBy } from '../core/bgp/routes.ts';
import { faultsIn } from '../core/forwarding/backend-faults.ts';
import { renewMs } from '../core/l2/timings.ts';
import { isDrained } from '../core/placement/node-conditions.ts';
import { claimOfEntryKey } from '../kube/records.ts';
import { messageOf } from '../lib/log.ts';
import { type Outcome, Queue } from '../lib/queue.ts';
import { same } from '../lib/same.ts';
import { TokenBucket } from '../lib/token-bucket.ts';
import type { AddressStatus, Announcement, Announcer } from './announce/announcer.ts';
import type { Dataplane, DataplaneChanges, ServedVip } from './dataplane/dataplane.ts';
import { slicesOf } from './dataplane/egress/plan.ts';
import { forwardingOf } from './dataplane/listeners.ts';
import { releaseMemoryWhenIdle } from './idle-memory.ts';
import type { Inspector } from './inspect/inspector.ts';
import { Interfaces } from './linux/interfaces.ts';
import type { HostLink } from './linux/inventory.ts';
import type { LocalNode, NodeOptions, NodeProgress } from './local-node.ts';
import { evictions, nodesEvicted } from './metrics.ts';
import { PathProver } from './path-prover.ts';
import { BackendIndex } from './derived/backend-index.ts';
import { type StateChanges, OWN_NODE, type Vip } from './state/desired-state.ts';
import { Evictions, type Silence } from './derived/evictions.ts';
import { Faults } from './derived/faults.ts';
import { hostFactsOf } from './derived/host-facts.ts';
import { type LocalNetwork, networkOf, ownNodeIn, type Uses } from './derived/network.ts';
import { needsGuard, type LinkPlacement, Placements } from './derived/placements.ts';
import { orAbsent } from '../lib/or-absent.ts';

/** How often the links are reread to catch changed routes and settings. Changed links are reported by netlink. */
const LINKS_MS = 60_000;

/** Rate limit for sync passes. A few changes never wait. Under churn each pass batches many, which costs far less. */
const PASS_LIMIT = { everyMs: 200, atOnce: 30 };

const isInUse = (vip: Vip | undefined): boolean => !!vip && !vip.released;
const isAnnounced = (vip: Vip | undefined): boolean => !!vip && !vip.isStatic;
const mapOf = <V>(keys: Iterable<string>, valueOf: (key: string) => V): Map<string, V> =>
  new Map([...keys].map((key) => [key, valueOf(key)]));

/**
 * Makes the node match the desired state, in the order forwarding, guard, announcement. Each pass handles only the keys
 * that have changed, except after a change of the node's links, when every address is placed again.
 */
export class NodeSync implements LocalNode {
  problem: string | undefined = 'no view of the cluster has been applied yet';
  readonly #options: NodeOptions;
  readonly #dataplane: Dataplane;
  readonly #announcer: Announcer;
  readonly #queue: Queue;
  /** Renewal has its own queue, so that no other work can starve it. */
  readonly #renewal: Queue;
  readonly #passLimiter = new TokenBucket(PASS_LIMIT.everyMs, PASS_LIMIT.atOnce);
  readonly #interfaces = new Interfaces(() => this.#options.state.contents.self.get(OWN_NODE)?.cilium);
  readonly #placements = new Placements();
  readonly #backends = new BackendIndex();
  readonly #faults = new Faults();
  readonly #prover: PathProver;
  readonly #evictions = new Evictions(() => this.#queue.add('sync'));
  /** The changes that have not been passed to the announcer yet. */
  readonly #unannounced = { vips: new Set<string>(), network: false };
  readonly #lackingProxy = new Set<string>();
  #applied: NodeProgress = NOTHING_APPLIED;
  /** The last pass has ended, and all of it is in force. */
  #isCurrent = false;
  #linksChanged = true;
  #isFirstPass = true;
  #repliesBypassNat = false;
  #drained?: true;
  #uses?: Uses;
  #network?: LocalNetwork;
  #hasWithdrawn = false;

  constructor(options: NodeOptions, dataplane: Dataplane, announcer: Announcer) {
    this.#options = options;
    this.#dataplane = dataplane;
    this.#announcer = announcer;
    this.#prover = new PathProver(options);
    this.#queue = new Queue('node', 2, options.log);
    this.#renewal = new Queue('renewal', 1, options.log);
    this.#interfaces.named = this.#placements.named;
  }

  /** Most writes to a VipBinding change nothing for this node, and count as applied without a sync pass. */
  get applied(): NodeProgress {
    const versions = this.#isCurrent ? this.#options.state.takenVersions : undefined;
    return versions ? { ...versions, addresses: versions.bindings } : this.#applied;
  }

  get canReport(): boolean {
    return !this.#interfaces.runsCilium || this.#options.state.isComplete;
  }

  get hasLeftovers(): boolean {
    return this.#announcer.hasLeftovers;
  }

  get sendsRoutes(): boolean {
    return !!this.#announcer.sessions?.length && !this.#hasWithdrawn;
  }

  get links(): HostLink[] {
    return this.#interfaces.all;
  }

  get inspector(): Inspector {
    return this.#dataplane.inspector;
  }

  async start(signal: AbortSignal): Promise<void> {
    // Every job listens to this signal, and Node.js would warn of a leak at more than ten listeners.
    setMaxListeners(0, signal);
    const onChange = (): void => this.#queue.add('sync');
    await Promise.all([this.#interfaces.read(), this.#dataplane.start(onChange, signal)]);
    await this.#announcer.start(this.links, (silence) => this.#noteSilence(silence), signal);
    nodesEvicted.from(() => [[{}, this.#evictions.nodes.length]], signal);
    this.#options.state.listener = { onChange, onVip: (now, before) => this.#noteRelease(now, before) };
    this.#queue.start((job) => (job === 'sync' ? this.#sync() : this.#readLinks()), signal);
    this.#queue.addEvery('links', LINKS_MS, signal);
    releaseMemoryWhenIdle(signal);
    this.#interfaces.watch(() => this.#queue.add('links'), signal);
    this.#renewal.start(async () => {
      await this.#dataplane.renew();
      await this.#announcer.renew();
      return { againInMs: renewMs(this.#options.settings.timings) };
    }, signal);
  }

  report(): AgentReport {
    // Only dead nodes are reported, as a brief eviction is not worth an API write from every node.
    const dead = this.#evictions.nodes.filter((node) => this.#evictions.livenessOf(node) === 'dead');
    const evicted = orAbsent(dead);
    const [links, { sessions }] = [this.#interfaces.reported, this.#announcer];
    const addresses = this.#options.state.contents.self.get(OWN_NODE)?.addresses;
    const [facts, { strict }] = [this.#dataplane.report(), this.#interfaces];
    const hazards = {
      ...facts.hazards,
      strictLinks: orAbsent(strict),
      arpOnlyNodes: orAbsent(this.#announcer.arpOnly?.slice(0, MOST_HAZARDS) ?? []),
    };
    const kernel = { ...facts.kernel, ...this.#interfaces.shortcuts, filteredLinks: orAbsent(this.#prover.filtered) };
    const pods = { silentPods: this.#dataplane.silentPods, podNetwork: this.#faults.podNetwork };
    return { links, addresses, sessions, evicted, drained: this.#drained, ...facts, ...pods, kernel, hazards };
  }

  healthOn(address: Address): BackendHealth[] {
    return this.#dataplane.servingOf(address).backends;
  }

  async statusOf(address: Address): Promise<AddressStatus> {
    const status = await this.#announcer.statusOf(address);
    const placement = this.#placements.get(address.text);
    if (status.is !== 'none' || !placement) return status;
    if (placement.ownMac) return { is: 'blocked', mac: placement.ownMac };
    const gap = this.#dataplane.servingOf(address).whyUnguarded;
    return gap ? { is: 'failed', error: `the guard could not be installed: ${gap}` } : status;
  }

  #noteSilence(silence: Silence): void {
    if (!this.#evictions.note(silence)) return;
    const { node, family, isSilent } = silence;
    const details = { peer: node, family, link: this.links.find(({ index }) => index === silence.link)?.name };
    if (isSilent) evictions.inc();
    this.#options.log.info(isSilent ? 'evicted a silent node' : 'a node is no longer evicted', details);
  }

  #noteRelease(now: Vip | undefined, before: Vip | undefined): void {
    if (before && isInUse(before) && !isInUse(now)) this.#announcer.standDown?.(before.address, before.id);
    if (now && before?.released && isInUse(now)) this.#announcer.standBy?.(now.address);
  }

  async #readLinks(): Promise<void> {
    if (!(await this.#interfaces.read())) return;
    this.#linksChanged = true;
    this.#queue.add('sync');
    this.#options.hooks.onProgress();
  }

  async #sync(): Promise<Outcome> {
    const { state, saved, hooks, log } = this.#options;
    if (!state.isComplete) return;
    const isUrgent =
      this.#linksChanged || this.#evictions.hasChanges || state.hasChanged('egress') || state.hasChanged('denied');
    const wait = isUrgent ? 0 : this.#passLimiter.take(performance.now());
    if (wait > 0) return { againInMs: wait };
    const { versions, ...changes } = state.takeChanges();
    this.#isCurrent = false;
    const saving = saved
      .saveView(changes, state)
      .catch((error) =>
        log.warn('could not save the view; a restart will need the API server', { error: messageOf(error) }),
      );
    const forDataplane = this.#place(changes);
    if (this.#isFirstPass) this.#announcer.adopt(({ text }) => isAnnounced(this.#placements.get(text)?.vip));
    const { isCurrent, failure } = await this.#dataplane.apply(forDataplane, async (affected) => {
      // Whether to give up an address while HAProxy is down here depends on the peers' HAProxy.
      for (const key of [...affected, ...(changes.peers.size > 0 ? this.#lackingProxy : [])])
        this.#unannounced.vips.add(key);
      // The view is saved before any address is added, so that a restarted agent knows every address that it finds.
      await saving;
      await this.#announce();
    });
    this.#drained = isDrained(this.#network?.self.labels ?? {}) || undefined;
    this.#hasWithdrawn = !!this.#network?.self.isUnfit;
    if (this.#isFirstPass) this.#renewal.add('all');
    this.#isFirstPass = false;

    // The controller may reuse a withdrawn address as soon as it sees this acknowledgement.
    this.#applied = { ...(isCurrent ? versions : this.#applied), addresses: versions.bindings };
    this.#isCurrent = isCurrent;
    this.problem = failure && `the guard could not be installed: ${failure}`;
    hooks.onProgress();
    if (this.problem) throw new Error(this.problem);
  }

  /** Updates the placements, and notes what the announcer needs. Returns what the dataplane needs. */
  #place({ vips, claims, denied, peers, faults, routers, self, egress }: StateChanges): DataplaneChanges {
    const { state, settings } = this.#options;
    // Changes to a link with no address are ignored until a VIP names that link, so naming one counts as a change.
    const namesNewLink = (vip: Vip | undefined): boolean =>
      !!vip?.interface && !this.#placements.named.has(vip.interface);
    const linksChanged = this.#linksChanged || [...vips.values()].some(namesNewLink);
    this.#linksChanged = false;
    if (linksChanged) this.#placements.setLinks(this.links);
    for (const [key, vip] of vips) this.#placements.set(key, vip);
    const claimed = [...claims].flatMap(([key, status]) => this.#placements.setClaim(key, status));
    const keys = new Set([...vips.keys(), ...(linksChanged || self.size > 0 ? this.#placements.keys() : claimed)]);
    for (const key of keys) this.#unannounced.vips.add(key);

    const useBefore = this.#backends.use;
    for (const [key, status] of claims) this.#backends.set(key, status);
    const evicted = this.#evictions.takeChanges();
    const bypassedBefore = this.#repliesBypassNat;
    this.#repliesBypassNat = this.#interfaces.repliesBypassNetfilter;
    const claimKeys = new Set([
      ...claims.keys(),
      ...evicted.flatMap((node) => this.#backends.claimsOn(node)),
      ...this.#updateFaults(faults, linksChanged || self.size > 0),
      ...(linksChanged ? this.#backends.routed : []),
      ...(this.#repliesBypassNat === bypassedBefore ? [] : state.contents.claims.keys()),
    ]);
    const networkChanged = this.#updateNetwork(linksChanged || peers.size + routers.size + self.size > 0);
    if (!settings.isStatic && (networkChanged || this.#backends.use !== useBefore))
      this.#prover.configure(this.#network!, this.#backends.use);
    const { reported: links, runsIpvs } = this.#interfaces;
    const around = {
      evictions: this.#evictions,
      faults: this.#faults.byNode,
      links,
      repliesBypassNat: this.#repliesBypassNat,
    };
    return {
      claims: mapOf(claimKeys, (key) => {
        const status = state.contents.claims.get(key);
        return status && forwardingOf(claimOfEntryKey(key), status, settings.nodeName, around);
      }),
      vips: mapOf(keys, (key) => this.#servedVip(key)),
      denied,
      egress: egress.size > 0 ? { pods: egress.get(OWN_NODE) } : undefined,
      tunnel: networkChanged ? { plan: this.#network?.tunnel } : undefined,
      host:
        networkChanged || evicted.length > 0
          ? hostFactsOf(this.#network!, { resets: this.#evictions.isSettled, runsIpvs, isStatic: settings.isStatic })
          : undefined,
    };
  }

  /** Updates the faults of this node and its peers, and returns the keys of the affected claims. */
  #updateFaults(ofPeers: StateChanges['faults'], hasHostChanged: boolean): string[] {
    const { state, settings } = this.#options;
    if (hasHostChanged) this.#faults.readOwn(this.links, ownNodeIn(state.contents).podRanges);
    const [{ podNetwork }, { silentPods }] = [this.#faults, this.#dataplane];
    for (const [node, faults] of ofPeers) this.#faults.set(node, faults);
    this.#faults.set(settings.nodeName, faultsIn({ links: this.links, podNetwork, silentPods }));
    return this.#faults.takeClaims(state.contents.claims);
  }

  /** Rebuilds `#network` if its inputs have changed, and returns whether they have. */
  #updateNetwork(isOutdated: boolean): boolean {
    const { state, settings } = this.#options;
    const uses: Uses = {
      links: this.#placements.linkUses,
      hasRouted: this.#placements.hasRouted,
      handsOver: this.#backends.routed.size > 0,
      backendFamilies: this.#backends.families,
    };
    if (!isOutdated && same(uses, this.#uses)) return false;
    this.#uses = uses;
    this.#network = networkOf(settings, this.links, state.contents, { uses, before: this.#network });
    this.#interfaces.toRouters = new Set(
      [...this.#network.routers.values()].flatMap(({ spec }) => spec.interface ?? []),
    );
    this.#interfaces.inUse = new Set(this.#network.usedLinks.map(({ index }) => index));
    return (this.#unannounced.network = true);
  }

  #servedVip(key: string): ServedVip | undefined {
    const placement = this.#placements.get(key);
    if (!placement) return undefined;
    const [{ vip, link }, { settings, state }] = [placement, this.#options];
    const { address, pool, nodes, routing, isStatic, ping, announcementsPerSecond } = vip;
    const hasRole = nodes.includes(settings.nodeName) || mayEnterBy(routing, ownNodeIn(state.contents));
    const slices = (vip.egress ?? vip.inside) && slicesOf(vip, settings.nodeName, this.#interfaces.reported);
    const isForwarded = this.links.find(({ index }) => index === link)?.forwards.includes(address.family);
    const [isGuarded, vouchesAhead] = [needsGuard(placement), this.#vouchesAhead(placement)];
    return {
      address,
      pool,
      link,
      isGuarded,
      isForwarded,
      vouchesAhead,
      hasRole,
      isRouted: !!routing,
      isLeftToOthers: isLeftToOthers(vip),
      aggregates: orAbsent(aggregatesOf(address, routing)),
      isStatic,
      announcementsPerSecond,
      slices,
      ping,
    };
  }

  /**
   * Whether the rules that answer heartbeats for a VIP can be installed before this node holds it. They cannot if IPVS
   * or BGP may put the address on another interface, as both do so on nodes that do not hold it.
   */
  #vouchesAhead({ vip, ownMac }: LinkPlacement): boolean {
    const isElsewhere = ownMac || vip.routing || vip.isStatic || this.#interfaces.runsIpvs;
    return !isElsewhere && vip.nodes.includes(this.#options.settings.nodeName);
  }

  async #announce(): Promise<void> {
    const { hooks } = this.#options;
    const { vips: keys, network: networkChanged } = this.#unannounced;
    if (keys.size === 0 && !networkChanged) return;
    const vips = mapOf(keys, (key) => this.#announcementOf(key));
    await this.#announcer.update({ vips, network: networkChanged ? this.#network : undefined });
    keys.clear();
    this.#unannounced.network = false;
    // A VipBinding's status names the interface, or why the node cannot hold the address.
    for (const each of vips.values())
      if (each && (networkChanged || !each.mayServe)) hooks.onAddressChange(each.vip.address);
  }

  /** A proxied address is given up while HAProxy is down, unless no other node would do better. */
  #announcementOf(key: string): Announcement | undefined {
    const placement = this.#placements.get(key);
    this.#lackingProxy.delete(key);
    if (!placement) return undefined;
    const { vip, ownMac } = placement;
    const { peers } = this.#options.state.contents;
    const { fitness, isProxied } = this.#dataplane.servingOf(vip.address);
    if (fitness === 'proxyDown') this.#lackingProxy.add(key);
    // A static agent knows only the peers on its segment, and a routed address may have others.
    const hasBetter =
      (vip.routing && this.#options.settings.isStatic) || vip.nodes.some((node) => peers.get(node)?.proxy);
    const isFit = fitness === 'fit' || fitness === 'notForwarding' || (fitness === 'proxyDown' && !hasBetter);
    return {
      ...placement,
      mayServe: isFit && !ownMac,
      isGuarded: needsGuard(placement),
      cannotForward: fitness === 'notForwarding',
      vouchesAhead: this.#vouchesAhead(placement),
      isProxied,
    };
  }
}
