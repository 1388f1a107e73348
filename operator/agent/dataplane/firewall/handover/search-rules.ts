/** The chains that lead a direct Service's packet to the node with its flow. See the search in docs/architecture.md. */
import type { Address, Family } from '../../../../api/values/address.ts';
import { BUCKETS } from '../../../../core/forwarding/ranking.ts';
import { Search, SEARCH_HOP_LIMITS, type SoughtFlow, type SearchStep } from '../../../../core/forwarding/search.ts';
import {
  compare,
  forget,
  hashOf,
  isIn,
  markRanges,
  packetMark,
  remember,
  type Rule,
  setHopLimit,
  setMark,
  sortable,
  valueIn,
  verdict,
} from '../../../linux/nftables/expressions.ts';
import { Type } from '../../../linux/nftables/sets.ts';
import type { DirectRoute } from '../../routes.ts';
import { clientKeyOf, clientSeedOf } from '../affinity-rules.ts';
import { accept, clientPrefixOf, drop, IP, isFromOutside, isSyn, isUdp, rule } from '../fields.ts';
import { digestOf, type NamedChain } from '../parts.ts';
import { flowIn, flowKeyOf } from './flow-keys.ts';
import { markOf } from './hop-marks.ts';
import { named, ofFamily } from './ingress-sets.ts';
import { goTo, take } from './ingress-table.ts';
import { pinKeyOf } from './pins.ts';

/** No client's hop limit lies between this and a search's, so a packet in between has been past the last step. */
const HIGHEST_USUAL_HOP_LIMIT = 128;

type Wire = 'TCP' | 'UDP';
type SearchRole = 'ready' | 'backend' | 'entry';

function roleOf({ nodes, self }: DirectRoute): SearchRole {
  const own = nodes.find(({ name }) => name === self);
  return own?.isReady ? 'ready' : own ? 'backend' : 'entry';
}

/** Keeps the packets of this node's own flows. Only a node with a ready pod may begin such a flow anew. */
function ownRules(family: Family, packet: Wire | 'error', role: SearchRole): Rule[] {
  const key = flowKeyOf(flowIn(packet === 'error' ? packet : 'request', family));
  const sets = role === 'entry' ? ['flows'] : ['flows', 'opening'];
  const keep = sets.map((set) => rule(isIn(key, set), role === 'ready' ? take : accept));
  return packet === 'TCP'
    ? [rule(isSyn, isIn(key, 'closed'), forget('flows', key), forget('closed', key)), ...keep]
    : keep;
}

/** The rules of a search. They expect the packet's slot in its mark. `begin` takes a packet that begins a session. */
function searchRules(family: Family, route: DirectRoute, sought: SoughtFlow, begin: Rule): Rule[] {
  const search = new Search(route, sought);
  const marks = new Map(route.nodes.map(({ name, via }) => [name, markOf(via)]));
  const send = (step: SearchStep, test: Rule, ...then: Rule[]): Rule[] => {
    const hops = search.hopsOf(step).map((hop) => ({ ...hop, mark: marks.get(hop.node)! }));
    return hops.length > 0
      ? [rule(test, setMark(valueIn([sortable(packetMark)], markRanges(hops), Type.mark)), ...then)]
      : [];
  };
  const [isReady, isRefused] = [roleOf(route) === 'ready', !route.nodes.some((node) => node.isReady)];
  const [passOn, keep] = [goTo(family, 'pass_on'), sought === 'session' ? begin : take];
  const arrival = [
    ...(isRefused ? [rule(isSyn, take)] : []),
    ...send('entry', isFromOutside, goTo(family, 'pin')),
    ...(isReady && sought === 'connection' ? [rule(isSyn, take)] : []),
  ];
  const lastResort = isReady || isRefused ? keep : drop;
  if (!route.table) return [...arrival, ...send('next', [], passOn), lastResort];

  const { first, last } = SEARCH_HOP_LIMITS;
  const hopLimit = (operator: '<=' | '==' | '>=' | '>', value: number): Rule =>
    compare(IP[family].hopLimit, operator, value);
  return [
    ...arrival,
    // A packet that is in no search begins one. Sending it lowers the hop limit by one.
    rule(hopLimit('<=', HIGHEST_USUAL_HOP_LIMIT), setHopLimit(family, first + 1)),
    rule(hopLimit('>', first + 1), setHopLimit(family, first + 1)),
    // Nodes may disagree on who has a ready pod. If a search ends at a node with none, it gets one more hand-over.
    ...(isReady ? [] : send('end', hopLimit('==', last), passOn)),
    rule(hopLimit('<=', last), lastResort),
    ...send('guess', hopLimit('==', first + 1), passOn),
    rule(hopLimit('==', first + 1), setHopLimit(family, first)),
    ...send('start', hopLimit('==', first), passOn),
    ...send('next', hopLimit('>', last + 1), passOn),
    ...send('end', [], setHopLimit(family, last + 1), passOn),
    keep,
  ];
}

