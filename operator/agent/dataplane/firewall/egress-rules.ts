/**
 * The rules that make a selected pod's outbound traffic leave from a VIP or not at all. A gate in the forward hook
 * stops what cannot be translated, and a chain at postrouting applies SNAT to the rest.
 */
import type { Address, Family, Range } from '../../../api/values/address.ts';
import { lastPortOf } from '../../../core/egress/port-slices.ts';
import { textOfRanges } from '../../../lib/intervals.ts';
import {
  compare,
  ct,
  hasFlag,
  isIn,
  isNotIn,
  markPacket,
  meta,
  nextHopOf,
  rangesOf,
  rejectPort,
  type Rule,
  snatTo,
  verdict,
} from '../../linux/nftables/expressions.ts';
import { PROTOCOLS, Type } from '../../linux/nftables/sets.ts';
import type { PodInterface } from '../../linux/sandboxes.ts';
import type { PodEgress } from '../egress/plan.ts';
import { MARK, markOfLink } from '../marks.ts';
import {
  accept,
  ARPHRD_ETHER,
  drop,
  fromMac,
  inLink,
  IP,
  isEthernet,
  isReply,
  isDnatted,
  leave,
  outLink,
  PORT_PROTOCOLS,
  protocol,
  rule,
  sourcePort,
} from './fields.ts';
import { digestOf, type NamedChain, type Parts } from './parts.ts';
import { element } from './table-sets.ts';

const [NFT_CT_STATE, NFT_META_IIFNAME] = [0, 6];
const CT_STATE = { established: 0x2, related: 0x4, new: 0x8 };
const hasState = (states: number): Rule => hasFlag(ct(NFT_CT_STATE, Type.word), states);
const [isKnownFlow, isNewFlow] = [hasState(CT_STATE.established | CT_STATE.related), hasState(CT_STATE.new)];
const inLinkName = meta(NFT_META_IIFNAME, Type.linkName);

/** The protocols whose replies can be led back to the pod's node. `egress_protocols` expires with the guard. */
export const egressProtocolsOf = (family: Family): number[] => [...PORT_PROTOCOLS, IP[family].icmp];
export const mayLeave = isIn([protocol], 'egress_protocols');

const jumpTo = ([name]: NamedChain): Rule => verdict({ jump: name });
const goTo = ([name]: NamedChain): Rule => verdict({ goto: name });

/** Matches a pod by its MAC or interface, to tell it from a later pod with the same address. */
function isFrom({ mac, link }: PodInterface): Rule {
  if (mac) return rule(isEthernet, compare(fromMac, '==', mac));
  return link ? compare(inLinkName, '==', link) : [];
}

/** Drops flows already SNATed to `vip`, so that a new pod that reuses an egress pod's IP cannot continue them. */
const dropFlowsFrom = (vip: Address): Rule => rule(compare(IP[vip.family].replyDestination, '==', vip), drop);

const identityOf = ({ mac, link }: PodInterface): string => `${mac} ${link}`;

/** Caches digests by array, as all pods of a node share one list of ranges. */
const digests = new WeakMap<Range[], string>();
const digestOfRanges = (ranges: Range[] | undefined): string | undefined =>
  ranges && (digests.get(ranges) ?? digests.set(ranges, digestOf(textOfRanges(ranges))).get(ranges));

/** Applies `action` to each packet that, by its addresses or input link, is not going from a pod to the outside. */
const byAddresses = (family: Family, inside: Range[], action: Rule): Rule[] => [
  rule(isDnatted, action),
  // Another machine could send with a pod's address.
  rule(isIn([inLink], 'shared_links'), action),
  rule(isIn([IP[family].destination], 'vips'), action),
  rule(isIn([IP[family].destination], rangesOf(family, inside)), action),
];

/** Accepts whatever stays in the cluster, and returns for the rest. */
const insideChain = (family: Family, inside: Range[]): NamedChain => [
  `inside_${digestOfRanges(inside)}`,
  () => [
    ...byAddresses(family, inside, accept),
    // A route to a pod uses a CNI interface, or has another node as its next hop.
    rule(isNotIn([outLink], 'shared_links'), accept),
    rule(isIn([nextHopOf(family)], rangesOf(family, inside)), accept),
  ],
];

const forOtherDestinations = (
  {
    pod: {
      address: { family },
    },
    to,
  }: PodEgress,
  action: Rule,
): Rule[] => (to ? [rule(isNotIn([IP[family].destination], rangesOf(family, to)), action)] : []);

/** The gate drops invalid and untracked packets, which get no NAT and would leave with the pod's own address. */
const gateRules = (departure: PodEgress, inside: NamedChain): Rule[] => [
  rule(isKnownFlow, accept),
  jumpTo(inside),
  ...forOtherDestinations(departure, accept),
  departure.isRejected ? rejectPort(departure.pod.address.family) : rule(isNewFlow, mayLeave, accept),
  drop,
];

