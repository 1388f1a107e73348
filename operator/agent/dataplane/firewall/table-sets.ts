/** The sets and maps of Berth's tables. */
import type { Family } from '../../../api/values/address.ts';
import { type Element, elementOf, type SetType, Type, type Value, type Verdict } from '../../linux/nftables/sets.ts';
import type { Schema } from '../../linux/nftables/table.ts';
import { Like, typeOf } from '../../linux/nftables/typeof.ts';
import { clientsOf } from './affinity-rules.ts';
import { SEGMENT_WORDS, segmentOf } from './fields.ts';

/**
 * A connection is reset once no node has taken the same segment of it twice, a second apart. Nodes that disagree are done
 * by then, and a connection that has moved on between two disagreements sends another segment.
 */
const UNKNOWN = { young: 1, seen: 30, dynamicSize: 262_144 };

/** A router is forgotten soon after another has taken its place. */
export const LAST_HOPS = { key: [Type.link, Type.mac], timeoutSeconds: 10, dynamicSize: 1024 };

const setsOf = (family: Family) => {
  const address = Type[family];
  const listener = [address, Type.protocol, Type.port];
  // One map for all listeners: the kernel finds a set by going through all of them, so a map each would be quadratic.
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
    // It is empty while some node has just been evicted or has just returned.
    resets: { key: [Type.protocol], value: 'verdict' },
    local_backends: { key: [address] },
    // The listeners that hide their clients even from a local backend, which another listener may show them to.
    masqueraded: { key: listener },
    // The TCP ports of this node's pods that suspect-rules.ts looks at.
    watched: { key: [address, Type.port] },
    hairpins: { key: [address, address] },
    links: { key: [Type.link] },
    // The same, unless IPVS runs, which takes its packets untranslated.
    translating_links: { key: [Type.link] },
    shared_links: { key: [Type.link] },
    // The links that lead to no pod of this node.
    outside_links: { key: [Type.link] },
    bounces: { key: [Type.link, Type.link, Type.mac] },
    peers: { key: [Type.mac] },
    // Those whose packets a router brings, and that are on no interface.
    bgp_vips: { key: [address] },
    // Those of them that have no backend here.
    left_to_others: { key: [address] },
    aggregates: { key: [Type.linkKind], value: 'verdict' },
    bfd_ports: { key: [Type.protocol, Type.port], value: 'verdict' },
    mtu_errors: { key: [Type.protocol], value: 'verdict' },
    tunnel_ports: { key: [Type.port] },
    tunnel_peers: { key: [address] },
    tunnel_clamps: { key: [Type.protocol] },
    // Those that a static agent holds and guards.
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

/** The sets that rules fill. */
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

export const element = (family: Family, set: SetName, key: Value[], value?: Value[] | Verdict): SetElement => [
  set,
  ...elementOf(SETS[family][set], key, value),
];
