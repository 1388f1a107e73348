/** The rules that protect the tunnel and clamp the MSS. Their sets are empty without a tunnel, and never time out. */
import type { Family } from '../../../api/values/address.ts';
import { TUNNEL, TUNNEL_MSS } from '../../../core/forwarding/tunnel.ts';
import { clampMss, compare, isIn, isNotIn, masked, type Rule } from '../../linux/nftables/expressions.ts';
import { PROTOCOLS } from '../../linux/nftables/sets.ts';
import { drop, inLink, IP, isTcp, port, protocol, rule, TCP, tcpFlags } from './fields.ts';

const SYN_ACK = TCP.syn | TCP.ack;

export function tunnelRules(family: Family): Record<'inner' | 'outer' | 'forged' | 'clamp', Rule> {
  const { source, destination, originalDestination } = IP[family];
  const isOuter = rule(compare(protocol, '==', PROTOCOLS.UDP), isIn([port], 'tunnel_ports'));
  return {
    // Only packets for a VIP may come out of the tunnel, and the guard checks those as if they came from a router.
    inner: rule(compare(inLink, '==', TUNNEL.index), isIn([inLink], 'links'), isNotIn([destination], 'vips'), drop),
    outer: rule(isOuter, isNotIn([source], 'tunnel_peers'), drop),
    // Forwarded VXLAN packets are dropped, as masquerading would make a pod's packet look like the node's own.
    forged: rule(isOuter, isIn([destination], 'tunnel_peers'), drop),
    clamp: rule(
      isTcp,
      compare(masked(tcpFlags, SYN_ACK), '==', SYN_ACK),
      isIn([protocol], 'tunnel_clamps'),
      isIn([originalDestination], 'bgp_vips'),
      isIn([originalDestination], 'vips'),
      clampMss(TUNNEL_MSS[family]),
    ),
  };
}
