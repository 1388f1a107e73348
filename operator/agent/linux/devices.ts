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
  /** It is switched on, with or without a carrier. */
  isUp: boolean;
  mtu: number;
  /** Those of a bridge. */
  ports?: { index: number; name: string }[];
}

interface Stacked extends Device {
  /** Such as `bond`, `vlan` or `bridge`. A network card has none. */
  kind: string;
  /** The bond or bridge that it is a port of. */
  master?: number;
  /** The device that a VLAN is on, if that is in the same namespace. */
  parent?: number;
}

const LIST = { type: 18, body: Buffer.alloc(16) };
const ETHERNET = 1;
const IFF = { up: 0x1, noArp: 0x80, lowerUp: 0x10000 };
const IFLA = { mac: 1, name: 3, mtu: 4, parent: 5, master: 10, info: 18, parentNamespace: 37 };

/** Links that speak no ARP are left out, among them the one where IPVS lists every VIP. */
function deviceOf(body: Buffer): Stacked | undefined {
  const flags = body.readUInt32LE(8);
  if (body.readUInt16LE(2) !== ETHERNET || flags & IFF.noArp) return undefined;
  const attributes = attributesOf(body.subarray(16));
  return {
    name: textOf(attributes[IFLA.name]),
    index: body.readUInt32LE(4),
    mac: macText(attributes[IFLA.mac] ?? Buffer.alloc(0)),
    carrier: !!(flags & IFF.lowerUp),
    isUp: !!(flags & IFF.up),
    mtu: attributes[IFLA.mtu]?.readUInt32LE() ?? 0,
    kind: textOf(attributesOf(attributes[IFLA.info])[1]),
    master: attributes[IFLA.master]?.readUInt32LE(),
    parent: attributes[IFLA.parentNamespace] ? undefined : attributes[IFLA.parent]?.readUInt32LE(),
  };
}

/** The Ethernet devices. In the modes balance-alb and balance-tlb, a bond's ports keep their own MACs, and send from them. */
export async function readDevices(socket: NetlinkSocket): Promise<Device[]> {
  const devices = await socket.dump(LIST, deviceOf);
  const byIndex = new Map(devices.map((device) => [device.index, device]));
  const ports = new SetMap<number, Stacked>();
  for (const device of devices) if (device.master) ports.add(device.master, device);
  const bondedMacs = (device: Stacked | undefined): string[] => {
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

/** Of links of every kind, by index. */
export const readLinkNames = async (socket: NetlinkSocket): Promise<Map<number, string>> =>
  new Map(
    await socket.dump(LIST, (body): [number, string] => [
      body.readUInt32LE(4),
      textOf(attributesOf(body.subarray(16))[IFLA.name]),
    ]),
  );
