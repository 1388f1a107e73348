/** The nftables tables, as text. docs/architecture.md follows a packet through them. */
import type { Family } from '../../api/address.ts';

const SETS = [
  'vips',
  'listeners',
  'sources',
  'forwarded',
  'targets',
  'spreads',
  'proxied',
  'hops',
  'error_hops',
  'local_backends',
  'links',
  'bounces',
  'handover',
  'peers',
] as const;
export type SetName = (typeof SETS)[number];

/** What varies in one family's table. */
export interface Table {
  /** For each set, its keys, each with its value in a map and with '' in a set. */
  sets: Record<SetName, Map<string, string>>;
  /** Chains that map elements jump to, with their rules. A name always stands for the same rules. */
  chains: Map<string, string[]>;
}

export const emptyTable = (): Table => ({
  sets: Object.fromEntries(SETS.map((name) => [name, new Map()])) as Table['sets'],
  chains: new Map(),
});

export const DIALECT = {
  IPv4: {
    ip: 'ip',
    type: 'ipv4_addr',
    hopLimit: 'ip ttl',
    errors: 'icmp type { destination-unreachable, time-exceeded, parameter-problem }',
    needed: 'icmp type { destination-unreachable, time-exceeded, parameter-problem }',
    // The source port of the packet that an error quotes: past 8 bytes of ICMP and an IP header without options.
    quotedPort: '@th,224,16',
  },
  IPv6: {
    ip: 'ip6',
    type: 'ipv6_addr',
    hopLimit: 'ip6 hoplimit',
    errors: 'icmpv6 type { destination-unreachable, packet-too-big, time-exceeded, parameter-problem }',
    needed:
      'icmpv6 type { destination-unreachable, packet-too-big, time-exceeded, parameter-problem, nd-neighbor-solicit, nd-neighbor-advert }',
    quotedPort: '@th,384,16',
  },
} as const;

/** Each has a counter. */
const DROP_REASONS = ['undeclared_port', 'source_range', 'no_backend'] as const;
export const dropFor = (reason: (typeof DROP_REASONS)[number]): string => `counter name ${reason} drop`;

const listenerOf = (ip: string): string => `${ip} daddr . meta l4proto . th dport`;

function setsOf(family: Family, guardSeconds: number): string[] {
  const { ip, type, quotedPort } = DIALECT[family];
  const listener = `${type} . inet_proto . inet_service`;
  return [
    `set vips { type ${type}; flags timeout; timeout ${guardSeconds}s; }`,
    `set listeners { type ${listener}; }`,
    `map sources { type ${listener} : verdict; }`,
    `set forwarded { type ${listener}; }`,
    `map targets { type ${listener} : ${type} . inet_service; }`,
    `map spreads { type ${listener} : verdict; }`,
    `map proxied { type ${listener} : ${type} . inet_service; }`,
    `map hops { type ${type} . inet_service : ${type}; }`,
    // The same again, as nft gives the port that an ICMP error quotes a type of its own.
    `map error_hops { typeof ${ip} daddr . ${quotedPort} : ${ip} daddr; }`,
    `set local_backends { type ${type}; }`,
    'set links { type iface_index; }',
    'set bounces { type iface_index . iface_index; }',
    'map handover { type iface_index : verdict; }',
    'set peers { type ether_addr; }',
  ];
}

/** The fixed chains: their hook, if they have one, and their rules. Every hook tests `vips` first. */
function chainsOf(family: Family): Record<string, [hook: string, ...rules: string[]]> {
  const { ip, needed } = DIALECT[family];
  const listener = listenerOf(ip);
  const toVip = `${ip} daddr @vips`;
  const hook = (type: string, name: string, priority: number): string =>
    `type ${type} hook ${name} priority ${priority};`;
  return {
    // Source ranges come before connection tracking, so that they hold for every packet of an open flow too.
    admit: ['', `${listener} vmap @sources`, 'iif vmap @handover'],
    guard: [
      '',
      `${listener} @listeners accept`,
      // The node's own connections pass here twice, the second time with HAProxy's port.
      'iif "lo" ct status dnat accept',
      'ct direction reply accept',
      `${needed} accept`,
      `fib daddr type local ${dropFor('undeclared_port')}`,
    ],
    translate: [
      '',
      `meta l4proto { tcp, udp, sctp } dnat ${ip} to ${listener} map @targets`,
      `${listener} vmap @spreads`,
      `meta l4proto tcp fib daddr type local dnat ${ip} to ${listener} map @proxied`,
    ],
    // Only a backend on this node sends its replies back through it, and only then does it see the client's address.
    hide: [
      '',
      `iif @links ${ip} daddr @local_backends return`,
      ...['tcp', 'udp', 'sctp'].map(
        (protocol) =>
          `meta l4proto ${protocol} ct original ${ip} daddr . meta l4proto . ct original proto-dst @forwarded masquerade`,
      ),
    ],
    // A declared port that nothing has translated, such as a Service's in the second before kube-proxy knows it.
    deliver: ['', 'ct direction reply accept', 'ct status dnat accept', `${needed} accept`, dropFor('no_backend')],
    closed: ['', dropFor('source_range')],
    unserved: ['', dropFor('no_backend')],
    admit_in: [hook('filter', 'prerouting', -300), `${toVip} jump admit`],
    admit_out: [hook('filter', 'output', -300), `${toVip} ${listener} vmap @sources`],
    guard_in: [hook('filter', 'prerouting', -150), `${toVip} jump guard`],
    guard_out: [hook('filter', 'output', -150), `${toVip} jump guard`],
    translate_in: [hook('nat', 'prerouting', -110), `${toVip} jump translate`],
    translate_out: [hook('nat', 'output', -110), `${toVip} jump translate`],
    hide_out: [hook('nat', 'postrouting', 90), `ct original ${ip} daddr @vips jump hide`],
    // After IPVS, which takes its packets at priority 98.
    deliver_in: [hook('filter', 'input', 200), `${toVip} jump deliver`],
    no_bounce: [hook('filter', 'forward', -10), `${toVip} iif . oif @bounces drop`],
  };
}

