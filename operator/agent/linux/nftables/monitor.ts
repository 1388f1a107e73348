import { attribute, decode, NETLINK_NETFILTER } from '../netlink.ts';
import { openNetlink } from '../netlink-socket.ts';

const NFNLGRP_NFTABLES = 7;
const NFTA_TABLE_NAME = 1;
const NLMSG_PID_OFFSET = 12;

/** Receives notifications of every change that another program makes to the tables of one name. */
export class TableMonitor {
  /** Rises whenever another program may have changed any table at all. */
  foreignChanges = 0;
  readonly #socket = openNetlink(NETLINK_NETFILTER, 1 << (NFNLGRP_NFTABLES - 1));
  /** The table's name as an attribute. Every notification begins with that attribute, after its `nfgenmsg`. */
  readonly #name: Buffer;
  readonly #ownPortIds: number[];

  constructor(name: string, ownPortIds: number[]) {
    this.#name = attribute(NFTA_TABLE_NAME, name);
    this.#ownPortIds = ownPortIds;
  }

  /** Calls back whenever there is something to `take`. */
  watch(listener: () => void, signal: AbortSignal): void {
    void this.#socket.watch(listener, signal);
  }

  /** The families whose table was changed since the last call, and whether some notifications were lost. */
  take(): { families: Set<number>; incomplete: boolean } {
    const families = new Set<number>();
    let incomplete = false;
    for (;;) {
      const data = this.#socket.receive();
      if (!data && !this.#socket.overflowed) return { families, incomplete };
      incomplete ||= !data;
      // A datagram is about one transaction, and most are about other programs' tables.
      if (data && this.#ownPortIds.includes(data.readUInt32LE(NLMSG_PID_OFFSET))) continue;
      this.foreignChanges++;
      if (!data?.includes(this.#name)) continue;
      for (const { body } of decode(data))
        if (body.subarray(4, 4 + this.#name.length).equals(this.#name)) families.add(body[0]!);
    }
  }
}
