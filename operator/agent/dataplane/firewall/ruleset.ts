/**
 * The fixed chains of Berth's tables. docs/architecture.md follows a packet through them, and `nft list table ip berth`
 * prints them.
 */
import { CLAIM_DROPS } from '../../../api/traffic.ts';
import type { Family } from '../../../api/values/address.ts';
import { heartbeatPortOf } from '../../linux/heartbeat-frames.ts';
import {
  compare,
  count,
  dnatAddressBy,
  dnatBy,
  isForThisNode,
  isIn,
  isNotIn,
  markPacket,
  masked,
  masquerade,
  packetMark,
  payload,
  remember,
  type Rule,
  verdict,
  verdictFrom,
} from '../../linux/nftables/expressions.ts';
import { PROTOCOLS, Type } from '../../linux/nftables/sets.ts';
import type { Hook, Schema } from '../../linux/nftables/table.ts';
import { CILIUM_IDENTITY, MARK } from '../marks.ts';
import {
  accept,
  drop,
  firstPort,
  hasPorts,
  inLink,
  inLinkKind,
  IP,
  isEthernet,
  isFromLoopback,
  isIcmp,
  isNotUntracked,
  isReply,
  isNoSyn,
  isTaken,
  isDnatted,
  leave,
  outLink,
  port,
  PORT_PROTOCOLS,
  protocol,
  rule,
  segmentOf,
  toMac,
} from './fields.ts';
import { PACED_SET } from './arp-pacing.ts';
import { countRules, countSetsOf, dropRules, nftNameOf, tallyDrop } from './count-rules.ts';
import { mayLeave } from './egress-rules.ts';
import { DETOUR, hasHopMark } from './handover/hop-marks.ts';
import { heartbeatRules } from './heartbeat-rules.ts';
import { limitSetsOf } from './limit-rules.ts';
import { suspectRules, suspectSetsOf } from './suspect-rules.ts';
import { tunnelRules } from './tunnel-rules.ts';
import { flowSetsOf, SETS } from './table-sets.ts';

export const STATIC_TABLE = 'berth_static';
export const tableNameOf = ({ isStatic }: { isStatic?: boolean }): string => (isStatic ? STATIC_TABLE : 'berth');

const NF_ARP_IN = 0;
const HOOKS = { prerouting: 0, input: 1, forward: 2, output: 3, postrouting: 4 };
const hook = (type: Hook['type'], name: keyof typeof HOOKS, priority: number): Hook => ({
  type,
  number: HOOKS[name],
  priority,
});

/** Each reason has a named counter. */
export const DROP_REASONS = ['undeclared_port', ...CLAIM_DROPS] as const;
const dropFor = (reason: (typeof DROP_REASONS)[number]): Rule => [...count(reason), ...verdict('drop')];

/** The mark bits that are compared to tell whether a packet's port is declared. */
const DECLARED = MARK.all & ~MARK.taken;

/** The named counters that feed one metric each. */
const COUNTERS = ['connections', 'resets', 'untracked'] as const;

