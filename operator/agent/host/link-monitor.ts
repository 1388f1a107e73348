import { AF_NETLINK, messagesOf, NETLINK_ROUTE } from './netlink.ts';
import { RawSocket } from './socket.ts';

const LINK_AND_ADDRESS_GROUPS = 0x1 | 0x10 | 0x100;
const RTM_NEWADDR = 20;
const IFA_F_DEPRECATED = 0x20;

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