function sourceRules(departure: PodEgress, inside: NamedChain): Rule[] {
  const { vip, firstPort, sockets, admits } = departure;
  const outside = [jumpTo(inside), ...forOtherDestinations(departure, accept)];
  if (!vip) return [...outside, drop];
  const { family } = vip;
  const isAdmitted = (): Rule => (admits ? isIn([IP[family].destination], rangesOf(family, admits)) : []);
  const fromSockets = sockets.map(({ protocol: name, targetPort, port }) =>
    rule(
      compare(protocol, '==', PROTOCOLS[name]),
      compare(sourcePort, '==', targetPort),
      isAdmitted(),
      snatTo(vip, [port, port]),
    ),
  );
  const fromSlice = (first: number): Rule[] =>
    egressProtocolsOf(family).map((each) =>
      rule(compare(protocol, '==', each), snatTo(vip, [first, lastPortOf(first)])),
    );
  return [...outside, ...fromSockets, ...(firstPort ? fromSlice(firstPort) : []), drop];
}

/** Has the pod's packets routed by the second link that its VIP is on. */
function secondLinkParts(departure: PodEgress, linkNumber: number, digest: string): Pick<Parts, 'chains' | 'elements'> {
  const { pod, inside } = departure;
  const { family } = pod.address;
  const rules = (): Rule[] => [
    rule(isReply, leave),
    ...byAddresses(family, inside, leave),
    ...forOtherDestinations(departure, leave),
    rule(isFrom(pod), markPacket(MARK.forRouting, markOfLink(linkNumber) | MARK.unlessRouted)),
  ];
  const name = `leave_by_${digest}`;
  return { chains: [[name, rules]], elements: [element(family, 'egress_links', [pod.address], { jump: name })] };
}

export function departureParts(departure: PodEgress): Parts {
  const { pod, to, inside, vip, firstPort, sockets, admits, linkNumber, isRejected } = departure;
  const { address } = pod;
  const { family } = address;
  const ranges = [to, inside, admits].map(digestOfRanges);
  const terms = digestOf(JSON.stringify([ranges, vip?.text, firstPort, sockets, linkNumber, isRejected]));
  const own = digestOf(`${terms} ${identityOf(pod)}`);
  const insideOnly = insideChain(family, inside);
  const gate: NamedChain = [`gate_${terms}`, () => gateRules(departure, insideOnly)];
  const source: NamedChain = [`leave_${terms}`, () => sourceRules(departure, insideOnly)];
  const podGate: NamedChain = [
    `pod_gate_${own}`,
    () => [
      // Clear the mark, or a CNI overlay would route its outer packet by it.
      ...(linkNumber === undefined ? [] : [markPacket(MARK.all, 0)]),
      rule(isFrom(pod), goTo(gate)),
      ...(vip ? [dropFlowsFrom(vip)] : []),
    ],
  ];
  const podSource: NamedChain = [`pod_leave_${own}`, () => [rule(isFrom(pod), goTo(source)), accept]];
  const second = linkNumber === undefined ? undefined : secondLinkParts(departure, linkNumber, own);
  return {
    table: family,
    chains: [insideOnly, gate, source, podGate, podSource, ...(second?.chains ?? [])],
    elements: [
      element(family, 'egress_gates', [address], { jump: podGate[0] }),
      element(family, 'egress_pods', [address], { jump: podSource[0] }),
      element(family, 'egress_selected', [address]),
      ...(second?.elements ?? []),
    ],
  };
}

/** The rule that remains after a pod's egress has ended, until its conntrack entries have been deleted. */
export function endedParts(pod: Address, vip: Address): Parts {
  const name = `ended_${digestOf(vip.text)}`;
  const elements = [element(pod.family, 'egress_gates', [pod], { jump: name })];
  return { table: pod.family, chains: [[name, () => [dropFlowsFrom(vip)]]], elements };
}

/** Drops the new outbound connections of every pod but the `known` ones. The hold expires with the guard. */
export function holdParts(family: Family, inside: Range[], known: PodInterface[]): Parts {
  const insideOnly = insideChain(family, inside);
  const hold: NamedChain = [
    `hold_${digestOfRanges(inside)}`,
    () => [rule(isIn([inLink], 'outside_links'), accept), jumpTo(insideOnly), rule(isNewFlow, mayLeave, drop)],
  ];
  const passes = known.map((pod): NamedChain => [
    `pass_${digestOf(identityOf(pod))}`,
    () => [rule(isFrom(pod), accept)],
  ]);
  return {
    table: family,
    chains: [insideOnly, hold, ...passes],
    elements: [
      element(family, 'egress_holds', [ARPHRD_ETHER], { jump: hold[0] }),
      ...known.map(({ address }, index) => element(family, 'egress_gates', [address], { jump: passes[index]![0] })),
    ],
  };
}
