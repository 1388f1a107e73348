/** The messages that make a VXLAN device, and the routes through it. See linux/if_link.h and linux/rtnetlink.h. */
import { type Address, hostLength } from '../../api/values/address.ts';
import { bytesOf } from './addresses.ts';
import { macBytes } from './neighbours.ts';
import { attribute, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE, type Message, nested, NFPROTO, words } from './netlink.ts';
import { RTPROT_STATIC, RT_TABLE_MAIN, RTA_DST, RTA_METRICS, RTA_OIF, RTN_UNICAST } from './route-fields.ts';

const [RTM_NEWLINK, RTM_DELLINK, RTM_NEWROUTE, RTM_DELROUTE] = [16, 17, 24, 25];
const [IFLA_ADDRESS, IFLA_IFNAME, IFLA_MTU, IFLA_LINKINFO, IFLA_AF_SPEC] = [1, 3, 4, 18, 26];
const [IFLA_INFO_KIND, IFLA_INFO_DATA] = [1, 2];
const [IFLA_VXLAN_ID, IFLA_VXLAN_LOCAL, IFLA_VXLAN_LEARNING] = [1, 4, 7];
const [IFLA_VXLAN_PORT, IFLA_VXLAN_LOCAL6] = [15, 17];
const [RTAX_LOCK, RTAX_MTU] = [1, 2];
const IFF_UP = 0x1;
const RT_SCOPE_LINK = 253;
const [IFLA_INET_CONF, IPV4_DEVCONF_RP_FILTER, RP_FILTER_LOOSE] = [1, 8, 2];
const [IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE] = [8, 1];

export interface Vxlan {
  name: string;
  index: number;
  mac: string;
  mtu: number;
  vni: number;
  port: number;
  local: Address;
}

const linkMessage = (index: number, flags: number, ...attributes: Buffer[]): Message => ({
  type: RTM_NEWLINK,
  body: Buffer.concat([words(0, index, flags, flags), ...attributes]),
});

const vxlanInfo = (local: Address, ...more: Buffer[]): Buffer =>
  nested(
    IFLA_LINKINFO,
    attribute(IFLA_INFO_KIND, 'vxlan'),
    nested(
      IFLA_INFO_DATA,
      attribute(local.family === 'IPv4' ? IFLA_VXLAN_LOCAL : IFLA_VXLAN_LOCAL6, bytesOf(local)),
      ...more,
    ),
  );

/** Creates the device with learning off. It starts down, and so has no UDP socket yet. */
export function createVxlan({ name, index, mac, mtu, vni, port, local }: Vxlan): Message {
  const info = vxlanInfo(
    local,
    attribute(IFLA_VXLAN_ID, words(vni)),
    attribute(IFLA_VXLAN_PORT, Buffer.of(port >> 8, port & 0xff)),
    attribute(IFLA_VXLAN_LEARNING, Buffer.of(0)),
  );
  const own = [attribute(IFLA_IFNAME, name), attribute(IFLA_ADDRESS, macBytes(mac)), attribute(IFLA_MTU, words(mtu))];
  return { ...linkMessage(index, 0, ...own, info), flags: NLM_F_CREATE | NLM_F_EXCL };
}

/** Sets the device's MAC and local address. The kernel refuses a local address of the other family than before. */
export const changeVxlan = ({ index, mac, local }: Vxlan): Message =>
  linkMessage(index, 0, attribute(IFLA_ADDRESS, macBytes(mac)), vxlanInfo(local));

export const setUp = (index: number): Message => linkMessage(index, IFF_UP);

export const deleteLink = (index: number): Message => ({ type: RTM_DELLINK, body: words(0, index, 0, 0) });

/** Sets loose `rp_filter` on a link, as replies to the packets that it receives leave by another link. */
export const setLooseRpFilter = (index: number): Message =>
  linkMessage(
    index,
    0,
    nested(
      IFLA_AF_SPEC,
      nested(NFPROTO.IPv4, nested(IFLA_INET_CONF, attribute(IPV4_DEVCONF_RP_FILTER, words(RP_FILTER_LOOSE)))),
    ),
  );

export const withoutLinkLocal = (index: number): Message =>
  linkMessage(
    index,
    0,
    nested(IFLA_AF_SPEC, nested(NFPROTO.IPv6, attribute(IFLA_INET6_ADDR_GEN_MODE, Buffer.of(IN6_ADDR_GEN_MODE_NONE)))),
  );

/** A route to one address. Its MTU is locked, so that the tunnel's own path does not lower it. */
export function hostRoute(
  verb: 'add' | 'delete',
  address: Address,
  { index, mtu }: Pick<Vxlan, 'index' | 'mtu'>,
): Message {
  const { family } = address;
  const body = Buffer.concat([
    Buffer.of(NFPROTO[family], hostLength(family), 0, 0, RT_TABLE_MAIN, RTPROT_STATIC, RT_SCOPE_LINK, RTN_UNICAST),
    words(0),
    attribute(RTA_DST, bytesOf(address)),
    attribute(RTA_OIF, words(index)),
    nested(RTA_METRICS, attribute(RTAX_LOCK, words(1 << RTAX_MTU)), attribute(RTAX_MTU, words(mtu))),
  ]);
  return {
    type: verb === 'add' ? RTM_NEWROUTE : RTM_DELROUTE,
    flags: verb === 'add' ? NLM_F_CREATE | NLM_F_REPLACE : 0,
    body,
  };
}
