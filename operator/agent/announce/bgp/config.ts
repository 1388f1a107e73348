/** Renders BIRD's configuration. Only numbers, addresses, and validated interface names and passwords get into it. */
import { type Address, type Family, isLinkLocal } from '../../../api/values/address.ts';
import { connectDelayOf } from '../../../core/bgp/peer.ts';
import { type PathAttributes, type BgpRoute, tableFor } from '../../../core/bgp/routes.ts';
import type { Session } from '../../../core/bgp/session.ts';
import { SESSION_SECONDS } from '../../../core/bgp/timings.ts';
import { shortHash } from '../../../lib/hash.ts';
import type { RouteAnchor } from './route-anchor.ts';

/**
 * BIRD always listens, so it gets ports that leave 179 free for other BGP speakers on the node. There are two, as a
 * static agent's BIRD may run beside the cluster's.
 */
const LISTEN_PORTS = { cluster: 17_900, static: 17_901 };
/** What stands for a 32-bit AS number where only 16 bits fit (RFC 6793). */
const AS_TRANS = 23_456;
/** The link bandwidth advertised for each endpoint. Routers count it in bytes a second, and round small values away. */
const BYTES_PER_ENDPOINT = 125_000;

export interface BirdConfig {
  text: string;
  /** A hash of the configuration. BIRD returns it for `eval revision`, which shows what it is running. */
  version: string;
}

export interface Speaking {
  routerId: Address;
  isStatic?: boolean;
  anchor: Pick<RouteAnchor, 'address' | 'nextHop'>;
  sessions: Session[];
  /** The routes of each VIP, by address. */
  routes: ReadonlyMap<string, BgpRoute[]>;
}

const digestOf = (text: string): string => shortHash(text, 10);

/** The name of the BIRD protocol for a BgpPeer. */
export const protocolOf = (name: string): string => `peer_${name.slice(0, 32).replace(/\W/g, '_')}_${digestOf(name)}`;

function bandwidthOf(weight: number, asn: number): string {
  const bits = new Uint32Array(Float32Array.of(weight * BYTES_PER_ENDPOINT).buffer)[0];
  return `bgp_ext_community.add((generic, ${0x4_0000 + (asn > 0xffff ? AS_TRANS : asn)}, ${bits}));`;
}

function commandsFor(
  { communities, localPref, med, prepend = 0, origin, weight }: PathAttributes,
  { peer }: Session,
): string[] {
  return [
    ...communities.map((parts) => `bgp${parts.length > 2 ? '_large' : ''}_community.add((${parts.join(', ')}));`),
    localPref === undefined ? [] : `bgp_local_pref = ${localPref};`,
    med === undefined ? [] : `bgp_med = ${med};`,
    // No prepending under iBGP, as a router drops a path that contains its own AS number.
    Array<string>(peer.asn === peer.localAsn ? 0 : prepend).fill(`bgp_path.prepend(${peer.localAsn});`),
    origin ? `bgp_origin = ORIGIN_${origin.toUpperCase()};` : [],
    weight ? bandwidthOf(weight, peer.localAsn) : [],
  ].flat();
}

const tableOf = ({ name }: Session, family: Family): string => `${family.toLowerCase()}_${protocolOf(name)}`;

/** The attributes are set on each static route, as changing a filter would make BIRD send all routes again. */
function routesOf(session: Session, family: Family, { routes, anchor }: Speaking): string[] {
  const [kind, table] = [family.toLowerCase(), tableOf(session, family)];
  const lines = [...tableFor(session.name, family, session.isOnTrial ? [] : routes.values())].map(
    ([prefix, attributes]) => {
      const commands = commandsFor(attributes, session).join(' ');
      return `  route ${prefix} recursive ${anchor.nextHop.text}${commands && ` { ${commands} }`};`;
    },
  );
  return [
    `${kind} table ${table};`,
    `protocol static to_${table} {`,
    `  ${kind} { table ${table}; }; igp table alive;`,
    lines.join('\n'),
    '}',
  ];
}

