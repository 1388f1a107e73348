import { type HostAddress, hostAddressOf } from './addresses.ts';
import { NLMSG_HDRLEN, NETLINK_ROUTE } from './netlink.ts';
import { messagesOf, openNetlink } from './netlink-socket.ts';
import { BPF, type Instruction, RawSocket } from './socket.ts';

const [RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV6_IFADDR] = [1, 5, 9];
const [RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_NETCONF] = [24, 25];
const GROUPS = [
  RTNLGRP_LINK,
  RTNLGRP_IPV4_IFADDR,
  RTNLGRP_IPV6_IFADDR,
  RTNLGRP_IPV4_NETCONF,
  RTNLGRP_IPV6_NETCONF,
].reduce((mask, group) => mask | (1 << (group - 1)), 0);
const [RTM_NEWADDR, RTM_DELADDR] = [20, 21];
const IFA_F_DEPRECATED = 0x20;

/** A socket filter that drops RTM_NEWADDR for deprecated addresses, and so for every VIP that is added or renewed. */
const WITHOUT_RENEWALS: Instruction[] = [
  [BPF.loadByte, 0, 0, 4],
  [BPF.jumpIfEqual, 0, 3, RTM_NEWADDR],
  [BPF.loadByte, 0, 0, NLMSG_HDRLEN + 2],
  [BPF.jumpIfSet, 0, 1, IFA_F_DEPRECATED],
  [BPF.return, 0, 0, 0],
  [BPF.return, 0, 0, -1],
];

export interface LinkChanges {
  /** An interface has changed, or a setting such as forwarding, or one of the node's own addresses. */
  links: boolean;
  deletedVips: HostAddress[];
  /** Some notifications were lost, so anything may have changed. */
  incomplete: boolean;
}

/** Receives netlink notifications of changes to interfaces, their settings and their addresses. */
export class LinkMonitor {
  readonly #socket = openNetlink(NETLINK_ROUTE, GROUPS);
  readonly #waitForNews = RawSocket.waiterFor([this.#socket]);

  constructor() {
    this.#socket.filter(WITHOUT_RENEWALS);
  }

  /** Whether there is something to `take`. It costs less than a `take` that finds nothing. */
  get hasNews(): boolean {
    return this.#waitForNews(0);
  }

  /** Calls back whenever there is something to `take`. */
  watch(listener: () => void, signal: AbortSignal): void {
    void this.#socket.watch(listener, signal);
  }

  /** What has changed since the last call. */
  take(): LinkChanges {
    const changes: LinkChanges = { links: false, deletedVips: [], incomplete: false };
    for (const { type, body } of messagesOf(this.#socket)) {
      const deleted = type === RTM_DELADDR ? hostAddressOf(body) : undefined;
      if (deleted?.marked) changes.deletedVips.push(deleted);
      else changes.links = true;
    }
    changes.incomplete = this.#socket.overflowed;
    return changes;
  }
}