/** Hands a packet unchanged to the pod's node. One that came from a node is never handed on, so it cannot loop. */
export function handoverRules(family: Family): string[] {
  const { ip, hopLimit, errors, quotedPort } = DIALECT[family];
  return [
    'ether saddr @peers return',
    `${hopLimit} > 1 ${listenerOf(ip)} @forwarded dup to ${ip} daddr . th dport map @hops drop`,
    `${hopLimit} > 1 ${errors} dup to ${ip} daddr . ${quotedPort} map @error_hops drop`,
  ];
}

export const countRules = (family: Family, { chains }: Table): number =>
  Object.values(chainsOf(family)).reduce((sum, chain) => sum + chain.length - 1, 0) +
  [...chains.values()].flat().length;

const nameOf = (family: Family, name: string): string => `${DIALECT[family].ip} ${name}`;

/** Adding first makes the deletion succeed whether or not the table exists. */
export const deleteScript = (family: Family, name: string): string[] => [
  `add table ${nameOf(family, name)}`,
  `delete table ${nameOf(family, name)}`,
];

export interface SetChange {
  set: SetName;
  flush: boolean;
  removed: string[];
  added: [key: string, value: string][];
}

/** What differs in the sets. `renew` restarts the timeouts of `vips`, which adding an element again would not. */
export function setChanges(before: Table | undefined, after: Table, renew: boolean): SetChange[] {
  return SETS.flatMap((set) => {
    const flush = set === 'vips' && renew && !!before;
    const [old = new Map<string, string>(), wanted] = [flush ? undefined : before?.sets[set], after.sets[set]];
    if (old === wanted) return [];
    const change: SetChange = { set, flush, removed: [], added: [] };
    for (const [key, value] of old) if (wanted.get(key) !== value) change.removed.push(key);
    for (const [key, value] of wanted) if (old.get(key) !== value) change.added.push([key, value]);
    return flush || change.removed.length + change.added.length > 0 ? change : [];
  });
}

export const sameChains = (a: Table, b: Table): boolean =>
  a.chains.size === b.chains.size && [...a.chains.keys()].every((name) => b.chains.has(name));

/** The commands that turn one table into another. With no `before`, they replace whatever is there. */
export function changeScript(
  family: Family,
  before: Table | undefined,
  after: Table,
  options: { name: string; renew: boolean; guardSeconds: number },
): string[] {
  const table = nameOf(family, options.name);
  const script: string[] = [];
  if (!before) {
    const chains = Object.entries(chainsOf(family)).map(([name, lines]) => `chain ${name} {\n${lines.join('\n')}\n}`);
    script.push(
      ...deleteScript(family, options.name),
      `table ${table} {`,
      ...DROP_REASONS.map((name) => `counter ${name} {\n}`),
      ...setsOf(family, options.guardSeconds),
      ...chains,
      '}',
    );
  }
  for (const [name, rules] of after.chains) {
    if (!before?.chains.has(name))
      script.push(`add chain ${table} ${name}`, ...rules.map((rule) => `add rule ${table} ${name} ${rule}`));
  }
  for (const { set, flush, removed, added } of setChanges(before, after, options.renew)) {
    const elements = added.map(([key, value]) => (value ? `${key} : ${value}` : key));
    if (flush) script.push(`flush set ${table} ${set}`);
    if (removed.length > 0) script.push(`delete element ${table} ${set} { ${removed.join(', ')} }`);
    if (added.length > 0) script.push(`add element ${table} ${set} { ${elements.join(', ')} }`);
  }
  for (const name of before?.chains.keys() ?? [])
    if (!after.chains.has(name)) script.push(`flush chain ${table} ${name}`, `delete chain ${table} ${name}`);
  return script;
}
