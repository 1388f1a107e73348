/** Chooses the backends of a listener that Berth forwards itself. */
import type { Forwarding } from '../../api/claim.ts';
import type { Address } from '../../api/values/address.ts';
import { activeAmong } from '../../core/forwarding/endpoints.ts';
import type { BackendNode } from '../../core/forwarding/slots.ts';
import { ascending } from '../../lib/ascending.ts';
import type { Evictions } from '../derived/evictions.ts';
import { preferring, type Target } from './targets.ts';

/** The nodes that a direct Service's packets are handed among. */
export interface Route {
  self: string;
  seed: number;
  affinity: boolean;
  nodes: (BackendNode & { via: Address })[];
}

export interface Choice {
  /** Where new flows go. */
  targets: Target[];
  /** Where those go instead that come from outside the cluster, if they must stay on this node and it has a backend. */
  localTargets: Target[];
  /** The backends that keep the UDP flows that they have. */
  lasting: Target[];
  route?: Route;
}

export type LivenessLookup = Pick<Evictions, 'livenessOf'>;

export function chooseBackends(
  all: Target[],
  forwarding: Forwarding | undefined,
  self: string,
  evictions: LivenessLookup,
): Choice {
  const serving = preferring(all, 'healthy').filter(({ state }) => state !== 'NotReady');
  const active = activeAmong(serving);
  const living = active.filter(({ node, via }) => evictions.livenessOf(node, via) === 'up');
  // With no backend left, an eviction would help nobody.
  const livenessOf = ({ node, via }: Target): string => (living.length > 0 ? evictions.livenessOf(node, via) : 'up');
  const targets = preferring(living.length > 0 ? living : active, 'hinted');
  const lasting = serving.filter((target) => livenessOf(target) !== 'dead');
  if (forwarding?.mode !== 'Direct' || forwarding.seed === undefined) {
    const localTargets = forwarding?.local ? activeAmong(serving.filter(({ local }) => local)) : [];
    return { targets, localTargets, lasting };
  }

  const nodes = new Map<string, Route['nodes'][number]>();
  for (const target of all) {
    const { node: name, via } = target;
    if (name && via) nodes.set(name, { name, via, weight: 0, isDown: livenessOf(target) !== 'up' });
  }
  for (const { node = '' } of active) if (nodes.has(node)) nodes.get(node)!.weight++;
  const sorted = [...nodes.values()].sort((a, b) => ascending(a.name, b.name));
  const route = { self, seed: forwarding.seed, affinity: !!forwarding.affinity, nodes: sorted };
  return {
    targets,
    localTargets: active.filter(({ local }) => local),
    lasting,
    route: nodes.size > 0 ? route : undefined,
  };
}
