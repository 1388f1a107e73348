/** The messages that make a VXLAN device, and the routes through it. The attributes are those of linux/if_link.h. */
import { type Address, hostLength } from '../../api/values/address.ts';
import { bytesOf } from './addresses.ts';
import { macBytes } from './neighbours.ts';
import { attribute, Flag, type Message, nested, NFPROTO, words } from './netlink.ts';
import { MADE_BY, MAIN_TABLE, RTA, UNICAST } from './route-fields.ts';

const RTM = { newLink: 16, deleteLink: 17, add: 24, delete: 25 };
const IFLA = { mac: 1, name: 3, mtu: 4, info: 18, families: 26 };
const VXLAN = { vni: 1, IPv4: 4, learning: 7, port: 15, IPv6: 17 };
const RTAX = { lock: 1, mtu: 2 };
const UP = 0x1;
const LINK_SCOPE = 253;
const [RP_FILTER, LOOSE] = [8, 2];
const [ADDRESS_GENERATION, NONE] = [8, 1];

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
  type: RTM.newLink,
  body: Buffer.concat([words(0, index, flags, flags), ...attributes]),
});

const vxlanInfo = (local: Address, ...more: Buffer[]): Buffer =>
  nested(IFLA.info, attribute(1, 'vxlan'), nested(2, attribute(VXLAN[local.family], bytesOf(local)), ...more));

/** The device is down, and so has no socket yet. It learns nothing from what it receives. */
export function createVxlan({ name, index, mac, mtu, vni, port, local }: Vxlan): Message {
  const info = vxlanInfo(
    local,
    attribute(VXLAN.vni, words(vni)),
    attribute(VXLAN.port, Buffer.of(port >> 8, port & 0xff)),
    attribute(VXLAN.learning, Buffer.of(0)),
  );
  const own = [attribute(IFLA.name, name), attribute(IFLA.mac, macBytes(mac)), attribute(IFLA.mtu, words(mtu))];
  return { ...linkMessage(index, 0, ...own, info), flags: Flag.create | Flag.exclusive };
}

/** The kernel refuses this if the device has a local address of the other family. */
export const changeVxlan = ({ index, mac, local }: Vxlan): Message =>
  linkMessage(index, 0, attribute(IFLA.mac, macBytes(mac)), vxlanInfo(local));

export const setUp = (index: number): Message => linkMessage(index, UP);

export const deleteLink = (index: number): Message => ({ type: RTM.deleteLink, body: words(0, index, 0, 0) });

/** Replies to what the link receives leave by another. */
export const loosenPathFilter = (index: number): Message =>
  linkMessage(index, 0, nested(IFLA.families, nested(NFPROTO.IPv4, nested(1, attribute(RP_FILTER, words(LOOSE))))));

export const withoutLinkLocal = (index: number): Message =>
  linkMessage(index, 0, nested(IFLA.families, nested(NFPROTO.IPv6, attribute(ADDRESS_GENERATION, Buffer.of(NONE)))));

/** A route to one address. Its MTU is locked, so that the tunnel's own path does not lower it. */
export function hostRoute(
  verb: 'add' | 'delete',
  address: Address,
  { index, mtu }: Pick<Vxlan, 'index' | 'mtu'>,
): Message {
  const { family } = address;
  const body = Buffer.concat([
    Buffer.of(NFPROTO[family], hostLength(family), 0, 0, MAIN_TABLE, MADE_BY.administrator, LINK_SCOPE, UNICAST),
    words(0),
    attribute(RTA.destination, bytesOf(address)),
    attribute(RTA.link, words(index)),
    nested(RTA.metrics, attribute(RTAX.lock, words(1 << RTAX.mtu)), attribute(RTAX.mtu, words(mtu))),
  ]);
  return { type: RTM[verb], flags: verb === 'add' ? Flag.create | Flag.replace : 0, body };
}
