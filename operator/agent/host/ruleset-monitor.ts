import type { Family } from '../../api/address.ts';
import {
  AF_NETLINK,
  attribute,
  attributesOf,
  encode,
  Flag,
  messagesOf,
  NETLINK_NETFILTER,
  NFPROTO,
  textOf,
} from './netlink.ts';
import { RawSocket } from './socket.ts';

/** For each question, its message type and that of the answers. */
const ASK = {
  chains: [0xa04, 0xa03],
  rules: [0xa07, 0xa06],
  generation: [0xa10, 0xa0f],
  counters: [0xa13, 0xa12],
} as const;
const FAMILY_NAMES: Record<number, string> = { [NFPROTO.both]: 'inet', [NFPROTO.IPv4]: 'ip', [NFPROTO.IPv6]: 'ip6' };
const HOOK_NAMES: Record<number, string> = { 1: 'input', 2: 'forward' };
const DROP = 0;

/** Looks at the nftables ruleset. These questions take no lock, so another program's transaction never delays them. */
export class RulesetMonitor {
  readonly #socket = new RawSocket(AF_NETLINK, NETLINK_NETFILTER, 1 << 16);
  #generation = '';

  /** Whether anybody has committed a change since the last call. */
  changed(): boolean {
    const before = this.#generation;
    for (const body of this.#ask('generation')) this.#generation = body.toString('hex', 8, 12);
    return this.#generation !== before;
  }

  countRules(family: Family, table: string): number {
    return [...this.#ask('rules', NFPROTO[family], table)].length;
  }

  /** The packets that each named counter of a table has seen. */
  counters(family: Family, table: string): Map<string, number> {
    const counts = new Map<string, number>();
    for (const body of this.#ask('counters', NFPROTO[family], table)) {
      const [, , name, , data] = attributesOf(body.subarray(4));
      counts.set(textOf(name), Number(attributesOf(data)[2]?.readBigUInt64BE() ?? 0n));
    }
    return counts;
  }

  /** The input and forward chains that drop whatever no rule accepts. firewalld does that with a last rule. */
  closedChains(): string[] {
    const closed: string[] = [];
    for (const body of this.#ask('chains')) {
      const [, table, , name, hook, policy] = attributesOf(body.subarray(4));
      const hookName = hook && HOOK_NAMES[attributesOf(hook)[1]?.readUInt32BE() ?? 0];
      const family = FAMILY_NAMES[body[0]!];
      const drops =
        policy?.readUInt32BE() === DROP || (textOf(table) === 'firewalld' && textOf(name).startsWith('filter_'));
      if (family && hookName && drops) closed.push(`${family} ${textOf(table)} ${textOf(name)} (${hookName})`);
    }
    return closed;
  }

  *#ask(question: keyof typeof ASK, family = 0, table?: string): Generator<Buffer> {
    const [type, answer] = ASK[question];
    const body = Buffer.concat([Buffer.of(family, 0, 0, 0), ...(table ? [attribute(1, table)] : [])]);
    this.#socket.send(encode([{ type, flags: question === 'generation' ? 0 : Flag.dump, body }]));
    for (const message of messagesOf(this.#socket)) if (message.type === answer) yield message.body;
  }
}
