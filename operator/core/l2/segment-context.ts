import type { Family } from '../../api/values/address.ts';
import type { ArpBudget } from './arp-budget.ts';
import { ROUNDS, type Timings } from './timings.ts';
import type { Action, Neighbours } from './types.ts';

/** What all parts of the protocol share, for one family on one link. */
export interface SegmentContext {
  node: string;
  link: number;
  family: Family;
  timings: Timings;
  /** The time between rounds. It is below `retryMs` while some address must fail over faster than that allows. */
  roundMs: number;
  neighbours: Neighbours;
  /** All ARP and neighbour discovery frames are sent through this budget. */
  arp: ArpBudget;
  emit: (action: Action) => void;
}

/** The name of the node that has the MAC, if any. */
export const nodeAt = ({ neighbours }: SegmentContext, mac: string | undefined): string | undefined =>
  mac === undefined ? undefined : neighbours.nodeByMac.get(mac);

/** Converts rounds of `retryMs` to rounds of `roundMs`, so that one pool's fast failover shortens no other's wait. */
export const roundsFor = ({ timings, roundMs }: SegmentContext, rounds: number): number =>
  Math.ceil((rounds * timings.retryMs) / roundMs);

export const roundsIn = ({ roundMs }: SegmentContext, ms: number): number => Math.ceil(ms / roundMs);

/** How many rounds of heartbeats must go unanswered before a node counts as silent. */
export const roundsUntilSilent = (context: SegmentContext, failoverMs = context.timings.failoverMs): number =>
  Math.max(ROUNDS.failover, roundsIn(context, failoverMs));
