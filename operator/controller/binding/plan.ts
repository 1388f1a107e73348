/** Computes the desired spec of an address's VipBinding. */
import { type Address, hostLength, parseAddresses } from '../../api/values/address.ts';
import { isRouted, usesL2 } from '../../api/bgp.ts';
import type { BindingSpec, OutsideRecord, VipBinding } from '../../api/binding.ts';
import { denyingPoolOf } from '../../api/deny-page.ts';
import { RECORD_FORMAT } from '../../api/entry.ts';
import { namedBy } from '../../api/kubernetes.ts';
import { Annotation } from '../../api/names.ts';
import { tidy } from '../../api/values/text.ts';
import { narrowRouting, routingFrom } from '../../core/bgp/routing.ts';
import { readSourceRanges } from '../../core/forwarding/source-ranges.ts';
import { usableNodes } from '../../core/placement/eligibility.ts';
import { hasBackends, needsOf } from '../../core/placement/needs.ts';
import { followStaticPods, place, type Placement } from '../../core/placement/placement.ts';
import { type Pool, poolPrefixLength } from '../../core/pools/pool.ts';
import { isPod, type ClaimState } from '../../core/ipam/claim-state.ts';
import type { Layout } from '../../core/records/pages.ts';
import type { Cluster } from '../cache/cluster.ts';
import type { ClaimPlan } from '../cache/ledger.ts';
import type { Context } from '../context.ts';
import { slicesOf } from './egress.ts';
import { orAbsent } from '../../lib/or-absent.ts';

const MOVES_KEPT = 10;

export interface BindingPlan extends Pick<Placement, 'verdict' | 'news'> {
  spec: BindingSpec;
}

type BindingSettings = Pick<
  BindingSpec,
  | 'prefixLength'
  | 'interface'
  | 'gateway'
  | 'failoverAfterMs'
  | 'announcementsPerSecond'
  | 'announce'
  | 'routing'
  | 'ping'
>;

function settingsOf(address: Address, pool: Pool, owner: ClaimState, { inventory }: Cluster): BindingSettings {
  const { prefixLength } = pool.spec;
  const length =
    prefixLength === 'Interface' ? inventory.network.prefixLengthAt(address) : poolPrefixLength(pool, address.family);
  return {
    prefixLength: length ?? hostLength(address.family),
    interface: pool.spec.interface,
    gateway: parseAddresses(pool.spec.gateways ?? []).find(({ family }) => family === address.family)?.text,
    failoverAfterMs: pool.failoverAfterMs,
    announcementsPerSecond: pool.spec.announcementsPerSecond,
    ping: pool.spec.ping === false ? false : undefined,
    announce: isRouted(pool.spec) ? pool.spec.announce : undefined,
    // Many pods share an address, so no single pod's labels may select its advertisements.
    routing: routingFrom(pool.spec, { address, labels: isPod(owner) ? undefined : owner.labels }),
  };
}

/**
 * The client restrictions of the pool that now lists the address, whichever pool a claim names. If that pool is gone or
 * its source ranges are invalid, the last good ranges stay.
 */
function clientsOf(
  pool: Pool | undefined,
  last: BindingSpec | undefined,
): Pick<BindingSpec, 'listedIn' | 'sourceRanges'> {
  const { admitted, invalid } = readSourceRanges(pool?.spec.sourceRanges);
  return {
    listedIn: pool?.name ?? (last && denyingPoolOf(last)),
    sourceRanges: last && (!pool || invalid.length > 0) ? last.sourceRanges : admitted,
  };
}

/**
 * `plans` is not empty, and starts with the owner's. `last` is the current VipBinding, or the one that was deleted by
 * hand. `unaware` are its former nodes that have not acknowledged losing their role.
 */
