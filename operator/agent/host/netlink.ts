/** Two cheap questions to the kernel, asked far too often to start a program for each. */
import type { Family } from '../../api/address.ts';
import { RawSocket } from './socket.ts';

const AF_NETLINK = 16;
const NETLINK_ROUTE = 0;
const NETLINK_NETFILTER = 12;
const LINK_AND_ADDRESS_GROUPS = 0x1 | 0x10 | 0x100;
const RTM_NEWADDR = 20;
const IFA_F_DEPRECATED = 0x20;
const NFT = { newRule: 0xa06, getRule: 0xa07, getGeneration: 0xa10 };
const NFPROTO = { IPv4: 2, IPv6: 10 };
const REQUEST = 0x1;
const DUMP = 0x300;
const HEADER = 16;

function* messagesOf(socket: RawSocket): Generator<{ type: number; body: Buffer }> {
  for (let data = socket.receive(); data; data = socket.receive()) {
    while (data.length >= HEADER) {
      const length = Math.max(HEADER, data.readUInt32LE(0));
      yield { type: data.readUInt16LE(4), body: data.subarray(HEADER, length) };
      data = data.subarray((length + 3) & ~3);
    }
  }
}

/** Tells whether interfaces or their addresses have changed. */
export class LinkMonitor {
  readonly #socket = new RawSocket(AF_NETLINK, NETLINK_ROUTE, 256);

  constructor() {
    const address = Buffer.alloc(12);
    address.writeUInt16LE(AF_NETLINK, 0);
    address.writeUInt32LE(LINK_AND_ADDRESS_GROUPS, 8);
    this.#socket.bind(address);
  }

  /** Since the last call. Adding or renewing a VIP, which is always deprecated, does not count. */
  changed(): boolean {
    let changed = false;
    for (const { type, body } of messagesOf(this.#socket))
      changed ||= type !== RTM_NEWADDR || !(body[2]! & IFA_F_DEPRECATED);
    return changed || this.#socket.overflowed;
  }
}

/** Looks at the nftables ruleset. */
export class RulesetMonitor {
  readonly #socket = new RawSocket(AF_NETLINK, NETLINK_NETFILTER, 1 << 16);
  #generation = '';

  /** Whether anybody has committed a change since the last call. */
  changed(): boolean {
    this.#request(NFT.getGeneration, REQUEST, Buffer.alloc(0));
    const before = this.#generation;
    for (const { body } of messagesOf(this.#socket)) this.#generation = body.toString('hex', 8, 12);
    return this.#generation !== before;
  }

  countRules(family: Family, table: string): number {
    const attribute = Buffer.alloc((table.length + 8) & ~3);
    attribute.writeUInt16LE(table.length + 5, 0);
    attribute.writeUInt16LE(1, 2);
    attribute.write(table, 4);
    this.#request(NFT.getRule, REQUEST | DUMP, attribute, NFPROTO[family]);
    let count = 0;
    for (const { type } of messagesOf(this.#socket)) count += Number(type === NFT.newRule);
    return count;
  }

  #request(type: number, flags: number, attributes: Buffer, family = 0): void {
    const message = Buffer.concat([Buffer.alloc(HEADER + 4), attributes]);
    message.writeUInt32LE(message.length, 0);
    message.writeUInt16LE(type, 4);
    message.writeUInt16LE(flags, 6);
    message[HEADER] = family;
    this.#socket.send(message);
  }
}