function channelOf(session: Session, [family, nextHop]: [Family, Address]): string {
  const extended = nextHop.family === family ? '' : ' extended next hop on;';
  const own = nextHop.text === session.source.text ? 'self' : `address ${nextHop.text}`;
  return `${family.toLowerCase()} { table ${tableOf(session, family)}; import none; export filter live; next hop ${own};${extended} };`;
}

function protocolLines(session: Session, { isStatic }: Speaking): string[] {
  const { name, peer, source, neighbour, link, routerId, password } = session;
  const { seconds, bfd } = peer;
  const timers = bfd && `min rx interval ${bfd.receiveMs} ms; min tx interval ${bfd.transmitMs} ms;`;
  const settings = [
    `router id ${routerId.text};`,
    `local ${source.text} port ${isStatic ? LISTEN_PORTS.static : LISTEN_PORTS.cluster} as ${peer.localAsn}; strict bind yes; free bind yes;`,
    `neighbor ${neighbour.text} port ${peer.port} ${peer.asn ? `as ${peer.asn}` : 'external'};`,
    link ? `direct;` : `multihop ${peer.multihop ?? 64};`,
    peer.ttlSecurity && 'ttl security on;',
    peer.interface && `interface "${peer.interface}";`,
    peer.vrf && `vrf "${peer.vrf}";`,
    password && `authentication md5; password "${password}";`,
    `hold time ${seconds.hold};`,
    seconds.keepalive && `keepalive time ${seconds.keepalive};`,
    `connect delay time ${connectDelayOf(peer)}; connect retry time ${seconds.connect}; error wait time 1, ${2 * seconds.connect};`,
    seconds.restart ? `graceful restart on; graceful restart time ${seconds.restart};` : 'graceful restart off;',
    'long lived graceful restart off;',
    bfd && `bfd { ${timers} multiplier ${bfd.multiplier}; passive ${bfd.passive ? 'yes' : 'no'}; };`,
    ...[...session.nextHops].map((entry) => channelOf(session, entry)),
  ];
  return [`protocol bgp ${protocolOf(name)} {`, ...settings.flatMap((line) => (line ? `  ${line}` : [])), '}'];
}

/**
 * IPv6 router advertisements, from which an unnumbered peer learns the node's address. They offer no route or prefix.
 */
function radvLines(sessions: Session[]): string[] {
  const links = new Set(sessions.flatMap(({ peer, neighbour }) => (isLinkLocal(neighbour) && peer.interface) || []));
  const options = 'default lifetime 0; min ra interval 3; max ra interval 10; prefix ::/0 { skip yes; };';
  return links.size > 0
    ? ['protocol radv advertisements {', ...[...links].map((link) => `  interface "${link}" { ${options} };`), '}']
    : [];
}

export function configOf(speaking: Speaking): BirdConfig {
  const { routerId, anchor, sessions } = speaking;
  const body = [
    'log stderr { remote, auth, warning, error, fatal, bug };',
    'timeformat protocol "%s";',
    `router id ${routerId.text};`,
    `graceful restart wait ${SESSION_SECONDS.recovery + Math.max(0, ...sessions.map(({ peer }) => connectDelayOf(peer)))};`,
    'protocol device links {}',
    'ipv4 table alive;',
    `protocol direct heartbeat { ipv4 { table alive; import where net = ${anchor.address.text}/31; }; interface "lo"; }`,
    // BIRD sends a MED to another AS only if the export filter has set it.
    'filter live { if dest = RTD_UNREACHABLE then reject; if defined(bgp_med) then bgp_med = bgp_med; accept; }',
    ...(sessions.some(({ peer }) => peer.bfd) ? ['protocol bfd liveness { strict bind yes; }'] : []),
    ...radvLines(sessions),
    ...sessions.flatMap((session) => [
      ...[...session.nextHops.keys()].flatMap((family) => routesOf(session, family, speaking)),
      ...protocolLines(session, speaking),
    ]),
  ].join('\n');
  const version = digestOf(body);
  return { version, text: `define revision = "${version}";\n${body}\n` };
}
