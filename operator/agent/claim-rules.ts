/** Turns one claim's status into nftables elements. Only parsed addresses and numbers get into them, never its text. */
import { createHash } from 'node:crypto';
import { type Address, contains, type Family, formatRange, parseAddresses, parseRange } from '../api/address.ts';
import { type ClaimStatus, type Socket, socketsOf } from '../api/claim.ts';
import { merge } from '../core/intervals.ts';
import { DIALECT, dropFor, type SetName } from './host/ruleset.ts';
import { preferring, type Target, targetsOf } from './targets.ts';

/** The node that the rules are for. */
export interface Self {
  node: string;
  addresses: Address[];
}

/** All that one port and protocol on one address needs. */
export interface SocketRules {
  vip: Address;
  key: string;
  unconfirmed: boolean;
  elements: [set: SetName, key: string, value: string][];
  chains: [name: string, rules: string[]][];
  udp?: [listener: string, backends: string[] | 'kube-proxy'];
}

type Chain = [name: string, rules: string[]];

const PROTOCOL = { TCP: 'tcp', UDP: 'udp', SCTP: 'sctp' };

/** Listeners with the same rules share a chain, so a whole fleet's source ranges cost one. */
const chainOf = (purpose: string, rules: string[]): Chain => [
  `${purpose}_${createHash('sha256').update(rules.join()).digest('hex').slice(0, 20)}`,
  rules,
];

/** The chain that admits only the source ranges, or `drop` if none of them is of this family. */
function gateOf(sourceRanges: string[], family: Family, self: Self): Chain | 'drop' {
  const { ip } = DIALECT[family];
  const ranges = merge(
    sourceRanges.flatMap((text) => parseRange(text) ?? []).filter((range) => range.family === family),
  );
  if (ranges.length === 0) return 'drop';
  // A holder that connects to its own VIP does so from that VIP.
  const admitsSelf = self.addresses.some((own) => ranges.some((range) => contains(range, own)));
  const own = admitsSelf ? [`${ip} saddr @vips return`] : [];
  return chainOf('from', [
    `${ip} saddr { ${ranges.map(formatRange).join(', ')} } return`,
    ...own,
    dropFor('source_range'),
  ]);
}

function spreadOf(targets: Target[], family: Family): Chain {
  const { ip } = DIALECT[family];
  const choices = targets.map(({ address, port }, index) => `${index} : ${address} . ${port}`).join(', ');
  const hash = `jhash ${ip} saddr . th sport mod ${targets.length} seed 0x1`;
  return chainOf('to', [`meta l4proto { tcp, udp, sctp } dnat ${ip} to ${hash} map { ${choices} }`]);
}

function socketRules(
  vip: Address,
  socket: Socket,
  gate: Chain | 'drop' | undefined,
  targets: Target[] | undefined,
): Omit<SocketRules, 'unconfirmed'> {
  const key = `${vip.text} . ${PROTOCOL[socket.protocol]} . ${socket.port}`;
  const rules: Omit<SocketRules, 'unconfirmed'> = { vip, key, elements: [['listeners', key, '']], chains: [] };
  const jump = (set: SetName, chain: Chain): void => {
    rules.chains.push(chain);
    rules.elements.push([set, key, `jump ${chain[0]}`]);
  };
  if (socket.protocol === 'UDP')
    rules.udp = [
      `${vip.text} ${socket.port}`,
      targets?.map(({ address, port }) => `${address} ${port}`) ?? 'kube-proxy',
    ];
  if (gate === 'drop') rules.elements.push(['sources', key, 'jump closed']);
  else if (targets?.length === 0) rules.elements.push(['sources', key, 'jump unserved']);
  else if (gate) jump('sources', gate);

  const [first, second] = targets ?? [];
  if (!targets || !first) return rules;
  rules.elements.push(['forwarded', key, '']);
  if (second) jump('spreads', spreadOf(targets, vip.family));
  else rules.elements.push(['targets', key, `${first.address} . ${first.port}`]);
  for (const { address, local } of targets) if (local) rules.elements.push(['local_backends', address, '']);
  if (!first.via || first.local) return rules;
  for (const set of ['hops', 'error_hops'] as const)
    rules.elements.push([set, `${vip.text} . ${socket.port}`, first.via]);
  return rules;
}

export function claimRules(status: ClaimStatus, self: Self): SocketRules[] {
  return parseAddresses(status.addresses?.map(({ address }) => address) ?? []).flatMap((vip) => {
    const gate = status.sourceRanges && gateOf(status.sourceRanges, vip.family, self);
    return (status.listeners ?? []).flatMap((listener) =>
      socketsOf(listener).map((socket) => {
        const mode = status.forwarding?.mode;
        const byOthers = mode === 'KubeProxy' || (mode === 'Proxy' && socket.protocol === 'TCP');
        const targets = byOthers
          ? undefined
          : preferring(targetsOf(status, vip, { ...listener, ...socket }, self.node), 'healthy');
        return { ...socketRules(vip, socket, gate, targets), unconfirmed: !!listener.unconfirmed };
      }),
    );
  });
}
