/** The chains that hand a packet unchanged to a backend's node. docs/architecture.md explains the search for a flow. */
import type { Address, Family } from '../../../api/values/address.ts';
import { assignSlots, BUCKETS, type Hops, Ranking, slotsTakenBy } from '../../../core/forwarding/slots.ts';
import {
  compare,
  constant,
  count,
  dupBy,
  dupTo,
  type Field,
  hashOf,
  isIn,
  isNoneOf,
  isNotIn,
  isOneOf,
  masked,
  overwrite,
  remember,
  type Rule,
  verdict,
} from '../../linux/nftables/expressions.ts';
import { elementOf, Type } from '../../linux/nftables/sets.ts';
import type { Route } from '../routes.ts';
import {
  clientOf,
  drop,
  fromMac,
  IP,
  isEthernet,
  isFromPeer,
  isIcmp,
  isInvalid,
  isSyn,
  isTcp,
  leave,
  mayTravel,
  port,
  protocol,
  quotedListenerOf,
  rule,
  TCP,
  tcpFlags,
} from './fields.ts';
import { pinKeyOf } from './pins.ts';

/** A hop limit this low marks a packet that may be a late one of a living connection, and so must cause no reset. */
const DOUBTFUL_HOPS = 16;
const isNotLast = rule(isTcp, compare(masked(tcpFlags, TCP.fin | TCP.rst), '==', 0));
const isFromOutside = rule(isEthernet, isNotIn([fromMac], 'peers'));

/** For a pod's listeners. Only its own node can have their flows, so one lookup replaces the search. */
export function handoverRules(family: Family): Rule[] {
  const { destination, errors } = IP[family];
  const [, , quotedPort] = quotedListenerOf(family);
  const isForwarded = isIn([destination, protocol, port], 'forwarded');
  return [
    rule(isFromPeer, leave),
    rule(mayTravel(family), isForwarded, dupBy([destination, port], 'hops'), drop),
    rule(mayTravel(family), isIcmp(family, errors), dupBy([destination, quotedPort], 'error_hops'), drop),
  ];
}

const hashFor = (family: Family, { affinity, seed }: Route, modulus: number): Field =>
  hashOf(clientOf(family, affinity), modulus, seed);

const othersOf = ({ nodes, self }: Route): Map<string, Address> =>
  new Map(nodes.flatMap(({ name, via, isDown }) => (name === self || isDown ? [] : [[name, via]])));

/** Every packet visits the backend nodes in its bucket's order, until one has its connection or takes it as new. */
function tcpRules(family: Family, route: Route): Rule[] {
  const { nodes, self } = route;
  const [ranking, others] = [new Ranking(), othersOf(route)];
  const send = (test: Rule, hops: Hops, ...more: Rule[]): Rule[] => {
    const type = { key: [Type.word], value: [Type[family]] };
    const elements = [...hops].flatMap(([bucket, node]) =>
      node === self ? [] : [elementOf(type, [bucket], [others.get(node)!])],
    );
    const dup = dupBy([hashFor(family, route, BUCKETS)], { type, elements });
    return elements.length > 0 ? [rule(test, dup, ...more, drop)] : [];
  };
  const { hopLimit, hopLimitAt } = IP[family];
  const mayReset = compare(hopLimit, '>', DOUBTFUL_HOPS);
  const own = nodes.find(({ name }) => name === self);
  const slots = own?.weight ? assignSlots(nodes, ranking) : [];
  const taken = slotsTakenBy(self, slots, ranking);
  return [
    // It does not fit the connection that this node has, which may be an earlier one from the same port.
    rule(isInvalid, isNotLast, mayReset, overwrite(hopLimitAt, DOUBTFUL_HOPS)),
    // With no ready pod, the node that a new connection enters by refuses it.
    ...(nodes.some(({ weight }) => weight > 0) ? [] : [rule(isSyn, isFromOutside, leave)]),
    ...send(isFromOutside, ranking.hops(nodes)),
    ...(taken.length > 0 ? [rule(isSyn, isOneOf(hashFor(family, route, slots.length), taken), leave)] : []),
    ...send([], ranking.hops(nodes, self), count('passed_on')),
    rule(isSyn, own?.weight ? leave : drop),
    ...(own ? [rule(mayReset, verdict({ jump: 'not_found' }))] : []),
    drop,
  ];
}

/** UDP has no first packet, so the node that a flow enters by remembers where it has sent it. */
function udpRules(family: Family, route: Route): Rule[] {
  const [slots, others] = [assignSlots(route.nodes, new Ranking()), othersOf(route)];
  // With no ready pod, the node that a flow enters by refuses it.
  if (slots.length === 0) return [rule(isFromPeer, drop)];
  const slotsOf = (node: string): number[] => slots.flatMap((owner, slot) => (owner === node ? slot : []));
  const [flow, slot, own] = [pinKeyOf(family), hashFor(family, route, slots.length), slotsOf(route.self)];
  const pinTo = (via: Address): Rule => remember('update', 'pins', flow, constant(via));
  const [anyOther] = others.values();
  return [
    rule(isFromPeer, own.length > 0 ? leave : drop),
    // The flow keeps the node that it has. This one counts only if its pin ends at this very moment.
    ...(anyOther ? [rule(dupBy(flow, 'pins'), pinTo(anyOther), drop)] : []),
    ...[...others].flatMap(([name, via]) =>
      slots.includes(name) ? [rule(isOneOf(slot, slotsOf(name)), dupTo(via), pinTo(via))] : [],
    ),
    own.length > 0 ? rule(isNoneOf(slot, own), drop) : drop,
  ];
}

/** For the listeners of Services. They share the chain if they have the same backend nodes. */
export const routeRules = (family: Family, wire: 'TCP' | 'UDP', route: Route): Rule[] => [
  // A copy's hop limit is one lower, which bounds the search.
  rule(compare(IP[family].hopLimit, '<', 2), drop),
  ...(wire === 'TCP' ? tcpRules : udpRules)(family, route),
];

/** An ICMP error goes to every backend node, and connection tracking passes it to the pod on the one that it is for. */
export const errorRules = (family: Family, route: Route): Rule[] => [
  rule(isFromPeer, leave),
  ...[...othersOf(route).values()].map((via) => rule(mayTravel(family), dupTo(via))),
];
