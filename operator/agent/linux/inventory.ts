/** Reads the node's interfaces, each with its addresses and default routes. */
import { existsSync, readFileSync } from 'node:fs';
import { type Address, contains, FAMILIES, type Family, subnetOf } from '../../api/values/address.ts';
import type { Link } from '../../api/agent-report.ts';
import { ascending } from '../../lib/ascending.ts';
import { type HostAddress, readAddresses } from './addresses.ts';
import { type Device, readDevices } from './devices.ts';
import type { NetlinkSocket } from './netlink-socket.ts';
import { readRoutes, type KernelRoute } from './routes.ts';

export interface HostLink extends Link, Pick<Device, 'index' | 'isUp' | 'mtu' | 'ports'> {
  /** An IPv6 address of the interface that is not a VIP. */
  source?: Address;
  /** The families whose preferred default route leaves by this link. */
  defaultFor: Family[];
  /** The families whose packets the kernel forwards when they arrive on this link. */
  forwards: Family[];
  /** The link's addresses that have the flags of Berth's own. */
  marked: HostAddress[];
}

/** An interface's effective IPv4 sysctl: the greater of its own and that of `all`. Undefined if it does not exist. */
export function ipv4SysctlOf(link: string, name: string): number | undefined {
  try {
    return Math.max(
      ...['all', link].map((scope) => Number(readFileSync(`/proc/sys/net/ipv4/conf/${scope}/${name}`, 'utf8'))),
    );
  } catch {
    return undefined;
  }
}

/** The families that a link forwards. IPv4 has a sysctl for each interface, and IPv6 one for all. */
function forwardedBy(link: string): Family[] {
  const files = { IPv4: `ipv4/conf/${link}`, IPv6: 'ipv6/conf/all' };
  return FAMILIES.filter((family) => {
    try {
      return Number(readFileSync(`/proc/sys/net/${files[family]}/forwarding`, 'utf8')) !== 0;
    } catch {
      return false;
    }
  });
}

export const hasIpv6 = (): boolean => existsSync('/proc/sys/net/ipv6');

/** In IPVS mode kube-proxy gives every node every VIP. */
export const runsIpvs = (): boolean => ipv4SysctlOf('kube-ipvs0', 'arp_ignore') !== undefined;

/** Without strict ARP, every node answers for the VIPs that IPVS gives it. */
export const ipvsAnswersArp = (): boolean => ipv4SysctlOf('kube-ipvs0', 'arp_ignore') === 0;

/** The pod networks that may have a datapath of their own, keyed by an interface that each creates. */
const POD_NETWORKS = {
  cilium_host: 'Cilium',
  'bpfin.cali': "Calico's eBPF dataplane",
  'ovn-k8s-mp0': 'OVN-Kubernetes',
};

export const podNetworkWithOwnPath = (): string | undefined =>
  Object.entries(POD_NETWORKS).find(([link]) => ipv4SysctlOf(link, 'rp_filter') !== undefined)?.[1];

function whyNoDirect(name: string, gateways: Address[]): string | undefined {
  if (gateways.some(({ family }) => family === 'IPv4') || ipv4SysctlOf(name, 'rp_filter') !== 1) return undefined;
  return `has strict rp_filter on ${name}, and its default route leaves elsewhere`;
}

/** With two interfaces on one subnet, the kernel keeps replying by the first, even when that has lost its carrier. */
function repliesAreLost({ address, prefixLength }: HostAddress, routes: KernelRoute[]): boolean {
  const route = routes.find(({ to }) => to.prefixLength === prefixLength && contains(subnetOf(to), address));
  return !!route?.linkDown;
}

function isDefault(link: number, family: Family, routes: KernelRoute[]): boolean {
  const defaults = routes.filter(({ to }) => to.prefixLength === 0 && to.address.family === family);
  return defaults.some((route) => route.link === link && route.metric === defaults[0]!.metric);
}

function toLink(device: Device, all: HostAddress[], routes: KernelRoute[]): HostLink {
  const own = all.filter(({ marked, temporary }) => !marked && !temporary);
  const global = own.filter(({ scope }) => scope === 'global');
  const gateways = routes.flatMap(({ to, link, gateway }) =>
    link === device.index && to.prefixLength === 0 && gateway ? gateway : [],
  );
  const sources = [...own.filter(({ scope }) => scope === 'link'), ...own].map(({ address }) => address);
  let forwards: Family[] | undefined;
  return {
    ...device,
    carrier: device.carrier && !global.some((each) => repliesAreLost(each, routes)),
    addresses: global.map(({ address, prefixLength }) => ({ address, prefixLength })),
    gateways: gateways.sort((a, b) => ascending(a.family, b.family)),
    noDirect: global.length > 0 ? whyNoDirect(device.name, gateways) : undefined,
    defaultFor: FAMILIES.filter((family) => isDefault(device.index, family, routes)),
    // Read on first use, as most links are those of pods.
    get forwards() {
      return (forwards ??= forwardedBy(device.name));
    },
    source: sources.find(({ family }) => family === 'IPv6'),
    marked: all.filter(({ marked }) => marked),
  };
}

/** The Ethernet links. */
export async function readLinks(socket: NetlinkSocket): Promise<HostLink[]> {
  const devices = await readDevices(socket);
  const addresses = new Map(devices.map(({ index }) => [index, [] as HostAddress[]]));
  for (const each of await readAddresses(socket)) addresses.get(each.link)?.push(each);
  const routes = await readRoutes(socket);
  return devices.map((device) => toLink(device, addresses.get(device.index)!, routes));
}
