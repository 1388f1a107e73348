import { type Hazards, MOST_HAZARDS, type SilentPod } from '../../api/agent-report.ts';
import { type Address, FAMILIES, type Family } from '../../api/values/address.ts';
import { guardSeconds } from '../../core/l2/timings.ts';
import { Counts } from '../../lib/counts.ts';
import { Queue } from '../../lib/queue.ts';
import type { Inspector } from '../inspect/inspector.ts';
import { heartbeatPortOf } from '../linux/heartbeat-frames.ts';
import { hasIpv6, ipvsAnswersArp } from '../linux/inventory.ts';
import type { NodeOptions } from '../local-node.ts';
import { repairs, reportCounters } from '../metrics.ts';
import type { TunnelPlan } from '../derived/network.ts';
import { Aggregates } from './aggregates.ts';
import type { Applied, Dataplane, DataplaneChanges, Fitness, ServedVip, Serving } from './dataplane.ts';
import { DenyLists } from './deny-lists.ts';
import { Egress } from './egress/egress.ts';
import { ArpPacing } from './firewall/arp-pacing.ts';
import { bfdParts } from './firewall/bfd-rules.ts';
import { addressParts } from './firewall/elements.ts';
import { Firewall, type FirewallHooks } from './firewall/firewall.ts';
import { heartbeatAnswerParts } from './firewall/heartbeat-rules.ts';
import { KeyedParts } from './firewall/keyed-parts.ts';
import { ListenerRules } from './firewall/listener-rules.ts';
import { tableNameOf } from './firewall/ruleset.ts';
import { type Guard, GuardExpiry, type AddressOnLink } from './guard.ts';
import { OwnFlows } from './own-flows.ts';
import { Pings } from './pings.ts';
import { FrontendIndex } from './proxy/frontends.ts';
import { outdatedHaproxy } from './proxy/haproxy.ts';
import { Proxy } from './proxy/proxy.ts';
import { SecondLinks } from './second-links/second-links.ts';
import { SilentPods } from './silent-pods.ts';
import { StaleClients } from './stale-clients.ts';
import { StaleFlows } from './stale-flows.ts';
import { Traffic } from './traffic/traffic.ts';
import { Tunnel } from './tunnel.ts';
import { Vouches } from './vouches.ts';

/** How often each check runs. Kernel notifications report most changes, and the checks catch the rest. */
const EVERY_MS = { hazards: 10_000, kernel: 60_000, audit: 300_000 };

/** Above this many listeners, source ranges and VIPs, a write can take a busy node longer than a pod's start. */
const LARGE_CHANGE = 200;

/** What a changed DenyPage counts towards `LARGE_CHANGE`. Usually only a few of its prefixes have changed. */
const DENY_PAGE_SIZE = 50;

type ListenerFollower = Pick<StaleFlows, 'start' | 'noteListener' | 'follow'>;

/** Filters and forwards with nftables, and leaves cookies, PROXY headers and health checks to HAProxy. */
export class NftablesDataplane implements Dataplane {
  readonly guard: Guard;
  readonly inspector: Inspector;
  readonly #options: NodeOptions;
  readonly #firewall: Firewall;
  readonly #rules: ListenerRules;
  readonly #parts: KeyedParts;
  readonly #pings: Pings;
  readonly #denyLists: DenyLists;
  readonly #aggregates: Aggregates;
  readonly #egress: Egress;
  readonly #secondLinks: SecondLinks;
  readonly #flows: StaleFlows;
  readonly #ownFlows: OwnFlows;
  readonly #silentPods: SilentPods;
  readonly #traffic: Traffic;
  /** The components that keep some state in step with the listeners in force. */
  readonly #followers: ListenerFollower[];
  readonly #proxy: Proxy;
  readonly #tunnel: Tunnel;
  readonly #arpPacing: ArpPacing;
  readonly #vouches: Vouches;
  readonly #frontends = new FrontendIndex();
  readonly #vips = new Map<string, ServedVip>();
  readonly #families = new Counts<Family>();
  /** The addresses that an announcer holds. */
  readonly #held = new Counts<string>();
  readonly #guardsToDrop: Address[] = [];
  readonly #couldGuard = { IPv4: false, IPv6: false };
  #proxyState = { isCurrent: true, awaited: new Set<string>() };
  readonly #tunnelFamilies = FAMILIES.filter((family) => family === 'IPv4' || hasIpv6());
  #tunnelPlan?: TunnelPlan;
  #isTunnelDue = false;
  #ownPlaces: AddressOnLink[] = [];
  #bfdFamilies: Family[] = [];
  #refusalsChanged = false;
  #hazards: Hazards = {};
  #oldProxy?: Promise<string | undefined>;
  #onChange = (): void => undefined;

