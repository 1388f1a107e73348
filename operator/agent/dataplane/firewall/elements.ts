/** The nftables elements and chains that one listener, or the node's links, need. */
import { macsOf } from '../../../api/agent-report.ts';
import { type Address, contains, type Family, type Range } from '../../../api/values/address.ts';
import { TUNNEL } from '../../../core/forwarding/tunnel.ts';
import { textOfRanges } from '../../../lib/intervals.ts';
import { PROTOCOLS, type Value, type Verdict } from '../../linux/nftables/sets.ts';
import type { HostFacts } from '../dataplane.ts';
import type { Listener } from '../listeners.ts';
import type { Redirect } from '../proxy/private-ports.ts';
import type { Route } from '../routes.ts';
import type { Target } from '../targets.ts';
import { errorRules, handoverRules, routeRules } from './direct-rules.ts';
import { type ChoiceMap, refusalRules, sourceRules, spreadRules } from './listener-chains.ts';
import { digestOf, type NamedChain, type Parts } from './parts.ts';
import { element, type SetElement, type SetName } from './table-sets.ts';

const sourceChains = new WeakMap<Range[], { own: Address[]; chain: NamedChain }>();

/** The chain that admits only these ranges. Listeners with the same ranges share it, so a whole fleet's cost one. */
function sourceChain(family: Family, ranges: Range[], own: Address[]): NamedChain {
  const known = sourceChains.get(ranges);
  if (known?.own === own) return known.chain;
  const admitsSelf = own.some((address) => ranges.some((range) => contains(range, address)));
  const content = `${admitsSelf} ${textOfRanges(ranges)}`;
  const name = `from_${digestOf(content)}`;
  const chain: NamedChain = [name, () => sourceRules(family, ranges, admitsSelf)];
  sourceChains.set(ranges, { own, chain });
  return chain;
}

/** The chains are named after all that their rules depend on. */
function routeChains(family: Family, wire: 'TCP' | 'UDP', route: Route): { packets: NamedChain; errors: NamedChain } {
  const { seed, affinity, nodes } = route;
  const living = nodes.flatMap(({ via, isDown }) => (isDown ? [] : via.text)).join();
  const content = `${seed} ${affinity} ${living} ${nodes.map(({ name, weight }) => `${name}:${weight}`).join()}`;
  return {
    packets: [`${wire.toLowerCase()}_${digestOf(content)}`, () => routeRules(family, wire, route)],
    errors: [`errors_${digestOf(living)}`, () => errorRules(family, route)],
  };
}

const spreadChain = (family: Family, map: ChoiceMap, choices: number, affinity?: boolean): NamedChain => [
  `to_one_of_${choices}${map === 'local_choices' ? '_local' : ''}${affinity ? '_by_client' : ''}`,
  () => spreadRules(family, map, choices, affinity),
];

/** `own` are the node's addresses. */
export function listenerParts(listener: Listener, own: Address[]): Parts {
  const { vip, protocol, port, admits, targets, localTargets = [], route, affinity, refuses } = listener;
  const { family } = vip;
  const key = [vip, PROTOCOLS[protocol], port];
  const parts: Parts = { family, elements: [element(family, 'listeners', key)], chains: [] };
  const add = (set: SetName, at: Value[], value?: Value[] | Verdict): void =>
    void parts.elements.push(element(family, set, at, value));
  const jump = (set: SetName, chain: NamedChain): void => {
    parts.chains.push(chain);
    add(set, key, { jump: chain[0] });
  };
  const spread = (set: SetName, map: ChoiceMap, among: Target[]): void => {
    jump(set, spreadChain(family, map, among.length, affinity));
    among.forEach((target, index) => add(map, [...key, index], [target.address, target.port]));
  };
  if (admits?.length === 0) add('sources', key, { jump: 'closed' });
  else if (targets?.length === 0 && !route && !refuses) add('sources', key, { jump: 'unserved' });
  else if (admits) jump('sources', sourceChain(family, admits, own));

  if (route && protocol !== 'SCTP') {
    const { packets, errors } = routeChains(family, protocol, route);
    jump('routes', packets);
    jump('error_routes', errors);
    add('routed', key);
  }
  const [first, second] = targets ?? [];
  if (targets && !first && refuses) jump('spreads', ['refuse', () => refusalRules(family)]);
  if (!targets || !first) return parts;
  add('forwarded', key);
  if (second) spread('spreads', 'choices', targets);
  else add('targets', key, [first.address, first.port]);
  if (localTargets.length > 0 && (second || localTargets[1] || localTargets[0] !== first))
    spread('local_spreads', 'local_choices', localTargets);
  const local = new Set([...targets.filter((target) => target.local), ...localTargets]);
  if (!listener.hidesClients) for (const { address } of local) add('local_backends', [address]);
  else if (local.size > 0) add('masqueraded', key);
  if (route) {
    for (const { address } of local) add('hairpins', [address, address]);
  } else if (first.via && !first.local) {
    for (const set of ['hops', 'error_hops'] as const) add(set, [vip, port], [first.via]);
  }
  return parts;
}

export const redirectParts = ({ vip, port, to }: Redirect): Parts => ({
  family: vip.family,
  elements: [element(vip.family, 'proxied', [vip, PROTOCOLS.TCP, port], [vip, to])],
  chains: [],
});

export const addressParts = (vip: Address, set: SetName): Parts => ({
  family: vip.family,
  elements: [element(vip.family, set, [vip])],
  chains: [],
});

const tunnelElements = (family: Family, peers: Address[]): SetElement[] => [
  element(family, 'tunnel_ports', [TUNNEL.port]),
  element(family, 'tunnel_clamps', [PROTOCOLS.TCP]),
  ...[...new Map(peers.map((peer) => [peer.text, peer])).values()]
    .filter((peer) => peer.family === family)
    .map((peer) => element(family, 'tunnel_peers', [peer])),
];

/** Without `handsOver`, a holder translates packets for pods on other nodes itself. */
export function linkParts(family: Family, host: HostFacts, handsOver: boolean): Parts {
  const { links, entries = [], sharedLinks, peerMacs, tunnelPeers, resets } = host;
  const always = [
    ...links.flatMap(({ index, ...link }) => [
      element(family, 'links', [index]),
      ...(entries.includes(index) ? entries : [index]).flatMap((out) =>
        macsOf(link).map((mac) => element(family, 'bounces', [index, out, mac])),
      ),
    ]),
    ...(tunnelPeers ? tunnelElements(family, tunnelPeers) : []),
    ...sharedLinks.map((index) => element(family, 'shared_links', [index])),
    ...[...new Set(peerMacs)].map((mac) => element(family, 'peers', [mac])),
    ...(resets ? [element(family, 'resets', [PROTOCOLS.TCP])] : []),
  ];
  if (!handsOver) return { family, elements: always, chains: [] };
  const handover = links.map(({ index }) => element(family, 'handover', [index], { jump: 'direct' }));
  return { family, elements: [...always, ...handover], chains: [['direct', () => handoverRules(family)]] };
}
