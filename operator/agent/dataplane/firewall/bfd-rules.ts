/** The rules that give BIRD's BFD packets the source port and TTL that routers expect, as BIRD cannot set either. */
import type { Family } from '../../../api/values/address.ts';
import { BFD_PORTS } from '../../../core/bgp/session.ts';
import { masked, type Rule, setHopLimit, setUdpSourcePort } from '../../linux/nftables/expressions.ts';
import { PROTOCOLS } from '../../linux/nftables/sets.ts';
import { isUdp, rule, sourcePort } from './fields.ts';
import type { Parts } from './parts.ts';
import { element } from './table-sets.ts';

/** RFC 5881 requires a source port of 49152 or above, which means that these two bits are set. */
const HIGH_PORTS = 0xc000;
/** For multihop BFD, a router counts the hops down from this TTL. */
const FULL_TTL = 255;

const rulesOf = (family: Family): Rule[] => [
  rule(isUdp, setUdpSourcePort(masked(sourcePort, ~HIGH_PORTS, HIGH_PORTS))),
  setHopLimit(family, FULL_TTL),
];

export const bfdParts = (family: Family): Parts => ({
  table: family,
  chains: [['bfd', () => rulesOf(family)]],
  elements: Object.values(BFD_PORTS).map((port) =>
    element(family, 'bfd_ports', [PROTOCOLS.UDP, port], { jump: 'bfd' }),
  ),
});
