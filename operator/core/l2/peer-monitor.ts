import type { Address } from '../../api/values/address.ts';
import { ringAfter, Rotation } from '../../lib/rotation.ts';
import { ArpCheck } from './arp-check.ts';
import type { Heartbeats, Misses } from './heartbeats.ts';
import { type SegmentContext, nodeAt, roundsFor, roundsIn, roundsUntilSilent } from './segment-context.ts';
import { ARP, HEARTBEATS, MONITOR, ROUNDS } from './timings.ts';
import { type ArpAction, BROADCAST_MAC, type WatcherFinding, type Frame } from './types.ts';

interface MonitoredNode {
  name: string;
  address: Address;
  arpAddress: Address;
  /** The MAC that last answered. */
  mac: string;
  /** Whether this agent has ever sent the node a heartbeat. */
  isTried?: boolean;
  /** When a watcher last reported the node as silent. `reporters` are those whose report has been checked. */
  reportedAt: number;
  reporters: Set<string>;
  /** When this agent last broadcast a finding about the node. */
  publishedAt: number;
}

/** How a node that has not answered is being checked. `called` means that a watcher has reported it as silent. */
type NodeCheck = { by: 'heartbeat' | 'called'; misses: Misses } | { by: 'arp'; check?: ArpCheck };

/** After this many unanswered rounds, one more node is watched beyond the missing one, as whole racks can fail. */
const PASS_OVER_ROUNDS = 2;

/**
 * Finds the backend nodes on a link that have died. A node watches only the few that follow it by name, and broadcasts
 * what it finds. The others check a finding once, and otherwise leave the node alone, as each new watcher costs it an
 * ARP exchange.
 */
export class PeerMonitor {
  readonly #context: SegmentContext;
  readonly #heartbeats: Heartbeats;
  /** The backend nodes by address, in the order of their names, starting after this node's. */
  #nodes = new Map<string, MonitoredNode>();
  #byArpAddress = new Map<string, MonitoredNode>();
  /** The nodes that this one watches: the next few by name that answer, and the silent ones between them. */
  #watched = new Set<MonitoredNode>();
  readonly #checks = new Map<MonitoredNode, NodeCheck>();
  readonly #silent = new Rotation<MonitoredNode>();
  readonly #spotChecks = new Rotation<MonitoredNode>();
  #spotCheckAt?: number;
  #sweptAt = -Infinity;
  #arpTurns = 0;

  constructor(context: SegmentContext, heartbeats: Heartbeats) {
    this.#context = context;
    this.#heartbeats = heartbeats;
  }

  get isBusy(): boolean {
    return this.#checks.size > 0;
  }

  get size(): number {
    return this.#nodes.size;
  }

