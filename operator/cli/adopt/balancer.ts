/** The interface through which `berth adopt` controls the other load balancer. */
import type { Service } from '../../api/kubernetes.ts';
import type { Translation } from '../import/translation.ts';
import type { ObjectChange, Stage } from './changes.ts';

export type TheirPool = Translation['pools'][number];

/** A Service, and the pools of the other load balancer that its addresses are from. */
export interface MovingService {
  service: Service;
  pools: TheirPool[];
}

export interface Balancer {
  name: string;
  /** The load balancer's pools, as `berth import` translates them. */
  pools: TheirPool[];
  /** Why the pool's Services can only move all together, or undefined if they can move one by one. */
  whyIndivisible: (pool: TheirPool) => string | undefined;
  /** Preparatory changes, which do not yet affect what the load balancer announces. */
  prepare: (movers: MovingService[]) => ObjectChange[];
  /** Stages that make the load balancer stop announcing the Services. They run after the adopt label is `true`. */
  letGo: (movers: MovingService[]) => Stage[];
  /** Stages that make the load balancer announce the Services again, while Berth still announces them. */
  takeBack: (movers: MovingService[]) => Stage[];
  /** Advice for the user if the load balancer keeps answering for an address after `letGo`. */
  stillAnsweringAdvice: string;
}
