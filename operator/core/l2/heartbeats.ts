import type { Address } from '../../api/values/address.ts';
import { Answerers, type Capacity } from './answerers.ts';
import type { ArpPurpose } from './arp-budget.ts';
import { type HealthMark, LinkHealth } from './link-health.ts';
import { type SegmentContext, nodeAt, roundsFor, roundsIn } from './segment-context.ts';
import { ARP, HEARTBEATS, ROUNDS, WAITS_MS } from './timings.ts';
import { BROADCAST_MAC } from './types.ts';

/** An address that a node should answer for, and the MAC that it last answered from. */
export interface HeartbeatTarget {
  address: Address;
  mac: string;
}

/** A run of unanswered heartbeats. */
export interface Misses {
  rounds: number;
  /** The link's counts of received frames when the witnesses were first asked. */
  mark?: HealthMark;
}

/** What is known of the round trip to another node. */
interface HeartbeatPath {
  /** The moving average of lost heartbeats. `lossyAt` is when it was last above `HEARTBEATS.lossyAbove`. */
  loss: number;
  lossyAt: number;
  repliedAt: number;
  introducedAt: number;
}

/** Caps the losses that one reply can add to the average, so that one pause does not make a link count as lossy. */
const MOST_LOSSES_AT_ONCE = 4;

/** The unanswered round in which `pursue` sends an ARP request. Even a lossy path rarely gets this far. */
const INTRODUCTION_ROUND = 3;

/** Decides when a holder or a backend node has fallen silent. It counts the rounds that ran, never elapsed time. */
export class Heartbeats {
  readonly answerers: Answerers;
  readonly health: LinkHealth;
  readonly #context: SegmentContext;
  /** By node. */
  readonly #paths = new Map<string, HeartbeatPath>();

  constructor(context: SegmentContext, saved: Set<string>) {
    this.#context = context;
    this.answerers = new Answerers(context, saved);
    this.health = new LinkHealth(context, this.answerers);
  }

  send({ address, mac }: HeartbeatTarget, copies = 1): void {
    const { link, emit } = this.#context;
    for (let left = copies; left > 0; left--) emit({ do: 'heartbeat', link, address, to: mac });
  }

  /** Whether this node's own link is in doubt, so that the silence of `node` proves nothing. */
  isCutOff(node: string | undefined, now: number): boolean {
    return this.health.wasAlone(now, this.#paths.get(node ?? '')?.repliedAt) && this.health.hasWitnessBesides(node);
  }

  /** Updates the loss average for a node that has answered after `missedRounds` unanswered rounds. */
  noteAnswer(node: string, missedRounds: number, now: number): void {
    const path = this.#pathTo(node);
    path.loss += (Math.min(missedRounds, MOST_LOSSES_AT_ONCE) - path.loss) * HEARTBEATS.lossWeight;
    if (path.loss > HEARTBEATS.lossyAbove) path.lossyAt = now;
  }

  noteVouch(node: string, capacity: Capacity, now: number): void {
    this.answerers.add(node, capacity);
    this.#pathTo(node).repliedAt = now;
  }

  forget(node: string): void {
    this.#paths.delete(node);
    this.answerers.forget(node);
  }

  /** How many unanswered rounds make the node at `mac` silent: `rounds`, and more if the path to it is lossy. */
  roundsUntilDead(mac: string | undefined, rounds: number, now: number): number {
    const lossyAt = this.#paths.get(nodeAt(this.#context, mac) ?? '')?.lossyAt ?? -Infinity;
    return rounds + (now - lossyAt < WAITS_MS.lossy ? roundsIn(this.#context, WAITS_MS.lossyPatience) : 0);
  }

  /** How many of the `patience` unanswered rounds can count before a witness must have answered. */
  unwitnessed(patience: number): number {
    return Math.max(ROUNDS.failover - ROUNDS.confirm, patience - roundsFor(this.#context, ROUNDS.confirm));
  }

  /**
   * Sends one round of heartbeats to a node that has stopped answering, or up to `due` rounds if the timer is late. The
   * last rounds of `patience` count only after a witness has answered, so a fault of this node's link, or of all links,
   * makes no node seem dead.
   */
  pursue(target: HeartbeatTarget, misses: Misses, terms: { patience: number; due: number }, now: number): void {
    const { patience, due } = terms;
    const node = nodeAt(this.#context, target.mac);
    const unwitnessed = this.unwitnessed(patience);
    const isWitnessed = !!misses.mark && this.health.worksSince(misses.mark, node);
    const until = Math.max(misses.rounds, Math.min(misses.rounds + due, isWitnessed ? patience : unwitnessed));
    if (!isWitnessed && until > unwitnessed - ROUNDS.witnesses) {
      misses.mark ??= this.health.mark;
      this.health.ask(now);
    }
    if (until === misses.rounds) this.send(target);
    for (; misses.rounds < until; misses.rounds++) {
      this.send(target, Math.min(HEARTBEATS.mostCopies, 2 ** misses.rounds));
      if (misses.rounds % HEARTBEATS.broadcastEvery === 0) this.send({ address: target.address, mac: BROADCAST_MAC });
      if (misses.rounds % ROUNDS.perRank === INTRODUCTION_ROUND && node) this.introduce(node, 'introduction', now);
    }
  }

  /** Sends a node an ARP request, which gives its kernel this node's current MAC. Without that it cannot reply. */
  introduce(node: string, purpose: ArpPurpose, now: number): void {
    const { link, family, neighbours, arp } = this.#context;
    const { mac, arpAt } = neighbours.nodes.get(node) ?? {};
    const [address, path] = [arpAt?.[family], this.#pathTo(node)];
    if (!address || now - path.introducedAt < ARP.retryMs) return;
    if (arp.send({ do: 'ask', link, address, to: mac }, purpose, now)) path.introducedAt = now;
  }

  #pathTo(node: string): HeartbeatPath {
    const path = this.#paths.get(node) ?? {
      loss: 0,
      lossyAt: -Infinity,
      repliedAt: -Infinity,
      introducedAt: -Infinity,
    };
    this.#paths.set(node, path);
    return path;
  }
}