/** The chains of a listener. The first is for its packets, and the second for ICMP errors about its replies. */
export function routeChains(vip: Address, wire: Wire, route: DirectRoute): [NamedChain, NamedChain, ...NamedChain[]] {
  const { family } = vip;
  const { seed, affinitySeconds: seconds, byClient, nodes, table } = route;
  const states = nodes.map(
    ({ name, via, isReady, isDown, isAwaited }) => `${name} ${via.text} ${isReady} ${isDown} ${isAwaited}`,
  );
  const clientSeed = seconds ? clientSeedOf({ vip, protocol: wire }, 'local_choices') : 0;
  const digest = digestOf(`${family} ${seed} ${seconds} ${byClient} ${clientSeed} ${table?.digest} ${states.join()}`);
  const chain = (name: string, rules: () => Rule[]): NamedChain => [name, () => ofFamily(family, rules())];
  const role = roleOf(route);
  const [clients, client] = [named(family, 'clients'), clientKeyOf(family, clientSeed)];

  const beginning = chain(`take_client_${digest}`, () => [
    rule(wire === 'TCP' ? isSyn : isUdp, remember('update', clients, client, { seconds })),
    take,
  ]);
  const begin = seconds ? verdict({ goto: beginning[0] }) : take;
  const searchFor = (sought: SoughtFlow): NamedChain =>
    chain(`find_${sought}_${digest}`, () => searchRules(family, route, sought, begin));
  const [forFlows, forFirsts] = [searchFor(wire === 'TCP' ? 'connection' : 'session'), searchFor('session')];
  const ownOf = (packet: Wire | 'error'): NamedChain =>
    chain(named(family, `own_${packet.toLowerCase()}_${role}`), () => ownRules(family, packet, role));
  const [own, ownErrors] = [ownOf(wire), ownOf('error')];
  const markSlot = (packet: 'request' | 'error'): Rule => {
    const flow = flowIn(packet, family);
    const ends = seconds ? [flow.client] : [flow.client, flow.clientPort];
    return setMark(hashOf(byClient ? [clientPrefixOf(family, flow.client)] : ends, table?.slots ?? BUCKETS, seed));
  };

  const packets = (): Rule[] => [
    verdict({ jump: own[0] }),
    ...(seconds && role === 'ready' ? [rule(wire === 'TCP' ? isSyn : [], isIn(client, clients), begin)] : []),
    ...(wire === 'UDP'
      ? [rule(isFromOutside, setMark(valueIn(pinKeyOf(family), named(family, 'pins'), Type.mark)), goTo(family, 'pin'))]
      : []),
    markSlot('request'),
    ...(seconds && wire === 'TCP' ? [rule(isSyn, verdict({ goto: forFirsts[0] }))] : []),
    verdict({ goto: forFlows[0] }),
  ];
  const errors = (): Rule[] => [
    verdict({ jump: ownErrors[0] }),
    rule(markSlot('error'), verdict({ goto: forFlows[0] })),
  ];
  return [
    chain(`${wire.toLowerCase()}_${digest}`, packets),
    chain(`${wire.toLowerCase()}_errors_${digest}`, errors),
    own,
    ownErrors,
    forFlows,
    ...(seconds ? [forFirsts, beginning] : []),
  ];
}
