/** The interface through which `berth adopt` controls the other load balancer. */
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
  /** The load balancer's pools, as `berth import` translates them. */
  pools: TheirPool[];
  /** Why the pool's Services can only move all together, or undefined if they can move one by one. */
  whyWhole: (pool: TheirPool) => string | undefined;
  /** Preparatory changes, which do not yet affect what the load balancer announces. */
  prepare: (movers: Mover[]) => Change[];
  /** Stages that make the load balancer stop announcing the Services. They run after the adopt label is `true`. */
  letGo: (movers: Mover[]) => Stage[];
  /** Stages that make the load balancer announce the Services again, while Berth still announces them. */
  takeBack: (movers: Mover[]) => Stage[];
  /** Advice for the user if the load balancer keeps answering for an address after `letGo`. */
  ifItHoldsOn: string;
}
