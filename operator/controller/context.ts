import type { Classes } from '../api/requests/service-request.ts';
import type { Client } from '../kube/client.ts';
import type { Term } from '../kube/election.ts';
import type { Events } from '../kube/events.ts';
import type { OperatorSettings } from '../kube/operator.ts';
import type { Logger } from '../lib/log.ts';
import type { Acknowledgements } from './cache/acknowledgements.ts';
import type { Cluster } from './cache/cluster.ts';
import type { DepartedPods } from './cache/departed-pods.ts';

export interface ControllerSettings extends OperatorSettings, Classes {
  serveTencentClb: boolean;
  electionNamespace: string;
  electionSeconds: number;
  clusterName?: string;
  auditSeconds: number;
  rebalanceSeconds: number;
  podRanges?: string[];
}

/**
 * What the reconcilers of one term share. They communicate only through the caches: none calls another or fills
 * another's queue.
 */
export interface Context {
  settings: ControllerSettings;
  term: Term;
  log: Logger;
  client: Client;
  events: Events;
  cluster: Cluster;
  acknowledgements: Acknowledgements;
  departedPods: DepartedPods;
}

/** The pod CIDRs, from the Nodes and from the controller's settings. */
export const podRangesOf = ({ cluster, settings }: Context): string[] => [
  ...cluster.registry.members.flatMap((node) => node.podRanges ?? []),
  ...(settings.podRanges ?? []),
];
