/** Translates the `bgp_` settings in the environment of kube-vip's DaemonSet or static pod. */
import type { Announce, PeerSpec } from '../../api/bgp.ts';
import { parseAddress } from '../../api/values/address.ts';
import { parseAsn, parseBoolean, parsePort } from '../../api/values/text.ts';
import type { Environment } from './kube-vip-environment.ts';
import { MULTIHOP, passwordNote, type Translation } from './translation.ts';

const DEFAULT_ASN = '65000';
const IGNORED = {
  bgp_routerid: "each node's router ID is its InternalIP",
  bgp_routerinterface: "each node's router ID is its InternalIP",
  bgp_attach_ip_to_interface: 'Berth needs the address on no interface',
  mpbgp_ipv4: "the next hop is always the node's own address",
  mpbgp_ipv6: "the next hop is always the node's own address",
};

/**
 * Splits a `bgp_peers` entry of the form `address:asn:password:multihop:port:mpbgp:bfd`. The address may be `[IPv6]` or
 * `unnumbered:interface`.
 */
function fieldsOf(entry: string): { isUnnumbered: boolean; fields: string[] } {
  const [, unnumbered, bracketed, plain, rest = ''] = /^(unnumbered:)?(?:\[(.*?)]|([^:]*)):?(.*)$/s.exec(entry.trim())!;
  return { isUnnumbered: !!unnumbered, fields: [bracketed ?? plain ?? '', ...rest.split(':')] };
}

function bfdOf(text: string): PeerSpec['bfd'] {
  const [isOn = '', receive, transmit, multiplier] = text.split(';');
  if (!parseBoolean(isOn)) return undefined;
  const [receiveInterval, transmitInterval] = [receive, transmit].map((ms) => (ms ? `${ms}ms` : undefined));
  return { receiveInterval, transmitInterval, multiplier: multiplier ? Number(multiplier) : undefined };
}

function peersOf(env: Environment): { spec: PeerSpec; hasPassword: boolean }[] {
  const single = env.get('bgp_peeraddress');
  const own = [single ?? '', env.get('bgp_peeras') ?? DEFAULT_ASN, '', env.get('bgp_multihop') ?? ''];
  const entries = [
    ...(single ? [{ name: 'bgp_peeraddress', isUnnumbered: false, fields: own }] : []),
    ...(env.get('bgp_peers') ?? '')
      .split(',')
      .flatMap((entry) => (entry.trim() ? { name: 'bgp_peers', ...fieldsOf(entry) } : [])),
  ];
  const seconds = (name: string): string | undefined => env.get(name) && `${env.get(name)}s`;
  return entries.map(({ name, isUnnumbered, fields }, index) => {
    const [host = '', asn = '', password, multihop = '', port, mpbgp, bfd = ''] = fields;
    const refuse = (what: string): never => env.refuse(name, `peer ${index + 1} has no valid ${what}`);
    const hasAsn = !isUnnumbered || !/^0?$/.test(asn);
    const spec: PeerSpec = {
      address: isUnnumbered ? undefined : (parseAddress(host)?.text ?? refuse('address')),
      interface: isUnnumbered ? host : undefined,
      port: port && port !== '179' ? (parsePort(port) ?? refuse('port')) : undefined,
      asn: hasAsn ? (parseAsn(asn) ?? refuse('AS number')) : undefined,
      dynamicAsn: hasAsn ? undefined : 'External',
      localAsn: parseAsn(env.get('bgp_as') ?? DEFAULT_ASN) ?? env.refuse('bgp_as', 'is not an AS number'),
      families: mpbgp || env.get('mpbgp_nexthop') ? ['IPv4', 'IPv6'] : undefined,
      sourceAddress: env.get('bgp_sourceip'),
      sourceInterface: env.get('bgp_sourceip') ? undefined : env.get('bgp_sourceif'),
      multihop: parseBoolean(multihop) && !isUnnumbered ? MULTIHOP : undefined,
      holdTime: seconds('bgp_hold_time'),
      keepaliveTime: seconds('bgp_keepalive_interval'),
      bfd: bfdOf(bfd),
    };
    const shared = name === 'bgp_peeraddress' && (env.get('bgp_peerpass') ?? env.isIndirect('bgp_peerpass'));
    return { spec, hasPassword: !!(password || shared) };
  });
}

/** Adds the peers to the translation, and returns how the pools are announced. */
export function translateBgp(environments: Environment[], { peers, notes }: Translation): Announce | undefined {
  const all = environments.filter((env) => env.isOn('bgp_enable'));
  const forServices = all.filter((env) => env.isOn('svc_enable'));
  if (all.some((env) => env.isOn('cp_enable')))
    notes.push("the control plane's address is announced by BGP; see berth manifest control-plane --bgp-peers");
  // Remove duplicate peers, since a static pod appears once for each node.
  const found = new Map(forServices.flatMap(peersOf).map((peer) => [JSON.stringify(peer), peer]));
  for (const { spec, hasPassword } of found.values()) {
    const name = `router-${peers.length + 1}`;
    peers.push({ name, spec: { ...spec, passwordSecret: hasPassword ? `${name}-password` : undefined } });
    if (hasPassword) notes.push(passwordNote(name, `${name}-password`));
  }
  for (const [name, why] of Object.entries(IGNORED))
    if (forServices.some((env) => env.get(name))) notes.push(`${name} is left out, as ${why}`);
  if (forServices.length === 0) return undefined;
  if (found.size === 0 || forServices.some((env) => env.isIndirect('bgp_peers')))
    notes.push('kube-vip gets its BGP peers from elsewhere than its manifest; write a BgpPeer for each');
  return forServices.some((env) => env.isOn('vip_arp')) ? ['L2', 'BGP'] : ['BGP'];
}
