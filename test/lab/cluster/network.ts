/** The lab's LAN, 192.0.2.0/24 and 2001:db8::/64, and its faults. The client is also the default router. */
import type { Lab } from '../lab.ts';
import { run } from '../shell.ts';

export const NODES = ['n1', 'n2', 'n3'];
const NUMBERS: Record<string, number> = { client: 2, cp: 10, n1: 11, n2: 12, n3: 13 };

/** With RACKS=2, n3 is on a segment of its own behind the client. Only routed addresses work there. */
export const HAS_RACKS = process.env.RACKS === '2';
const RACKS = [
  { bridge: 'lan', link: 'eth0', IPv4: '192.0.2.', IPv6: '2001:db8::' },
  { bridge: 'rack', link: 'rack', IPv4: '198.19.3.', IPv6: '2001:db8:3::' },
] as const;
const rackOf = (host: string): (typeof RACKS)[number] => RACKS[HAS_RACKS && host === 'n3' ? 1 : 0];

export const SUBNETS = RACKS.flatMap(({ IPv4, IPv6 }) => [`${IPv4}0/24`, `${IPv6}/64`]);
export const ipv4Of = (host: string): string => `${rackOf(host).IPv4}${NUMBERS[host]}`;
export const ipv6Of = (host: string): string => `${rackOf(host).IPv6}${NUMBERS[host]}`;
/** The client's addresses on a host's segment. */
export const gatewaysOf = (host: string): string[] =>
  [rackOf(host).IPv4, rackOf(host).IPv6].map((prefix) => `${prefix}${NUMBERS.client}`);
/** A host's own address, in the family of a VIP. */
export const ownAddress = (host: string, vip: string): string => (vip.includes(':') ? ipv6Of(host) : ipv4Of(host));
export const POD_RANGES = ['10.244.0.0/16', 'fd00:244::/48'];
export const podSubnetsOf = (node: string): string[] => [
  `10.244.${node.slice(1)}.0/24`,
  `fd00:244:0:${node.slice(1)}::/64`,
];
/** A host behind the client, on a link with a small MTU. */
export const FAR = { IPv4: '198.51.100.2', IPv6: '2001:db8:1::2' };

const sysctl = (lab: Lab, host: string, ...settings: string[]): Promise<string> =>
  lab.on(host, ['sysctl', '-qw', ...settings]);

async function addNamespace(lab: Lab, host: string): Promise<void> {
  await run(['ip', 'netns', 'add', lab.netns(host)]);
  await sysctl(
    lab,
    host,
    'net.ipv4.ip_forward=1',
    'net.ipv6.conf.all.forwarding=1',
    'net.ipv6.conf.default.accept_dad=0',
  );
  await lab.ip(host, 'link set lo up');
}

/** Plugs an interface of a host into a bridge of the switch. */
export async function plug(lab: Lab, host: string, link: string, bridge: string, addresses: string[]): Promise<void> {
  const port = `${host}-${link}`;
  await lab.ip(
    'switch',
    `link add ${port} type veth peer name ${link} netns ${lab.netns(host)}`,
    `link set ${port} master ${bridge} up`,
  );
  await lab.ip(host, ...addresses.map((address) => `address add ${address} dev ${link}`), `link set ${link} up`);
}

/** Puts one more machine on the LAN, or on another bridge. Returns a function that takes it away. */
export async function addHost(
  lab: Lab,
  host: string,
  addresses: string[],
  bridge = 'lan',
): Promise<() => Promise<unknown>> {
  await addNamespace(lab, host);
  await plug(lab, host, 'eth0', bridge, addresses);
  return () => lab.ip('switch', `link delete ${host}-eth0`).then(() => run(['ip', 'netns', 'delete', lab.netns(host)]));
}

export const addBridge = (lab: Lab, bridge: string): Promise<string> =>
  lab.ip('switch', `link add ${bridge} up type bridge mcast_snooping 0`);

