import type { Address } from '../../api/values/address.ts';
import { Answerers, type Capacity } from './answerers.ts';
import { type HealthMark, LinkHealth } from './link-health.ts';
import { type Context, nodeAt, roundsFor, roundsIn } from './segment-context.ts';
import { ARP, HEARTBEATS, ROUNDS, WAITS_MS } from './timings.ts';
import { EVERYBODY } from './types.ts';

/** An address that a node should answer for, and the MAC that it last answered from. */
export interface HeartbeatTarget {
  address: Address;
  mac: string;
}

/** A run of unanswered heartbeats. */
export interface Misses {
  rounds: number;
  /** What had arrived on the link when the witnesses were first asked. */
  mark?: HealthMark;
}

/** What is known of the way to another node and back. */
interface Path {
  /** The running average of lost heartbeats, and when it was last high. */
  loss: number;
  lossyAt: number;
  vouchedAt: number;
  introducedAt: number;
}

/** One pause of a link must not make it count as lossy. */
const MOST_LOSSES_AT_ONCE = 4;

/** The round of a silence in which the other node is reminded of this node's MAC. It is rare even on a lossy path. */
const INTRODUCTION_ROUND = 3;

/** Decides when a node has fallen silent, be it a holder or a backend node. It counts rounds that ran, never time passed. */
export class Heartbeats {
  readonly answerers: Answerers;
  readonly health: LinkHealth;
  readonly #context: Context;
  /** By node. */
  readonly #paths = new Map<string, Path>();

  constructor(context: Context, saved: Set<string>) {
    this.#context = context;
    this.answerers = new Answerers(context, saved);
    this.health = new LinkHealth(context, this.answerers);
  }

  send({ address, mac }: HeartbeatTarget, copies = 1): void {
    const { link, emit } = this.#context;
    for (let left = copies; left > 0; left--) emit({ do: 'heartbeat', link, address, to: mac });
  }

  /** Whether this node's own link is in doubt, so that the silence of that one proves nothing. */
  isCutOff(node: string | undefined, now: number): boolean {
    return this.health.wasAlone(now, this.#paths.get(node ?? '')?.vouchedAt) && this.health.hasWitnessBesides(node);
  }

  /** A node has answered, after it had left that many rounds unanswered. */
  noteAnswer(node: string, missedRounds: number, now: number): void {
    const path = this.#pathTo(node);
    path.loss += (Math.min(missedRounds, MOST_LOSSES_AT_ONCE) - path.loss) * HEARTBEATS.lossWeight;
    if (path.loss > HEARTBEATS.lossyAbove) path.lossyAt = now;
  }

  noteVouch(node: string, capacity: Capacity, now: number): void {
    this.answerers.add(node, capacity);
    this.#pathTo(node).vouchedAt = now;
  }

  forget(node: string): void {
    this.#paths.delete(node);
    this.answerers.forget(node);
  }

  /** The rounds of silence that the path to a node calls for, where others need `rounds`. */
  patienceWith(mac: string | undefined, rounds: number, now: number): number {
    const lossyAt = this.#paths.get(nodeAt(this.#context, mac) ?? '')?.lossyAt ?? -Infinity;
    return rounds + (now - lossyAt < WAITS_MS.lossy ? roundsIn(this.#context, WAITS_MS.lossyPatience) : 0);
  }

  /** How many rounds of a silence can pass before a witness must have answered. */
  unwitnessed(patience: number): number {
    return Math.max(ROUNDS.failover - ROUNDS.confirm, patience - roundsFor(this.#context, ROUNDS.confirm));
  }

  /**
   * Runs one round of a silence, or up to `due` rounds if it is late. The last rounds of `patience` count only after a
   * witness has answered, so a fault of this node's link, or of all links, makes no node seem dead.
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
      if (misses.rounds % HEARTBEATS.broadcastEvery === 0) this.send({ address: target.address, mac: EVERYBODY });
      if (misses.rounds % ROUNDS.perRank === INTRODUCTION_ROUND && node) this.#introduce(node, now);
    }
  }

  /** A node cannot answer while its kernel has no MAC for this one, or an old one. A question by ARP gives it the right one. */
  #introduce(node: string, now: number): void {
    const { link, family, neighbours, arp } = this.#context;
    const { mac, arpAt } = neighbours.nodes.get(node) ?? {};
    const [address, path] = [arpAt?.[family], this.#pathTo(node)];
    if (!address || now - path.introducedAt < ARP.retryMs) return;
    if (arp.send({ do: 'ask', link, address, to: mac }, 'introduction', now)) path.introducedAt = now;
  }

  #pathTo(node: string): Path {
    const path = this.#paths.get(node) ?? {
      loss: 0,
      lossyAt: -Infinity,
      vouchedAt: -Infinity,
      introducedAt: -Infinity,
    };
    this.#paths.set(node, path);
    return path;
  }
}
