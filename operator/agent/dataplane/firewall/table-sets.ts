/** The sets and maps of Berth's tables. */
import type { Family } from '../../../api/values/address.ts';
import { type Element, elementOf, type SetType, Type, type Value, type NftVerdict } from '../../linux/nftables/sets.ts';
import type { Schema } from '../../linux/nftables/table.ts';
import { Like, typeOf } from '../../linux/nftables/typeof.ts';
import { clientsOf } from './affinity-rules.ts';
import { SEGMENT_WORDS, segmentOf } from './fields.ts';

/**
 * A connection is reset once the same segment has found no node twice, a second apart. By then the nodes agree again,
 * and a connection that made progress between two disagreements sends a different segment.
 */
const UNKNOWN = { young: 1, seen: 30, dynamicSize: 262_144 };

/** The MACs of the routers seen on second links. The short timeout forgets a router soon after it is replaced. */
export const LAST_HOPS = { key: [Type.link, Type.mac], timeoutSeconds: 10, dynamicSize: 1024 };

const setsOf = (family: Family) => {
  const address = Type[family];
  const listener = [address, Type.protocol, Type.port];
  // All listeners share one map: the kernel finds a set by linear search, so a map for each would take quadratic time.
  const choices = {
    key: [...listener, Type.word],
    value: [address, Type.port],
    description: typeOf([Like[family], Like.protocol, Like.port, Like.word], [Like[family], Like.port]),
  };
  return {
    listeners: { key: listener },
    sources: { key: listener, value: 'verdict' },
    deny_lists: { key: [address], value: 'verdict' },
    denied_prefixes: { key: [Type.mark, address] },
    limits: { key: listener, value: 'verdict' },
    forwarded: { key: listener },
    targets: { key: listener, value: [address, Type.port] },
    spreads: { key: listener, value: 'verdict' },
    choices,
    proxied: { key: listener, value: [address, Type.port] },
    detours: { key: [Type.mark], value: 'verdict' },
    routed: { key: listener },
    local_spreads: { key: listener, value: 'verdict' },
    local_choices: choices,
    // Empty for a moment after a node is evicted or returns, so that no connection is reset then.
    resets: { key: [Type.protocol], value: 'verdict' },
    local_backends: { key: [address] },
    // The listeners that masquerade even towards a local backend, which another may have put in `local_backends`.
    masqueraded: { key: listener },
    // The TCP ports of this node's pods that suspect-rules.ts looks at.
    watched: { key: [address, Type.port] },
    hairpins: { key: [address, address] },
    links: { key: [Type.link] },
    // Equal to `links`, but empty if IPVS runs, as IPVS takes its packets without DNAT.
    translating_links: { key: [Type.link] },
    shared_links: { key: [Type.link] },
    // The links that lead to no pod of this node.
    outside_links: { key: [Type.link] },
    bounces: { key: [Type.link, Type.link, Type.mac] },
    peers: { key: [Type.mac] },
    // The VIPs that are announced by BGP, whose packets arrive even if they are on no interface.
    bgp_vips: { key: [address] },
    // The `bgp_vips` that have no backend in this cluster.
    left_to_others: { key: [address] },
    aggregates: { key: [Type.linkKind], value: 'verdict' },
    bfd_ports: { key: [Type.protocol, Type.port], value: 'verdict' },
    mtu_errors: { key: [Type.protocol], value: 'verdict' },
    tunnel_ports: { key: [Type.port] },
    tunnel_peers: { key: [address] },
    tunnel_clamps: { key: [Type.protocol] },
    // The VIPs that a static agent holds and guards.
    static_vips: { key: [address] },
    heartbeat_answers: { key: [Type.protocol], value: 'verdict' },
    pings: { key: [address], value: 'verdict' },
    ping_targets: { key: [address], value: [address] },
    // second-link-rules.ts fills these three, and egress-rules.ts the rest.
    learning_links: { key: [Type.link], value: 'verdict' },
    request_links: { key: [Type.link], value: 'verdict' },
    replies: { key: [Type.protocol], value: 'verdict' },
    egress_pods: { key: [address], value: 'verdict' },
    egress_links: { key: [address], value: 'verdict' },
    egress_selected: { key: [address] },
    egress_gates: { key: [address], value: 'verdict' },
    egress_holds: { key: [Type.linkKind], value: 'verdict' },
  } satisfies Record<string, SetType>;
};

/** The dynamic sets, which the rules fill. */
export function flowSetsOf(family: Family): Schema['sets'] {
  const key = segmentOf(family).map(({ type }) => type);
  const description = typeOf([Like[family], ...SEGMENT_WORDS.map((at) => Like.bytesAt('transport', at, 4))]);
  const { young, seen, dynamicSize } = UNKNOWN;
  return {
    client_pods: clientsOf(family, family),
    client_ports: clientsOf(family, 'port'),
    last_hops: LAST_HOPS,
    unknown: { key, description, timeoutSeconds: seen, dynamicSize },
    newly_unknown: { key, description, timeoutSeconds: young, dynamicSize },
  };
}

export type SetName = keyof ReturnType<typeof setsOf>;
export type SetElement = [set: string, ...Element];

export const SETS = { IPv4: setsOf('IPv4'), IPv6: setsOf('IPv6') };

export const element = (family: Family, set: SetName, key: Value[], value?: Value[] | NftVerdict): SetElement => [
  set,
  ...elementOf(SETS[family][set], key, value),
];
