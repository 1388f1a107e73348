import { PROBES, type Timings } from './timings.ts';
import type { PeerLiveness } from './peer-liveness.ts';
import type { Action } from './types.ts';

/** What the two roles on one link have in common. */
export interface Context {
  node: string;
  link: number;
  timings: Timings;
  /** The time between rounds. It is below `retryMs` while some address must fail over faster than that allows. */
  roundMs: number;
  liveness: PeerLiveness;
  emit: (action: Action) => void;
}

/** How many rounds last as long as that many probes at `retryMs`, so that one pool's haste shortens no other's wait. */
export const roundsFor = ({ timings, roundMs }: Context, probes: number): number =>
  Math.ceil((probes * timings.retryMs) / roundMs);

/** How many probes in a row must go unanswered before a machine counts as silent. */
export const probesUntilSilent = ({ timings, roundMs }: Context, failoverMs = timings.failoverMs): number =>
  Math.max(PROBES.failover, Math.ceil(failoverMs / roundMs));