/** Rules act only on addresses in `vips`, except for heartbeats, BFD, aggregates, VXLAN packets and egress. */
function chainsOf(family: Family, isStatic: boolean): Schema['chains'] {
  const { source, destination, originalDestination, errors, discovery, echo } = IP[family];
  const segment = segmentOf(family);
  const listener = [destination, protocol, port];
  const toVip = isIn([destination], 'vips');
  const isNeeded = isIcmp(family, [...errors, ...discovery]);
  const isPing = isIcmp(family, [echo]);
  const entry = (at: Hook, ...rules: Rule[]): Schema['chains'][string] => ({ hook: at, rules });
  const jumpTo = (chain: string): Rule => rule(toVip, verdict({ jump: chain }));
  const tunnel = tunnelRules(family);
  const heartbeat = heartbeatRules(family, heartbeatPortOf({ isStatic }));
  const firstListener = [originalDestination, protocol, firstPort];
  const [counting, suspect] = [countRules(family), suspectRules(family)];
  const masqueradeIfIn = (set: string): Rule[] =>
    PORT_PROTOCOLS.map((each) => rule(compare(protocol, '==', each), isIn(firstListener, set), masquerade));
  const isFromPod = rule(isEthernet, isNotIn([inLink], 'outside_links'), isNotIn([source, destination], 'hairpins'));
  const checkClient = [verdictFrom([destination], 'deny_lists'), verdictFrom(listener, 'sources')];
  const isStaticVip = isIn([destination], 'static_vips');
  const markDeclared = rule(isStaticVip, isIn(listener, 'listeners'), markPacket(DECLARED, MARK.declared));
  return {
    // Source ranges and deny lists come before conntrack, so that they apply to every packet of an open flow too.
    admit: {
      rules: [
        ...checkClient,
        rule(compare(masked(packetMark, CILIUM_IDENTITY), '==', CILIUM_IDENTITY), markPacket(~0, 0)),
        rule(hasHopMark, verdictFrom([masked(packetMark, ~DETOUR)], 'detours')),
        rule(hasHopMark, drop),
        verdictFrom([inLink], 'learning_links'),
        markDeclared,
      ],
    },
    // For a connection that no node has. A segment goes to `resets` once it has come twice, a second apart.
    not_found: {
      rules: [
        rule(
          isNotIn(segment, 'unknown'),
          remember('add', 'newly_unknown', segment),
          remember('add', 'unknown', segment),
        ),
        rule(isIn(segment, 'unknown'), isNotIn(segment, 'newly_unknown'), verdictFrom([protocol], 'resets')),
        tallyDrop(family, 'unknown_connection'),
        dropFor('unknown_connection'),
      ],
    },
    guard: {
      rules: [
        verdictFrom([inLink], 'request_links'),
        rule(isIn(listener, 'listeners'), accept),
        rule(isStatic ? compare(masked(packetMark, DECLARED), '==', MARK.declared) : isStaticVip, accept),
        // The node's own connections pass here twice, the second time with HAProxy's port.
        rule(isFromLoopback, isDnatted, accept),
        rule(isReply, accept),
        rule(isIn([destination], 'bgp_vips'), verdictFrom([protocol], 'mtu_errors')),
        rule(isNeeded, accept),
        rule(isPing, verdictFrom([destination], 'pings')),
        rule(isForThisNode, dropFor('undeclared_port')),
        rule(isIn([destination], 'bgp_vips'), dropFor('undeclared_port')),
      ],
    },
    translate: {
      rules: [
        rule(isIn([destination], 'left_to_others'), isNotIn([inLink], 'outside_links'), leave),
        verdictFrom(listener, 'limits'),
        rule(isIn(listener, 'forwarded'), count('connections')),
        rule(isIn([inLink], 'links'), verdictFrom(listener, 'local_spreads')),
        rule(hasPorts, dnatBy(family, listener, 'targets')),
        verdictFrom(listener, 'spreads'),
        rule(compare(protocol, '==', PROTOCOLS.TCP), isForThisNode, dnatBy(family, listener, 'proxied')),
        rule(isPing, dnatAddressBy(family, [destination], 'ping_targets')),
      ],
    },
    // Only a backend on this node sends its replies back through it, so only such a backend can be spared masquerading
    // and see the client's address.
    hide: {
      rules: [
        ...masqueradeIfIn('masqueraded'),
        rule(isIn([inLink], 'links'), isIn([destination], 'local_backends'), leave),
        // If the client is a pod of this node, any backend's replies pass through too, unless it is its own backend.
        ...[PROTOCOLS.TCP, PROTOCOLS.UDP].map((each) =>
          rule(compare(protocol, '==', each), isIn(firstListener, 'routed'), isFromPod, leave),
        ),
        ...masqueradeIfIn('forwarded'),
      ],
    },
    // Drops packets for a declared port that got no DNAT, such as a Service's in the second before kube-proxy knows it.
    deliver: {
      rules: [
        rule(isReply, accept),
        rule(isDnatted, accept),
        rule(isNeeded, accept),
        rule(isPing, accept),
        // A TCP packet that is no SYN belongs to a connection that the previous holder translated.
        rule(isNoSyn, verdict({ goto: 'stray' })),
        dropFor('not_forwarded'),
      ],
    },
    heartbeat: { rules: heartbeat.chain },
    closed: { rules: dropRules(family, 'source_range', 'source_range') },
    denied: { rules: dropRules(family, 'denied', 'denied') },
    // A pool's deny list covers only listeners and pings, and so spares egress replies and the control plane's ports.
    denied_by_pool: { rules: [rule(isIn(listener, 'listeners'), verdict({ goto: 'denied' })), rule(isPing, drop)] },
    over_limit: { rules: dropRules(family, 'limit', 'connection_limit') },
    over_rate: { rules: dropRules(family, 'limit', 'connection_rate') },
    unserved: { rules: dropRules(family, 'no_backend') },
    stray: { rules: dropRules(family, 'unknown_connection') },
    ...Object.fromEntries(Object.entries(counting.chains).map(([name, rules]) => [name, { rules }])),
    suspect: { rules: suspect.chain },
    admit_in: entry(hook('filter', 'prerouting', -300), heartbeat.entry, tunnel.inner, jumpTo('admit')),
    admit_out: entry(
      hook('filter', 'output', -300),
      heartbeat.exit,
      ...checkClient.map((check) => rule(isNotUntracked, toVip, check)),
      rule(toVip, markDeclared),
      verdictFrom([protocol, port], 'bfd_ports'),
    ),
    unknown_in: entry(
      hook('filter', 'prerouting', -190),
      rule(isDnatted, accept),
      rule(isTaken, isNoSyn, toVip, isIn(listener, 'routed'), verdict({ jump: 'not_found' })),
    ),
    guard_in: entry(hook('filter', 'prerouting', -150), jumpTo('guard')),
    // The chain type `route` makes the kernel reroute a packet whose mark has changed.
    guard_out: entry(
      hook('route', 'output', -150),
      tunnel.clamp,
      verdictFrom([protocol], 'replies'),
      rule(isNotUntracked, jumpTo('guard')),
    ),
    // A packet that is in a chain during a commit finds the commit's new chains empty, and so can pass `admit`
    // unchecked. No commit catches a packet twice, so each new flow is checked again before DNAT.
    translate_in: entry(
      hook('nat', 'prerouting', -110),
      ...checkClient.map((check) => rule(toVip, check)),
      jumpTo('translate'),
    ),
    translate_out: entry(hook('nat', 'output', -110), jumpTo('translate')),
    // These three chains come after all DNAT, including kube-proxy's.
    count_in: entry(hook('filter', 'prerouting', -95), suspect.entry, counting.entries.in),
    count_out: entry(hook('filter', 'output', -95), suspect.entry, counting.entries.out),
    second_link: entry(
      hook('filter', 'prerouting', -90),
      ...(isStatic ? [] : [rule(isTaken, isIn([originalDestination], 'vips'), markPacket(MARK.taken, 0))]),
      verdictFrom([protocol], 'replies'),
      rule(mayLeave, verdictFrom([source], 'egress_links')),
    ),
    // Before the CNI's masquerading, which has priority 100.
    hide_out: entry(
      hook('nat', 'postrouting', 90),
      rule(isIn([originalDestination], 'vips'), verdict({ jump: 'hide' })),
      verdictFrom([source], 'egress_pods'),
      // A selected pod's chains always end in a verdict, so this drops only a packet that raced with a commit.
      rule(isIn([source], 'egress_selected'), drop),
    ),
    heartbeat_in: entry(hook('filter', 'input', -300), heartbeat.end),
    // After IPVS, which takes its packets at priority 98.
    deliver_in: entry(hook('filter', 'input', 200), tunnel.outer, jumpTo('deliver')),
    // With br_netfilter, frames that a bridge only passes along come here too. Those are for another MAC.
    forward_in: entry(
      hook('filter', 'forward', -10),
      tunnel.forged,
      tunnel.clamp,
      rule(toVip, isEthernet, isIn([inLink, outLink, toMac], 'bounces'), drop),
      verdictFrom([inLinkKind], 'aggregates'),
      verdictFrom([source], 'egress_gates'),
      verdictFrom([inLinkKind], 'egress_holds'),
    ),
  };
}