export async function buildNetwork(lab: Lab, nodes: string[]): Promise<void> {
  await addNamespace(lab, 'switch');
  for (const { bridge } of RACKS.slice(0, HAS_RACKS ? 2 : 1)) await addBridge(lab, bridge);
  for (const host of ['client', 'cp', ...nodes]) {
    await addNamespace(lab, host);
    await plug(lab, host, 'eth0', rackOf(host).bridge, [`${ipv4Of(host)}/24`, `${ipv6Of(host)}/64`]);
    if (HAS_RACKS && host === 'client') {
      const [ipv4, ipv6] = gatewaysOf('n3');
      await plug(lab, host, RACKS[1].link, RACKS[1].bridge, [`${ipv4}/24`, `${ipv6}/64`]);
    }

    const routes = nodes
      .filter((node) => node !== host && (host === 'client' || rackOf(node) === rackOf(host)))
      .flatMap((node) => {
        const [ipv4, ipv6] = podSubnetsOf(node);
        return [`route add ${ipv4} via ${ipv4Of(node)}`, `route add ${ipv6} via ${ipv6Of(node)}`];
      });
    const gateways = host === 'client' ? [] : gatewaysOf(host);
    await lab.ip(host, ...gateways.map((gateway) => `route add default via ${gateway}`), ...routes);
  }
  await addNamespace(lab, 'far');
  await lab.ip(
    'client',
    `link add wan mtu 1280 up type veth peer name eth0 mtu 1500 netns ${lab.netns('far')}`,
    'address add 198.51.100.1/24 dev wan',
    'address add 2001:db8:1::1/64 dev wan',
  );
  await lab.ip(
    'far',
    `address add ${FAR.IPv4}/24 dev eth0`,
    `address add ${FAR.IPv6}/64 dev eth0`,
    'link set eth0 up',
    'route add default via 198.51.100.1',
    'route add default via 2001:db8:1::1',
  );
}

/** Takes a host off the switch. Its carrier stays up, so it cannot tell. */
export const cut = (lab: Lab, host: string): Promise<string> => lab.ip('switch', `link set ${host}-eth0 nomaster`);
export const mend = (lab: Lab, host: string): Promise<string> =>
  lab.ip('switch', `link set ${host}-eth0 master ${rackOf(host).bridge}`);

/** Replaces the nftables rules that the switch applies to every frame. */
export function setSwitchRules(lab: Lab, ...rules: string[]): Promise<string> {
  const chain = `chain frames {\ntype filter hook forward priority 0;\n${rules.join('\n')}\n}`;
  return lab.on('switch', ['nft', '-f', '-'], { input: `flush ruleset\ntable bridge lab {\n${chain}\n}\n` });
}

/** The packets that each counter among the switch's rules has seen, in the order of the rules. */
export async function switchCounters(lab: Lab, table = 'lab'): Promise<number[]> {
  const rules = await lab.on('switch', ['nft', `list table bridge ${table}`]);
  return [...rules.matchAll(/counter packets (\d+)/g)].map(([, packets]) => Number(packets));
}

/** Makes every host ask again for its neighbours' MACs. */
export async function flushNeighbours(lab: Lab, ...selector: string[]): Promise<void> {
  for (const host of ['client', 'cp', ...NODES]) await lab.ip(host, `neighbour flush ${selector.join(' ') || 'all'}`);
}

export const loseFrames = (lab: Lab, percent: number): Promise<string> =>
  setSwitchRules(lab, `numgen random mod 100 < ${percent} drop`);

export async function macOf(lab: Lab, host: string, link = 'eth0'): Promise<string> {
  return (JSON.parse(await lab.on(host, ['ip', '-json', 'link', 'show', link])) as { address: string }[])[0]!.address;
}

export async function addressesOn(lab: Lab, host: string): Promise<string[]> {
  const links = JSON.parse(await lab.on(host, ['ip', '-json', 'address'])) as { addr_info: { local: string }[] }[];
  return links.flatMap((link) => link.addr_info.map(({ local }) => local));
}

/** The nodes whose kernel has an address. */
export async function holdersOf(lab: Lab, address: string): Promise<string[]> {
  const lists = await Promise.all(NODES.map((node) => addressesOn(lab, node)));
  return NODES.filter((_, index) => lists[index]!.includes(address));
}
