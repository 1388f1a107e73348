/** Chooses the backends of a listener that Berth forwards itself. */
import type { ClaimRules, Forwarding } from '../../api/claim.ts';
import type { SlotTable } from '../../api/entry.ts';
import { type Address, type Family, parseAddress } from '../../api/values/address.ts';
import { activeAmong, tableIdsOf } from '../../core/forwarding/endpoints.ts';
import type { BackendNode, SearchView } from '../../core/forwarding/search.ts';
import { ascending } from '../../lib/ascending.ts';
import { shortHash } from '../../lib/hash.ts';
import type { Evictions } from '../derived/evictions.ts';
import { preferring, type Target } from './targets.ts';

/** Kubernetes' default timeout for session affinity. */
const AFFINITY_SECONDS = 10_800;

/** The nodes that a direct Service's packets are handed among. */
export interface DirectRoute extends SearchView {
  seed: number;
  affinitySeconds?: number;
  /** Only the client's address is hashed, so that one node sees and counts all of its connections. */
  byClient?: boolean;
  nodes: (BackendNode & { via: Address })[];
  table?: SearchView['table'] & { digest: string };
}

export interface BackendChoice {
  /** Where new flows go. */
  targets: Target[];
  /** Where new flows from outside the cluster go instead, if they must stay on this node and it has a backend. */
  localTargets: Target[];
  /** The backends whose existing UDP flows are kept. */
  lasting: Target[];
  route?: DirectRoute;
}

export type LivenessLookup = Pick<Evictions, 'livenessOf'>;

export const affinitySecondsOf = (forwarding: Forwarding | undefined): number | undefined =>
  forwarding?.affinity ? (forwarding.affinitySeconds ?? AFFINITY_SECONDS) : undefined;

/** Caches `resolveTable`, so that a claim's slot table is resolved once for all its ports. */
const tables = new WeakMap<ClaimRules, DirectRoute['table']>();

/** The slot table with node names for holder indexes. Services with the same layout get one digest, and share rules. */
function resolveTable(status: ClaimRules, { slots, holders, ranges: stored }: SlotTable): DirectRoute['table'] {
  if (tables.has(status)) return tables.get(status);
  const servingPods = new Set(status.backends?.flatMap((each) => (each.state === 'NotReady' ? [] : tableIdsOf(each))));
  const serves = holders.map(({ pods }) => pods.some((pod) => servingPods.has(pod)));
  const namesOf = (indexes: number[]): string[] => indexes.map((index) => holders[index]?.node ?? '');
  const ranges = stored.map(([first = 0, ...listed]) => ({
    first,
    holders: namesOf(listed),
    serving: namesOf(listed.filter((index) => serves[index])),
  }));
  return tables.set(status, { slots, ranges, digest: shortHash(JSON.stringify([slots, ranges]), 20) }).get(status);
}

export function chooseBackends(
  all: Target[],
  status: ClaimRules,
  { self, family }: { self: string; family: Family },
  evictions: LivenessLookup,
): BackendChoice {
  const { forwarding } = status;
  const serving = preferring(all, 'healthy').filter(({ state }) => state !== 'NotReady');
  const active = activeAmong(serving);
  const living = active.filter(({ node, via }) => evictions.livenessOf(node, via) === 'up');
  // If every active backend is on an evicted node, evictions are ignored, as they would help nobody.
  const livenessOf = ({ node, via }: Pick<Target, 'node' | 'via'>): string =>
    living.length > 0 ? evictions.livenessOf(node, via) : 'up';
  const targets = preferring(living.length > 0 ? living : active, 'hinted');
  const lasting = serving.filter((target) => livenessOf(target) !== 'dead');
  if (forwarding?.mode !== 'Direct' || forwarding.seed === undefined) {
    const localTargets = forwarding?.local ? activeAmong(serving.filter(({ local }) => local)) : [];
    return { targets, localTargets, lasting };
  }

  const nodes = new Map<string, DirectRoute['nodes'][number]>();
  const former = (status.formerNodes ?? [])
    .map(({ node, via }) => ({ node, via: parseAddress(via) }))
    .filter(({ via }) => via?.family === family);
  for (const { node: name, via } of [...former, ...all])
    if (name && via) nodes.set(name, { name, via, isReady: false, isDown: livenessOf({ node: name, via }) !== 'up' });
  for (const { node = '' } of active) if (nodes.has(node)) nodes.get(node)!.isReady = true;
  for (const node of status.awaitedOwners ?? []) if (nodes.has(node)) nodes.get(node)!.isAwaited = true;
  const route = {
    self,
    seed: forwarding.seed,
    affinitySeconds: affinitySecondsOf(forwarding),
    byClient: forwarding.byClient,
    nodes: [...nodes.values()].sort((a, b) => ascending(a.name, b.name)),
    table: status.table && resolveTable(status, status.table),
  };
  return {
    targets,
    localTargets: active.filter(({ local }) => local),
    lasting,
    route: nodes.size > 0 ? route : undefined,
  };
}
