import { Counter } from 'prom-client';
import { FAMILIES } from '../api/values/address.ts';
import { nodeOfLease } from '../api/agent-report.ts';
import { findCondition } from '../api/conditions.ts';
import { isDrained } from '../core/placement/node-conditions.ts';
import { type Reading, Scraped } from '../lib/metrics.ts';
import type { Cluster } from './cache/cluster.ts';
import { reportClaims } from './claim-metrics.ts';

export const grantedAddresses = new Counter({
  name: 'berth_allocations_total',
  help: 'Addresses granted to claims. Each pod on a shared address counts.',
  labelNames: ['pool'],
});

export const refusals = new Counter({
  name: 'berth_refusals_total',
  help: "Times that a claim's request turned out not to be met.",
  labelNames: ['reason'],
});

const leader = new Scraped('berth_leader', 'Whether this controller leads. Only the leader reports on the cluster.');
const poolAddresses = new Scraped('berth_pool_addresses', 'Addresses that are used or free.', [
  'pool',
  'family',
  'state',
]);
const poolPorts = new Scraped('berth_pool_ports', "Ports that are used or free on the pods' addresses.", [
  'pool',
  'family',
  'state',
]);
const claims = new Scraped('berth_claims', 'Claims, by their Ready condition.', ['ready', 'reason']);
const agents = new Scraped('berth_agents', 'Nodes whose agent has a Lease, by whether it is renewed.', ['state']);
const sessions = new Scraped('berth_bgp_sessions', "BGP sessions, by their state and their BFD's.", [
  'peer',
  'state',
  'bfd',
]);

const flaps = new Scraped('berth_bgp_session_flaps_total', 'Times that a session has gone down.', ['peer', 'node']);
const unavailable = new Scraped('berth_node_unavailable', 'The node is drained, or does not answer.', [
  'node',
  'reason',
]);

function usage({ pools }: Cluster, fields: { used: 'used' | 'portsUsed'; free: 'free' | 'portsFree' }): Reading[] {
  return pools.values().flatMap(({ metadata, status }) =>
    FAMILIES.flatMap((family) =>
      Object.entries(fields).flatMap(([state, field]): Reading[] => {
        const value = status?.[family === 'IPv4' ? 'ipv4' : 'ipv6']?.[field];
        return value === undefined ? [] : [[{ pool: metadata.name, family, state }, Number(value)]];
      }),
    ),
  );
}

function readiness(cluster: Cluster): Reading[] {
  return cluster.claims.values().map(({ status }) => {
    const { status: ready = 'False', reason = 'Programming' } = findCondition(status?.conditions, 'Ready') ?? {};
    return [{ ready: ready.toLowerCase(), reason }, 1];
  });
}

function liveness({ leases, registry }: Cluster): Reading[] {
  const live = leases
    .values()
    .filter((lease) => (registry.member(nodeOfLease(lease))?.agent ?? 'gone') !== 'gone').length;
  return [
    [{ state: 'live' }, live],
    [{ state: 'gone' }, leases.keys().length - live],
  ];
}

const sessionStates = ({ bgpPeers }: Cluster): Reading[] =>
  bgpPeers
    .values()
    .flatMap(({ metadata, status }) =>
      (status?.sessions ?? []).map(({ state, bfd = 'Off' }): Reading => [{ peer: metadata.name, state, bfd }, 1]),
    );

const sessionFlaps = ({ bgpPeers }: Cluster): Reading[] =>
  bgpPeers
    .values()
    .flatMap(({ metadata, status }) =>
      (status?.sessions ?? []).map(({ node, flaps: count = 0 }): Reading => [{ peer: metadata.name, node }, count]),
    );

const unavailableNodes = ({ registry }: Cluster): Reading[] =>
  registry.members.flatMap(({ name: node, labels, agent, isCutOff }): Reading[] => {
    if (isDrained(labels)) return [[{ node, reason: 'Drained' }, 1]];
    const hasWitness = registry.evictedBy(node).some((witness) => registry.member(witness)?.agent === 'live');
    return hasWitness || (agent === 'gone' && isCutOff) ? [[{ node, reason: 'NodeSilent' }, 1]] : [];
  });

/** Exports the cluster's metrics until the leader's term ends. */
export function reportCluster(cluster: Cluster, term: AbortSignal): void {
  leader.from(() => [[{}, 1]], term);
  poolAddresses.from(() => usage(cluster, { used: 'used', free: 'free' }), term);
  poolPorts.from(() => usage(cluster, { used: 'portsUsed', free: 'portsFree' }), term);
  claims.from(() => readiness(cluster), term);
  sessions.from(() => sessionStates(cluster), term);
  flaps.from(() => sessionFlaps(cluster), term);
  agents.from(() => liveness(cluster), term);
  unavailable.from(() => unavailableNodes(cluster), term);
  reportClaims(cluster, term);
}