  /** Call it when the neighbours change. */
  configure(): void {
    const { node: self, family, neighbours } = this.#context;
    const names = neighbours.backendFamilies.includes(family) ? [...neighbours.nodes.keys()].sort() : [];
    const ring = ringAfter(self, names).flatMap((name): MonitoredNode[] => {
      const { mac, heartbeatAt, arpAt } = neighbours.nodes.get(name)!;
      const [address, arpAddress] = [heartbeatAt[family], arpAt[family]];
      if (!address || !arpAddress) return [];
      const known = this.#nodes.get(address.text);
      if (known?.name === name) return [Object.assign(known, { arpAddress })];
      return [{ name, address, arpAddress, mac, reportedAt: -Infinity, reporters: new Set(), publishedAt: -Infinity }];
    });
    const kept = new Set(ring);
    for (const node of this.#nodes.values()) if (!kept.has(node)) this.#forget(node);
    for (const node of ring) this.#spotChecks.add(node);
    this.#nodes = new Map(ring.map((node) => [node.address.text, node]));
    this.#byArpAddress = new Map(ring.map((node) => [node.arpAddress.text, node]));
  }

  /** Call it when the link is no longer in use. */
  close(): void {
    for (const node of this.#nodes.values()) this.#forget(node);
  }

  hear({ mac, kind, address, asksFor, finding }: Frame, now: number): void {
    const reporter = finding && nodeAt(this.#context, mac);
    const subject = reporter && this.#nodes.get(asksFor?.text ?? '');
    if (subject) return this.#hearFinding(subject, reporter, finding, now);
    const node = (kind === 'vouch' ? this.#nodes : this.#byArpAddress).get(address?.text ?? '');
    const { answerers } = this.#heartbeats;
    if (node && kind === 'vouch') {
      const check = this.#checks.get(node);
      if (check?.by === 'heartbeat') this.#heartbeats.noteAnswer(node.name, Math.max(0, check.misses.rounds - 1), now);
      // The reply counts even if it comes from a MAC that no BerthNode reports.
      answerers.add(node.name, 'node');
      node.mac = mac;
      this.#markAlive(node, now);
    } else if (node && kind === 'answer' && !answerers.has(node.name, 'node')) {
      if (this.#checks.has(node)) answerers.noteArpAnswer(mac, 'node', now);
      if (!this.#isLeftToOthers(node, now)) this.#markAlive(node, now);
    }
  }

  /** The nodes that have just missed a heartbeat. */
  *missing(): Generator<string> {
    for (const [{ name }, check] of this.#checks) if (check.by === 'heartbeat' && check.misses.rounds === 0) yield name;
  }

  /** Sends a watched node a heartbeat out of turn. */
  check(name: string, now: number): void {
    for (const node of this.#watched) if (node.name === name && !this.#silent.has(node)) this.#send(node, now);
  }

  /** Sends the watched nodes a heartbeat if `isTurn`. Where both families are watched, each has every other beat. */
  beat(now: number, isTurn: boolean): void {
    if (this.#nodes.size === 0) return;
    const own = isTurn ? this.#updateWatched() : [];
    for (const node of own) this.#send(node, now, this.#watched.size > MONITOR.successors);
    const silent = this.#silent.next();
    if (silent) this.#poll(silent, now);
    if (now < (this.#spotCheckAt ??= now + MONITOR.spotCheckMs)) return;
    this.#spotCheckAt = now + MONITOR.spotCheckMs;
    const other = this.#spotChecks.next()!;
    if (this.#watched.has(other) || this.#silent.has(other) || this.#checks.has(other)) return;
    this.#send(other, now);
    if (!this.#checks.has(other)) this.#checks.set(other, { by: 'arp' });
  }

  /** Sends an ARP request to one node that has never answered a heartbeat. Returns false if there is none. */
  takeArpTurn(now: number): boolean {
    const nodes = [...new Set([...this.#watched, ...this.#silent])].filter(
      (node) =>
        !this.#heartbeats.answerers.has(node.name, 'node') &&
        !this.#checks.has(node) &&
        !this.#isLeftToOthers(node, now),
    );
    const node = nodes[this.#arpTurns++ % nodes.length];
    if (!node) return false;
    const isSent = this.#context.arp.send(this.#questionFor(node), 'needed', now);
    if (isSent && !this.#silent.has(node)) this.#checks.set(node, { by: 'arp' });
    return true;
  }

  round(now: number, due: number): void {
    if (this.#checks.size === 0) return;
    for (const [node, check] of this.#checks) if (this.#ask(node, check, now, due)) this.#markSilent(node, now);
    const before = this.#watched;
    for (const node of this.#updateWatched()) if (!before.has(node)) this.#send(node, now, true);
  }

  /** Returns true once the node counts as silent. */
  #ask(node: MonitoredNode, check: NodeCheck, now: number, due: number): boolean {
    if (check.by === 'arp') {
      const rounds = roundsUntilSilent(this.#context) + roundsIn(this.#context, ARP.retries * ARP.retryMs);
      check.check ??= new ArpCheck(this.#context, this.#heartbeats.health);
      return check.check.round(this.#questionFor(node), { rounds, questions: ARP.retries }, now);
    }
    const { by, misses } = check;
    if (this.#heartbeats.isCutOff(node.name, now)) return !this.#checks.delete(node);
    const rounds = by === 'called' ? roundsFor(this.#context, ROUNDS.confirm) : roundsUntilSilent(this.#context);
    const patience = this.#heartbeats.roundsUntilDead(node.mac, rounds, now);
    misses.rounds ||= 1;
    if (misses.rounds >= patience) return true;
    if (by === 'heartbeat') this.#heartbeats.pursue(node, misses, { patience, due }, now);
    else {
      this.#heartbeats.send(node, HEARTBEATS.mostCopies);
      misses.rounds++;
    }
    return false;
  }

  /** Updates the nodes that this one watches, and returns those that are not silent. */
  #updateWatched(): MonitoredNode[] {
    const own: MonitoredNode[] = [];
    let left: number = MONITOR.successors;
    for (const node of this.#nodes.values()) {
      const check = this.#checks.get(node);
      const isMissing = this.#silent.has(node) || (check?.by === 'heartbeat' && check.misses.rounds > PASS_OVER_ROUNDS);
      own.push(node);
      if (!isMissing && --left === 0) break;
    }
    this.#watched = new Set(own);
    return own.filter((node) => !this.#silent.has(node));
  }

  /**
   * Sends a heartbeat, and starts a check if a reply is expected. `isPresumed` expects one from a node that was never
   * asked too. It is set for the nodes beyond one that has stopped answering.
   */
  #send(node: MonitoredNode, now: number, isPresumed = false): void {
    const check = this.#checks.get(node);
    if (check && check.by !== 'arp') return;
    this.#heartbeats.send(node);
    const shouldAnswer = this.#heartbeats.answerers.has(node.name, 'node') || (isPresumed && !node.isTried);
    node.isTried = true;
    if (shouldAnswer && !this.#heartbeats.isCutOff(node.name, now))
      this.#checks.set(node, { by: 'heartbeat', misses: { rounds: 0 } });
  }

  /** Asks a silent node whether it is back. A finding is a broadcast heartbeat, so it also reaches a new MAC. */
  #poll(node: MonitoredNode, now: number): void {
    if (this.#isLeftToOthers(node, now)) return;
    if (this.#watched.has(node) && now - node.publishedAt >= MONITOR.findingEveryMs) this.#publish(node, 'silent', now);
    else this.#heartbeats.send(node);
  }

  #hearFinding(node: MonitoredNode, reporter: string, finding: WatcherFinding, now: number): void {
    if (finding === 'back') {
      node.reportedAt = -Infinity;
      if (this.#watched.has(node)) this.#heartbeats.send(node);
      else if (node.reporters.size > 0) this.#markAlive(node, now);
      return node.reporters.clear();
    }
    if (!this.#isReportedSilent(node, now)) node.reporters.clear();
    node.reportedAt = now;
    if (node.reporters.has(reporter)) return;
    node.reporters.add(reporter);
    if (this.#silent.has(node) || this.#checks.get(node)?.by === 'called') return;
    // A watched node that has never answered may only be behind a filter, so it gets the usual check.
    if (this.#watched.has(node)) return this.#send(node, now);
    this.#heartbeats.send(node);
    this.#checks.set(node, { by: 'called', misses: { rounds: 0 } });
  }

  #isLeftToOthers(node: MonitoredNode, now: number): boolean {
    return !this.#watched.has(node) && this.#isReportedSilent(node, now);
  }

  #isReportedSilent({ reportedAt }: MonitoredNode, now: number): boolean {
    return now - reportedAt < MONITOR.findingLastsMs;
  }

  #markSilent(node: MonitoredNode, now: number): void {
    this.#checks.delete(node);
    this.#silent.add(node);
    this.#notifyHost(node, true);
    if (this.#watched.has(node)) this.#publish(node, 'silent', now);
  }

  /** Nodes often return together, so when one has, the other nodes that were reported silent from here are asked. */
  #markAlive(node: MonitoredNode, now: number): void {
    this.#checks.delete(node);
    if (!this.#silent.delete(node)) return;
    this.#notifyHost(node, false);
    if (node.publishedAt === -Infinity) return;
    this.#publish(node, 'back', now);
    node.publishedAt = -Infinity;
    if (this.#sweptAt === now) return;
    this.#sweptAt = now;
    for (const other of this.#silent) if (other.publishedAt > -Infinity) this.#heartbeats.send(other);
  }

  #forget(node: MonitoredNode): void {
    for (const set of [this.#checks, this.#watched, this.#spotChecks]) set.delete(node);
    this.#heartbeats.answerers.forget(node.name, ['node']);
    if (this.#silent.delete(node)) this.#notifyHost(node, false);
  }

  #questionFor({ arpAddress, name }: MonitoredNode): ArpAction {
    const { link, neighbours } = this.#context;
    return { do: 'ask', link, address: arpAddress, to: neighbours.nodes.get(name)?.mac };
  }

  #publish(node: MonitoredNode, finding: WatcherFinding, now: number): void {
    node.publishedAt = now;
    this.#context.emit({
      do: 'heartbeat',
      link: this.#context.link,
      address: node.address,
      to: BROADCAST_MAC,
      finding,
    });
  }

  #notifyHost({ name, address }: MonitoredNode, isSilent: boolean): void {
    this.#context.emit({ do: 'peer', link: this.#context.link, address, node: name, isSilent });
  }
}
