import { type Address, FAMILIES, type Family, toHex } from '../../api/values/address.ts';
import type { Action, Frame } from '../../core/l2/types.ts';
import { announcementFrame, ETHER_TYPE, ICMPV6, probeFrame, readFrame, type Sender } from './frames.ts';
import { dropUnless, macOfSocket, openPacketSocket } from './packet-socket.ts';
import { BPF, RawSocket } from './socket.ts';

const LONGEST_FRAME = 96;
/** A flood of ARP must not keep the agent from its timers. */
const MOST_FRAMES_AT_ONCE = 20_000;

const DISCOVERY = [
  ...dropUnless(BPF.loadByte, 20, ICMPV6.protocol),
  ...dropUnless(BPF.loadByte, 54, ICMPV6.solicitation, ICMPV6.advertisement),
];

/** It gets only ARP and neighbour discovery, so that no client's packet reaches Node.js. */
const open = (family: Family, index: number): RawSocket =>
  openPacketSocket(index, ETHER_TYPE[family], family === 'IPv6' ? DISCOVERY : [], LONGEST_FRAME);

export type FrameLink = Sender & { index: number };

/** Sends and receives the frames of the ownership protocol, on the links that have VIPs. */
export class FrameSockets {
  /** A frame from one of these MACs counts as coming from the other. */
  aliases = new Map<string, string>();
  readonly #ports = new Map<number, { link: FrameLink; sockets: Record<Family, RawSocket> }>();
  #ownMacs = new Set<string>();
  readonly #ofInterest = new Map<string, Address>();
  #alsoOfInterest = new Map<string, Address>();

  /** Frames tell of an address only while it is followed. */
  follow(address: Address, isFollowed: boolean): void {
    if (isFollowed) this.#ofInterest.set(toHex(address), address);
    else this.#ofInterest.delete(toHex(address));
  }

  /** `others` are followed too, until the next call. */
  configure(links: FrameLink[], ownMacs: string[], others: Address[]): void {
    this.#ownMacs = new Set(ownMacs);
    this.#alsoOfInterest = new Map(others.map((address) => [toHex(address), address]));
    for (const [index, { sockets }] of this.#ports) {
      if (links.some((each) => each.index === index)) continue;
      for (const family of FAMILIES) sockets[family].close();
      this.#ports.delete(index);
    }
    for (const link of links) {
      const sockets = this.#ports.get(link.index)?.sockets ?? {
        IPv4: open('IPv4', link.index),
        IPv6: open('IPv6', link.index),
      };
      this.#ports.set(link.index, { link, sockets });
    }
  }

  /** Sends from the MACs that the links have now. Returns those that are new, by link. */
  updateMacs(): Map<number, string> {
    const changed = new Map<number, string>();
    for (const [index, port] of this.#ports) {
      const mac = macOfSocket(port.sockets.IPv4);
      if (!mac || mac === port.link.mac) continue;
      port.link = { ...port.link, mac };
      this.#ownMacs.add(mac);
      changed.set(index, mac);
    }
    return changed;
  }

  close(): void {
    this.configure([], [], []);
  }

  send({ do: kind, link, address, to }: Extract<Action, { do: 'probe' | 'announce' }>): void {
    const port = this.#ports.get(link);
    port?.sockets[address.family].send((kind === 'probe' ? probeFrame : announcementFrame)(port.link, address, to));
  }

  /** Blocks until a frame has arrived, and returns whether one has. */
  wait(ms: number): boolean {
    return RawSocket.wait(
      [...this.#ports.values()].flatMap(({ sockets }) => Object.values(sockets)),
      ms,
    );
  }

  /** Hands over every frame that has arrived from another machine. */
  drain(hear: (frame: Frame) => void): void {
    for (const [link, { sockets }] of this.#ports) {
      for (const family of FAMILIES) {
        for (let count = 0; count < MOST_FRAMES_AT_ONCE; count++) {
          const bytes = sockets[family].receive();
          if (!bytes) break;
          const frame = readFrame(bytes);
          if (!frame || this.#ownMacs.has(frame.mac)) continue;
          const address = this.#ofInterest.get(frame.about) ?? this.#alsoOfInterest.get(frame.about);
          hear({
            link,
            mac: this.aliases.get(frame.mac) ?? frame.mac,
            kind: frame.kind,
            address,
            asksFor: this.#alsoOfInterest.get(frame.target ?? ''),
          });
        }
      }
    }
  }
}