export function planBinding(
  address: Address,
  plans: ClaimPlan[],
  last: VipBinding | undefined,
  view: { context: Context; load: (node: string) => number; record?: OutsideRecord; unaware: string[]; layout: Layout },
): BindingPlan {
  const { context, load, record, unaware, layout } = view;
  const { cluster } = context;
  const claims = plans.map(({ state }) => state);
  const { pools, network } = cluster.inventory;
  const first = claims[0]!;
  const grant = first.grants.find((each) => each.address.text === address.text);
  const pool = pools.containing(address);
  // An address whose pool is gone or disabled keeps its settings and its nodes.
  const settings: BindingSettings = pool
    ? settingsOf(address, pool, first, cluster)
    : (last?.spec ?? { prefixLength: hostLength(address.family) });
  const { members } = cluster.registry;
  const anyLinks = members.some(({ links }) => links.length > 0);
  // Subnets come from the agents' reports. While a listed node has none, keep `offSubnet` and the prefix length.
  const kept = last?.spec.nodes.some((name) => cluster.registry.member(name)?.unreported) ? last.spec : undefined;
  const onNoSubnet =
    usesL2(settings) && !settings.interface && anyLinks && network.prefixLengthAt(address) === undefined;
  const offSubnet = kept ? kept.offSubnet : onNoSubnet || undefined;

  const needs = needsOf(address, claims, { ...settings, offSubnet, record, nodes: last?.spec.nodes ?? [] }, cluster);
  const routing =
    settings.routing &&
    narrowRouting(
      settings.routing,
      { ...needs, hasBackends: hasBackends(address, claims, cluster) },
      needs.local.length > 0 ? usableNodes(members, settings.routing.nodeSelector) : [],
    );
  const { node, epoch = 0 } = last?.status ?? {};
  const current = {
    nodes: last?.spec.nodes ?? [],
    epoch: last?.spec.epoch ?? 0,
    reported: node ? { node, epoch } : undefined,
    moveTo: last?.metadata.annotations?.[Annotation.moveTo]?.trim(),
    isRebalancing: !!last?.metadata.annotations?.[Annotation.rebalancing],
  };
  const mirrored = cluster.allocations.staticAddresses.get(address.text);
  // If the mirror pods are gone, the address stays the static pods' while some node finds it on its interface.
  const staticPorts = isPod(first)
    ? undefined
    : (mirrored?.ports ?? (node || mirrored ? last?.spec.staticPorts : undefined));
  const {
    nodes,
    epoch: nextEpoch,
    verdict,
    news,
    moves,
  } = staticPorts
    ? followStaticPods(address.text, current, mirrored?.nodes ?? current.nodes)
    : place(needs, current, members, load);
  const formerNodes = tidy([...(last?.spec.nodes ?? []), ...unaware]).filter((name) => !nodes.includes(name));
  const fresh = moves.map((move) => ({ at: new Date().toISOString(), ...move }));
  // An address with an external IPAM record keeps the pool that made the record, as that pool must release it.
  const drawnFrom =
    (record && cluster.allocations.poolOf(address)) ??
    (isPod(first) ? (pool?.name ?? last?.spec.pool) : undefined) ??
    grant?.pool ??
    '';
  const { listedIn, sourceRanges } = clientsOf(pools.listing(address), last?.spec);
  const spec: BindingSpec = {
    format: RECORD_FORMAT,
    address: address.text,
    prefixLength: grant?.prefixLength ?? record?.prefixLength ?? (kept ?? settings).prefixLength,
    pool: drawnFrom,
    listedIn: listedIn === drawnFrom ? undefined : listedIn,
    sourceRanges,
    owner: isPod(first) ? undefined : { namespace: first.namespace, name: namedBy(first.key).name, uid: first.uid },
    claims: layout.get(0),
    pages: [...layout.keys()].filter((number) => number > 0).length || undefined,
    interface: settings.interface,
    gateway: settings.gateway,
    offSubnet,
    ping: settings.ping,
    announce: staticPorts ? undefined : settings.announce,
    routing: staticPorts ? undefined : routing,
    staticPorts,
    nodes,
    formerNodes: orAbsent(formerNodes),
    moves: orAbsent([...(last?.spec.moves ?? []), ...fresh].slice(-MOVES_KEPT)),
    epoch: nextEpoch,
    failoverAfterMs: settings.failoverAfterMs,
    announcementsPerSecond: settings.announcementsPerSecond,
    record,
  };
  return { spec: { ...spec, ...slicesOf(address, plans, { spec, last: last?.spec }, context) }, verdict, news };
}
