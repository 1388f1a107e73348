/** Reads the node's interfaces, addresses and default routes. */
import { readFileSync } from 'node:fs';
import { type Address, parseAddress, parseAddresses } from '../../api/address.ts';
import type { Link } from '../../api/agent-report.ts';
import { run } from './command.ts';
import type { Sender } from './frames.ts';

export interface HostLink extends Link, Sender {
  index: number;
  /** The prefix lengths of the addresses that are marked as Berth marks its own, by address. */
  marked: Map<string, number>;
}

interface IpAddress {
  local: string;
  prefixlen: number;
  scope: string;
  deprecated?: boolean;
  dynamic?: boolean;
  noprefixroute?: boolean;
  mngtmpaddr?: boolean;
  temporary?: boolean;
}

interface IpLink {
  ifindex: number;
  ifname: string;
  flags: string[];
  link_type: string;
  address: string;
  addr_info: IpAddress[];
}

interface IpRoute {
  dev?: string;
  gateway?: string;
  nexthops?: IpRoute[];
}

const ip = async <T>(...args: string[]): Promise<T[]> =>
  JSON.parse((await run('ip', ['-json', ...args])) || '[]') as T[];

/** Deprecated, with a lifetime and with no route: nothing else that is in use looks like that. */
const isMarked = (entry: IpAddress): boolean => !!entry.deprecated && !!entry.dynamic && !!entry.noprefixroute;

/** The value of an IPv4 setting that is in effect on an interface, if that exists. */
function settingOn(link: string, name: string): number | undefined {
  try {
    return Math.max(
      ...['all', link].map((scope) => Number(readFileSync(`/proc/sys/net/ipv4/conf/${scope}/${name}`, 'utf8'))),
    );
  } catch {
    return undefined;
  }
}

/** In IPVS mode kube-proxy gives every node every VIP, and without strict ARP every node answers for them. */
export const ipvsAnswersArp = (): boolean => settingOn('kube-ipvs0', 'arp_ignore') === 0;

function whyNoDirect(name: string, gateways: Address[], all: IpLink[]): string | undefined {
  if (all.some(({ ifname }) => ifname === 'cilium_host'))
    return "runs Cilium, whose eBPF routing may bypass netfilter on a pod's replies";
  if (gateways.some(({ family }) => family === 'IPv4') || settingOn(name, 'rp_filter') !== 1) return undefined;
  return `has strict rp_filter on ${name}, and its default route leaves elsewhere`;
}

function toLink(link: IpLink, routes: IpRoute[], all: IpLink[]): HostLink {
  const own = link.addr_info.filter((entry) => !isMarked(entry) && !entry.temporary);
  const addresses = own.flatMap(({ local, prefixlen, scope }) => {
    const address = scope === 'global' ? parseAddress(local) : undefined;
    return address ? { address, prefixLength: prefixlen } : [];
  });
  const gateways = parseAddresses(routes.filter(({ dev }) => dev === link.ifname).map(({ gateway }) => gateway));
  const sources = parseAddresses([...own.filter(({ scope }) => scope === 'link'), ...own].map(({ local }) => local));
  return {
    name: link.ifname,
    index: link.ifindex,
    mac: link.address,
    carrier: link.flags.includes('LOWER_UP'),
    addresses,
    gateways,
    noDirect: addresses.length > 0 ? whyNoDirect(link.ifname, gateways, all) : undefined,
    source: sources.find(({ family }) => family === 'IPv6'),
    marked: new Map(link.addr_info.filter(isMarked).map(({ local, prefixlen }) => [local, prefixlen])),
  };
}

/** The Ethernet links. Those that speak no ARP are left out, among them the one where IPVS lists every VIP. */
export async function readLinks(): Promise<HostLink[]> {
  const [all, ...tables] = await Promise.all([
    ip<IpLink>('address', 'show'),
    ip<IpRoute>('-4', 'route', 'show', 'default'),
    // It fails on a kernel without IPv6.
    ip<IpRoute>('-6', 'route', 'show', 'default').catch(() => []),
  ]);
  const routes = tables.flat().flatMap((route) => route.nexthops ?? route);
  return all
    .filter(({ link_type, flags }) => link_type === 'ether' && !flags.includes('NOARP'))
    .map((link) => toLink(link, routes, all));
}