export const ipSchema = (family: Family, name: string, timeoutSeconds: number): Schema => ({
  family,
  name,
  counters: [...DROP_REASONS.map(nftNameOf), ...COUNTERS],
  sets: {
    vips: { key: [Type[family]], timeoutSeconds },
    // The addresses that heartbeats are answered for. They expire with the guard, as the node then serves nothing.
    vouched: { key: [Type[family], Type.link], timeoutSeconds },
    // The elements expire with the guard, so that no pod keeps leaving from an address that Berth has given up, and
    // none is held back for ever.
    egress_protocols: { key: [Type.protocol], timeoutSeconds },
    ...SETS[family],
    ...flowSetsOf(family),
    ...countSetsOf(family),
    ...limitSetsOf(family),
    ...suspectSetsOf(family),
  },
  chains: chainsOf(family, name === STATIC_TABLE),
});

/**
 * Linux answers ARP for an address on all of its interfaces. A second interface on the same segment would draw clients
 * to a link that the standbys do not watch, so ARP requests for a VIP pass only on the interface that has it.
 */
export function arpSchema(name: string, timeoutSeconds: number): Schema {
  const targetIp = payload('network', 24, Type.IPv4);
  return {
    family: 'ARP',
    name,
    counters: [],
    sets: {
      vips: { key: [Type.IPv4], timeoutSeconds },
      places: { key: [Type.IPv4, Type.link], timeoutSeconds },
      paced: PACED_SET,
    },
    chains: {
      own_link: {
        hook: { type: 'filter', number: NF_ARP_IN, priority: 0 },
        rules: [
          rule(isIn([targetIp], 'vips'), isNotIn([targetIp, inLink], 'places'), drop),
          rule(isIn([targetIp], 'vips'), verdictFrom([targetIp], 'paced')),
        ],
      },
    },
  };
}
