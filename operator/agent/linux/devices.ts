/** Reads the node's network devices. */
import { SetMap } from '../../lib/set-map.ts';
import { attributesOf, textOf } from './netlink.ts';
import type { NetlinkSocket } from './netlink-socket.ts';
import { macText } from './neighbours.ts';
import { orAbsent } from '../../lib/or-absent.ts';

export interface Device {
  name: string;
  index: number;
  mac: string;
  otherMacs?: string[];
  carrier: boolean;
  /** The device is administratively up, with or without a carrier. */
  isUp: boolean;
  mtu: number;
  /** The ports of a bridge. */
  ports?: { index: number; name: string }[];
}

interface StackedDevice extends Device {
  /** The link type, such as `bond`, `vlan` or `bridge`. Empty for a physical network card. */
  kind: string;
  /** The bond or bridge that it is a port of. */
  master?: number;
  /** The device that a VLAN is on, if that is in the same namespace. */
  parent?: number;
}

const RTM_GETLINK = 18;
const ARPHRD_ETHER = 1;
const [IFF_UP, IFF_NOARP, IFF_LOWER_UP] = [0x1, 0x80, 0x10000];
const [IFLA_ADDRESS, IFLA_IFNAME, IFLA_MTU, IFLA_LINK] = [1, 3, 4, 5];
const [IFLA_MASTER, IFLA_LINKINFO, IFLA_LINK_NETNSID] = [10, 18, 37];
const IFLA_INFO_KIND = 1;

const DUMP_REQUEST = { type: RTM_GETLINK, body: Buffer.alloc(16) };

/** Parses a link message. Non-Ethernet and NOARP links are left out, among them kube-ipvs0, which has every VIP. */
function deviceOf(body: Buffer): StackedDevice | undefined {
  const flags = body.readUInt32LE(8);
  if (body.readUInt16LE(2) !== ARPHRD_ETHER || flags & IFF_NOARP) return undefined;
  const attributes = attributesOf(body.subarray(16));
  return {
    name: textOf(attributes[IFLA_IFNAME]),
    index: body.readUInt32LE(4),
    mac: macText(attributes[IFLA_ADDRESS] ?? Buffer.alloc(0)),
    carrier: !!(flags & IFF_LOWER_UP),
    isUp: !!(flags & IFF_UP),
    mtu: attributes[IFLA_MTU]?.readUInt32LE() ?? 0,
    kind: textOf(attributesOf(attributes[IFLA_LINKINFO])[IFLA_INFO_KIND]),
    master: attributes[IFLA_MASTER]?.readUInt32LE(),
    parent: attributes[IFLA_LINK_NETNSID] ? undefined : attributes[IFLA_LINK]?.readUInt32LE(),
  };
}

/**
 * The Ethernet devices. Under balance-alb and balance-tlb, a bond's ports send from their own MACs: the `otherMacs`.
 */
export async function readDevices(socket: NetlinkSocket): Promise<Device[]> {
  const devices = await socket.dump(DUMP_REQUEST, deviceOf);
  const byIndex = new Map(devices.map((device) => [device.index, device]));
  const ports = new SetMap<number, StackedDevice>();
  for (const device of devices) if (device.master) ports.add(device.master, device);
  const bondedMacs = (device: StackedDevice | undefined): string[] => {
    if (device?.kind === 'bond') return ports.get(device.index).map(({ mac }) => mac);
    if (device?.kind === 'bridge') return ports.get(device.index).flatMap(bondedMacs);
    return device?.kind === 'vlan' ? bondedMacs(byIndex.get(device.parent ?? 0)) : [];
  };
  return devices.map((device) => {
    const { name, index, mac, carrier, isUp, mtu } = device;
    const others = [...new Set(bondedMacs(device))].filter((other) => other !== mac).sort();
    const bridged =
      device.kind === 'bridge' ? ports.get(index).map((port) => ({ index: port.index, name: port.name })) : [];
    return { name, index, mac, otherMacs: orAbsent(others), carrier, isUp, mtu, ports: orAbsent(bridged) };
  });
}

/** The names of all links, Ethernet or not, by index. */
export const readLinkNames = async (socket: NetlinkSocket): Promise<Map<number, string>> =>
  new Map(
    await socket.dump(DUMP_REQUEST, (body): [number, string] => [
      body.readUInt32LE(4),
      textOf(attributesOf(body.subarray(16))[IFLA_IFNAME]),
    ]),
  );
