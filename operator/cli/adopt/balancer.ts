/** What `berth adopt` needs of the load balancer that has the Services. */
import type { Service } from '../../api/kubernetes.ts';
import type { Translation } from '../import/translation.ts';
import type { Change, Stage } from './changes.ts';

export type TheirPool = Translation['pools'][number];

/** A Service, and the pools of the other load balancer that its addresses are from. */
export interface Mover {
  service: Service;
  pools: TheirPool[];
}

export interface Balancer {
  name: string;
  /** As `berth import` translates them. */
  pools: TheirPool[];
  /** Why it can let go of nothing less than this whole pool, if that is so. */
  whyWhole: (pool: TheirPool) => string | undefined;
  /** Changes that alter nothing yet. */
  prepare: (movers: Mover[]) => Change[];
  /** Has it stop announcing, once the Services have the label with `true`. */
  letGo: (movers: Mover[]) => Stage[];
  /** Has it announce again, while Berth still does. */
  takeBack: (movers: Mover[]) => Stage[];
  /** What to do if it goes on answering. */
  ifItHoldsOn: string;
}