  constructor(options: NodeOptions) {
    const { settings, hooks, log } = options;
    this.#options = options;
    const expiry = new GuardExpiry();
    const guard = { seconds: guardSeconds(settings.timings), expiry };
    this.#firewall = new Firewall(tableNameOf(settings), guard, this.#firewallHooks(), log);
    this.#flows = new StaleFlows(this.#firewall, log);
    this.#ownFlows = new OwnFlows(this.#firewall, log);
    this.#silentPods = new SilentPods(options, this.#firewall, () => this.#onChange());
    this.#rules = new ListenerRules(this.#firewall, (now, before) => {
      for (const each of this.#followers) each.noteListener(now, before);
    });
    const traffic = (this.#traffic = new Traffic(options, this.#firewall, this.#rules));
    this.#followers = [this.#flows, this.#ownFlows, new StaleClients(this.#firewall, log), this.#silentPods, traffic];
    this.#parts = new KeyedParts(this.#firewall);
    const denyLists = (this.#denyLists = new DenyLists(this.#firewall, this.#parts));
    this.inspector = { traffic, denyLists, rules: this.#rules, node: settings.nodeName, endpoints: options.endpoints };
    this.#arpPacing = new ArpPacing(this.#firewall.editsOf('ARP'));
    this.#vouches = new Vouches(this.#firewall);
    for (const family of FAMILIES)
      this.#parts.set(`${family} heartbeats`, heartbeatAnswerParts(family, heartbeatPortOf(settings)));
    this.#pings = new Pings(this.#parts);
    this.#aggregates = new Aggregates(this.#parts);
    this.#egress = new Egress(options, this.#firewall, this.#parts, () => this.#onChange());
    this.#secondLinks = new SecondLinks(options, this.#firewall, this.#parts);
    const onStateChange = (): void => {
      this.#frontends.hasChanged = true;
      this.#onChange();
    };
    this.#proxy = new Proxy(options, { onStateChange, onHealthChange: hooks.onAddressChange });
    this.#tunnel = new Tunnel(options);
    this.guard = {
      expiry,
      hold: (place, seconds) => this.#hold(place, 1, seconds),
      release: (place) => void this.#hold(place, -1, 0),
      readEarlier: (family) => this.#firewall.readGuarded(family),
      wasEarlierSilent: () => this.#firewall.guardsWithoutVouching(),
    };
  }

  get silentPods(): SilentPod[] | undefined {
    return this.#silentPods.reported;
  }

  async start(onChange: () => void, signal: AbortSignal): Promise<void> {
    this.#onChange = onChange;
    // The followers start first, so that no scrape finds the traffic counters missing.
    for (const each of this.#followers) each.start(signal);
    await Promise.all([this.#firewall.probe(), this.#proxy.start(signal)]);
    const jobs = {
      hazards: () => this.#lookForHazards(),
      kernel: () => this.#retryRefused(),
      audit: () => this.#firewall.audit(),
    };
    const queue = new Queue('checks', Object.keys(jobs).length, this.#options.log);
    queue.start((job) => jobs[job as keyof typeof jobs](), signal);
    for (const [job, ms] of Object.entries(EVERY_MS)) queue.addEvery(job, ms, signal);
    queue.add('hazards');
    this.#firewall.watch(() => queue.add('audit'), signal);
    for (const part of [this.#egress, this.#secondLinks]) part.start(signal);
    reportCounters((family) => this.#firewall.counters(family));
  }

  async apply(changes: DataplaneChanges, announce: (affected: string[]) => Promise<void>): Promise<Applied> {
    if (changes.tunnel) [this.#tunnelPlan, this.#isTunnelDue] = [changes.tunnel.plan, true];
    if (changes.egress) this.#egress.setPods(changes.egress.pods);
    if (this.#egress.setBusy(this.#sizeOf(changes) > LARGE_CHANGE)) {
      this.#egress.finish();
      await this.#firewall.commit((family) => this.#isInUse(family));
      this.#onChange();
    }
    const proxied = await this.#writeRules(changes);
    const isCurrent = this.#proxyState.isCurrent && !this.#firewall.isBehind;
    await announce([...proxied, ...this.#takeGuardChanges()]);
    if (this.#isTunnelDue) await this.#setTunnel();
    this.#isTunnelDue = false;
    await this.#dropGuards();
    return { isCurrent, failure: this.#firewall.failure };
  }

  #sizeOf({ claims, vips, denied }: DataplaneChanges): number {
    const lists = [...claims].flatMap(([key, now]) => [now?.listeners ?? [], this.#rules.listenersOf(key)]);
    return lists.reduce(
      (sum, each) => sum + each.length + (each[0]?.passes?.length ?? 0),
      vips.size + (denied?.size ?? 0) * DENY_PAGE_SIZE,
    );
  }

  #isInUse(family: Family): boolean {
    const parts = [this.#rules, this.#egress];
    return (
      this.#families.has(family) || this.#bfdFamilies.includes(family) || parts.some((part) => part.isInUse(family))
    );
  }

  /** Writes the changes to nftables. If the frontends changed, returns the VIPs that HAProxy serves or served. */
  async #writeRules({ claims, vips, denied, host }: DataplaneChanges): Promise<string[]> {
    if (host) {
      this.#rules.setHost(host);
      this.#ownPlaces = host.ownPlaces ?? [];
      this.#pings.setOwnAddresses(host.addresses);
      this.#secondLinks.set(host.secondLinks);
      this.#egress.setHost(host);
      this.#bfdFamilies = host.bfdFamilies ?? [];
      for (const family of FAMILIES)
        this.#parts.set(`${family} BFD`, this.#bfdFamilies.includes(family) ? bfdParts(family) : undefined);
    }
    for (const [key, vip] of vips) this.#setVip(key, vip);
    for (const [key, forwarding] of claims) {
      this.#rules.setClaim(key, forwarding?.listeners);
      this.#frontends.set(key, forwarding?.frontends);
      this.#pings.setClaim(key, forwarding?.admissions);
    }
    for (const [name, page] of denied ?? []) this.#denyLists.setPage(name, page);
    for (const part of [this.#pings, this.#denyLists, this.#aggregates, this.#egress]) part.finish();
    const proxied = this.#frontends.hasChanged ? this.#applyFrontends() : [];
    const isInUse = (family: Family): boolean => this.#isInUse(family);
    for (const key of [...vips.keys(), ...proxied]) this.#vouch(key);
    this.#vouches.setOwn(this.#ownPlaces, isInUse);
    await this.#ownFlows.prepare();
    // Deleting an unused family's table loses its counters, so read them first.
    if (FAMILIES.some((family) => this.#firewall.canGuard(family) && !isInUse(family))) await this.#traffic.tryToRead();
    do {
      if (this.#refusalsChanged) for (const each of [this.#rules, this.#parts]) each.reconsider();
      this.#refusalsChanged = false;
      this.#rules.finish(!this.#firewall.gaps.dup);
      if (!(await this.#firewall.commit(isInUse))) this.#refusalsChanged = true;
    } while (this.#refusalsChanged);
    if (this.#denyLists.isBehind) this.#onChange();
    return proxied;
  }

  async #dropGuards(): Promise<void> {
    const dropped = this.#guardsToDrop.splice(0);
    for (const address of dropped) this.#guard(address, -1);
    if (dropped.length > 0) await this.#firewall.updateGuard(0);
    if (!this.#firewall.isBehind) for (const each of [...this.#followers, this.#egress]) each.follow();
    // A table cannot be deleted while it guards an address, so an unused family needs another pass.
    if (dropped.some(({ family }) => !this.#families.has(family))) this.#onChange();
  }

  async renew(): Promise<void> {
    await this.#firewall.updateGuard(Infinity);
    if (!this.#whyTunnelUnguarded()) await this.#tunnel.renew();
  }

  servingOf(address: Address): Serving {
    return {
      fitness: this.#fitnessFor(address),
      whyUnguarded: this.#firewall.gaps.guard?.[address.family],
      isProxied: this.#proxy.serves(address),
      backends: this.#proxy.healthOn(address),
    };
  }

  report(): ReturnType<Dataplane['report']> {
    const closed = [...this.#rules.closed, ...this.#parts.closed]
      .slice(0, MOST_HAZARDS)
      .map(([name, why]) => `${name}: ${why}`);
    const hazards = { ...this.#hazards, refusedListeners: closed };
    const kernel = { ...this.#firewall.gaps, tunnel: this.#tunnel.failure };
    return {
      kernel,
      hazards,
      proxy: this.#proxy.up,
      refusals: this.#proxy.refusals,
      secondLinks: this.#secondLinks.report,
      exhausted: this.#egress.exhausted,
    };
  }

  #setTunnel(): Promise<void> {
    return this.#tunnel.set(this.#tunnelPlan, this.#whyTunnelUnguarded());
  }

  #fitnessFor(address: Address): Fitness {
    if (!this.#firewall.canGuard(address.family)) return 'unguarded';
    if (this.#proxyState.awaited.has(address.text) && !this.#held.has(address.text)) return 'starting';
    if (this.#proxy.serves(address)) return this.#proxy.up ? 'fit' : 'proxyDown';
    return this.#vips.get(address.text)?.isForwarded === false ? 'notForwarding' : 'fit';
  }

  #setVip(key: string, vip: ServedVip | undefined): void {
    const before = this.#vips.get(key);
    if (vip) this.#vips.set(key, vip);
    else this.#vips.delete(key);
    if (!vip !== !before) this.#families.add((vip ?? before)!.address.family, vip ? 1 : -1);
    if (vip?.isGuarded && !before?.isGuarded) this.#guard(vip.address, 1);
    if (before?.isGuarded && !vip?.isGuarded) this.#guardsToDrop.push(before.address);
    const set = vip?.isStatic ? 'static_vips' : vip?.isRouted && 'bgp_vips';
    this.#parts.set(key, vip && set ? addressParts(vip.address, set) : undefined);
    this.#parts.set(`${key} elsewhere`, vip?.isLeftToOthers ? addressParts(vip.address, 'left_to_others') : undefined);
    this.#aggregates.replace(before?.aggregates, vip?.aggregates);
    const address = (vip ?? before)?.address;
    if (address) this.#arpPacing.set(address, before?.announcementsPerSecond, vip?.announcementsPerSecond);
    this.#egress.setVip(key, vip);
    this.#pings.setVip(key, vip);
    this.#denyLists.setVip(key, vip);
    if (vip?.hasRole !== before?.hasRole) this.#frontends.noteRole(key);
  }

  /** The tunnel needs the rules of every family, or else any packet at all could enter the node through it. */
  #whyTunnelUnguarded(): string | undefined {
    const family = this.#tunnelFamilies.find((each) => !this.#firewall.canGuard(each));
    return family && `the ${family} rules that guard it cannot be installed`;
  }

  #vouch(key: string): void {
    const vip = this.#vips.get(key);
    this.#vouches.update(key, vip, vip?.isForwarded !== false || this.#proxy.serves(vip.address));
  }

  #guard(address: Address, change: 1 | -1): void {
    if (this.#firewall.guard(address, change)) this.#flows.noteGuard(address);
  }

  async #hold(place: AddressOnLink, change: 1 | -1, seconds: number): Promise<void> {
    const { address } = place;
    if (this.#held.add(address.text, change)) this.#frontends.noteRole(address.text);
    this.#guard(address, change);
    this.#firewall.answerAt(place, change);
    this.#vouches.hold(place, change);
    this.#vouch(address.text);
    await this.#firewall.updateGuard(seconds);
    this.#onChange();
  }

  /** Returns the addresses that HAProxy serves or served. */
  #applyFrontends(): string[] {
    const before = this.#proxy.addresses;
    const hasRole = ({ text }: Address): boolean => this.#held.has(text) || !!this.#vips.get(text)?.hasRole;
    const { redirects, ...state } = this.#proxy.apply(this.#frontends.take(hasRole));
    this.#proxyState = state;
    this.#rules.setRedirects(redirects);
    return [...before, ...this.#proxy.addresses];
  }

  /** The addresses of each family whose table has come or gone since the last call. */
  #takeGuardChanges(): string[] {
    return FAMILIES.flatMap((family) => {
      if (this.#couldGuard[family] === this.#firewall.canGuard(family)) return [];
      this.#couldGuard[family] = !this.#couldGuard[family];
      return [...this.#vips].flatMap(([key, { address }]) => (address.family === family ? key : []));
    });
  }

  #firewallHooks(): FirewallHooks {
    return {
      onDamage: () => {
        this.#options.log.warn('the nftables rules were changed from outside, and are being restored');
        repairs.inc({ what: 'rules' });
      },
      onRestored: () => {
        for (const each of [this.#flows, this.#ownFlows]) each.recheck();
      },
      onLost: () => {
        void this.#setTunnel();
        this.#onChange();
      },
    };
  }

  async #lookForHazards(): Promise<void> {
    const closedChains = (await this.#firewall.closedChains()).slice(0, MOST_HAZARDS);
    const oldProxy = await (this.#oldProxy ??= outdatedHaproxy());
    this.#hazards = { closedChains, ipvsAnswersArp: ipvsAnswersArp(), oldProxy };
    this.#options.hooks.onProgress();
  }

  /** Retries what the kernel has refused, as a module may have been loaded or memory freed since. */
  async #retryRefused(): Promise<void> {
    const refused = this.#tunnelFamilies.map((family) => this.#firewall.gaps.guard?.[family]).find(Boolean);
    await this.#tunnel.retry(this.#tunnelPlan, this.#tunnelPlan ? this.#whyTunnelUnguarded() : refused);
    if (!(await this.#firewall.forgetRefusals())) return;
    this.#refusalsChanged = true;
    this.#onChange();
  }
}
