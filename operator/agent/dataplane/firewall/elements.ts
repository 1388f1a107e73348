/** The nftables elements and chains that one listener, or the node's links, need. */
import { macsOf } from '../../../api/agent-report.ts';
import { type Address, contains, type Family, type Range } from '../../../api/values/address.ts';
import { TUNNEL } from '../../../core/forwarding/tunnel.ts';
import { textOfRanges } from '../../../lib/intervals.ts';
import type { Rule } from '../../linux/nftables/expressions.ts';
import { PROTOCOLS, type Value, type NftVerdict } from '../../linux/nftables/sets.ts';
import type { HostFacts } from '../dataplane.ts';
import type { NodeListener } from '../listeners.ts';
import type { Redirect } from '../proxy/private-ports.ts';
import { sharesOf } from '../shares.ts';
import type { Target } from '../targets.ts';
import { affinityRules, clientSeedOf } from './affinity-rules.ts';
import type { ChoiceMap } from './fields.ts';
import { NOT_HERE, refusalRules, RESET, shareRules, sourceRules, spreadRules } from './listener-chains.ts';
import { digestOf, type NamedChain, type Parts } from './parts.ts';
import { element, type SetElement, type SetName } from './table-sets.ts';

const sourceChains = new WeakMap<Range[], { own: Address[]; chain: NamedChain }>();

/** The chain that checks a listener's source ranges. Listeners with equal ranges, such as a fleet's, share it. */
function sourceChain({ vip, admits, denies }: NodeListener, own: Address[]): NamedChain {
  const known = sourceChains.get((denies ?? admits)!);
  if (known?.own === own) return known.chain;
  const admitsSelf = own.some((address) => admits?.some((range) => contains(range, address)));
  const content = [admitsSelf, admits && textOfRanges(admits), denies && textOfRanges(denies)].join(' ');
  const chain: NamedChain = [
    `from_${digestOf(content)}`,
    () => sourceRules(vip.family, { admits, denies }, admitsSelf),
  ];
  sourceChains.set((denies ?? admits)!, { own, chain });
  return chain;
}

function spreadChain(listener: NodeListener, map: ChoiceMap, among: Target[]): NamedChain {
  const [{ family }, { affinitySeconds }] = [listener.vip, listener];
  const byHash = (): Rule[] => spreadRules(family, map, among.length, !!affinitySeconds);
  if (!affinitySeconds) return [`to_one_of_${among.length}${map === 'local_choices' ? '_local' : ''}`, byHash];
  const pods = among.map(({ address, port }) => `${address.text} ${port}`);
  return [
    `by_client_${digestOf(`${clientSeedOf(listener, map)} ${affinitySeconds} ${pods.join()}`)}`,
    () => [...affinityRules(listener, map, among), ...byHash()],
  ];
}

/** What a listener needs in its family's table. `own` are the node's addresses. */
export function listenerParts(listener: NodeListener, own: Address[]): Parts {
  const {
    vip,
    protocol,
    port,
    admits,
    denies,
    targets,
    localTargets = [],
    route,
    affinitySeconds,
    refuses,
    refusedShare,
  } = listener;
  const { family } = vip;
  const key = [vip, PROTOCOLS[protocol], port];
  const parts: Parts = { table: family, elements: [element(family, 'listeners', key)], chains: [] };
  const add = (set: SetName, at: Value[], value?: Value[] | NftVerdict): void =>
    void parts.elements.push(element(family, set, at, value));
  const jump = (set: SetName, chain: NamedChain): void => {
    parts.chains.push(chain);
    add(set, key, { jump: chain[0] });
  };
  const refusing: NamedChain = ['refuse', () => refusalRules(family)];
  const spread = (set: SetName, map: ChoiceMap, among: Target[]): void => {
    const { targets: ordered, shares } = sharesOf(among, refusedShare);
    if (refusedShare) parts.chains.push(refusing);
    jump(
      set,
      shares
        ? [`by_weight_${digestOf(`${map} ${JSON.stringify(shares)}`)}`, () => shareRules(family, map, shares)]
        : spreadChain(listener, map, among),
    );
    ordered.forEach((target, index) => add(map, [...key, index], [target.address, target.port]));
  };
  if (admits?.length === 0) add('sources', key, { jump: 'closed' });
  else if (targets?.length === 0 && !route && !refuses) add('sources', key, { jump: 'unserved' });
  else if (admits ?? denies) jump('sources', sourceChain(listener, own));

  for (const target of listener.watched ?? []) add('watched', [target.address, target.port]);
  if (route) add('routed', key);
  const [first, second] = targets ?? [];
  if (targets && !first && refuses) jump('spreads', refusing);
  if (!targets || !first) return parts;
  add('forwarded', key);
  // Affinity must record a client even while there is only one pod.
  const isChoice = !!second || !!affinitySeconds || !!refusedShare;
  if (isChoice) spread('spreads', 'choices', targets);
  else add('targets', key, [first.address, first.port]);
  if (localTargets.length > 0 && (isChoice || localTargets[1] || localTargets[0] !== first))
    spread('local_spreads', 'local_choices', localTargets);
  if (route && localTargets.length === 0) jump('local_spreads', ['not_here', () => NOT_HERE]);
  const local = new Set([...targets.filter((target) => target.local), ...localTargets]);
  if (!listener.alwaysMasquerades) for (const { address } of local) add('local_backends', [address]);
  else if (local.size > 0) add('masqueraded', key);
  if (route) for (const { address } of local) add('hairpins', [address, address]);
  return parts;
}

export const redirectParts = ({ vip, port, to }: Redirect): Parts => ({
  table: vip.family,
  elements: [element(vip.family, 'proxied', [vip, PROTOCOLS.TCP, port], [vip, to])],
  chains: [],
});

export const addressParts = (vip: Address, set: SetName): Parts => ({
  table: vip.family,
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

export function linkParts(family: Family, host: HostFacts): Parts {
  const { links, entries = [], sharedLinks, outsideLinks = sharedLinks, peerMacs, tunnelPeers } = host;
  const elements = [
    ...links.flatMap(({ index, ...link }) => [
      element(family, 'links', [index]),
      ...(host.runsIpvs ? [] : [element(family, 'translating_links', [index])]),
      ...(entries.includes(index) ? entries : [index]).flatMap((out) =>
        macsOf(link).map((mac) => element(family, 'bounces', [index, out, mac])),
      ),
    ]),
    ...(tunnelPeers ? tunnelElements(family, tunnelPeers) : []),
    ...sharedLinks.map((index) => element(family, 'shared_links', [index])),
    ...outsideLinks.map((index) => element(family, 'outside_links', [index])),
    ...[...new Set(peerMacs)].map((mac) => element(family, 'peers', [mac])),
  ];
  return { table: family, elements, chains: [] };
}

export const resetParts = (family: Family): Parts => ({
  table: family,
  elements: [element(family, 'resets', [PROTOCOLS.TCP], { jump: 'reset_unknown' })],
  chains: [['reset_unknown', () => RESET]],
});
