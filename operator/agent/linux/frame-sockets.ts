import { randomInt } from 'node:crypto';
import { type Address, toHex } from '../../api/values/address.ts';
import { type AddressByFamily, BROADCAST_MAC, type Frame, type FrameAction } from '../../core/l2/types.ts';
import { ARP_KINDS, arpFrame, isArpFrame, readArpFrame, type Sender } from './arp-frames.ts';
import { heartbeatFrame, heartbeatKinds, pingFrame, readHeartbeat, setToken } from './heartbeat-frames.ts';
import { macOfSocket, openPacketSocket } from './packet-socket.ts';
import { RawSocket } from './socket.ts';

const LONGEST_FRAME = 96;
/** A flood of frames must not keep the agent from its timers. */
const MOST_FRAMES_AT_ONCE = 20_000;
/** An answer is accepted for at least this long after its heartbeat, and at most twice as long. */
const TOKEN_MS = 1500;
/** The number of possible tokens. V8 stores an integer below this without allocating. */
const TOKENS = 2 ** 31;

export type FrameLink = Sender & {
  index: number;
  /** The source addresses of heartbeats and pings. The link sends none in a family that has no source address. */
  sources?: AddressByFamily;
};

type ProbeAction = Extract<FrameAction, { do: 'heartbeat' | 'ping' }>;

/** Sends and receives the ownership protocol's frames on the links that have VIPs. No client's packet reaches it. */
export class FrameSockets {
  /** Maps a secondary MAC to its link's main MAC. A frame from the first counts as coming from the second. */
  aliases = new Map<string, string>();
  /** Maps a MAC to its node, as a node may answer a heartbeat from any of its interfaces. */
  nodeByMac: ReadonlyMap<string, string> = new Map();
  /** Blocks until a frame has arrived, and returns whether one has. */
  wait = RawSocket.waiterFor([]);
  readonly #heartbeatPort: number;
  readonly #ports = new Map<number, { link: FrameLink; socket: RawSocket }>();
  /** The last heartbeat frame for each address, which is reused with a new token. */
  readonly #heartbeats = new WeakMap<Address, { link: FrameLink; to: string; frame: Buffer }>();
  #ownMacs = new Set<string>();
  readonly #followed = new Map<string, Address>();
  #alsoFollowed = new Map<string, Address>();
  /** The heartbeats and pings that were sent, by their random tokens. */
  #questions = { since: 0, newer: new Map<number, ProbeAction>(), older: new Map<number, ProbeAction>() };

  /** Without a `heartbeatPort`, the sockets handle only ARP and neighbour discovery. */
  constructor(heartbeatPort = 0) {
    this.#heartbeatPort = heartbeatPort;
  }

  /** Starts or stops following an address. A received `Frame` names an address only while it is followed. */
  follow(address: Address, isFollowed: boolean): void {
    if (isFollowed) this.#followed.set(toHex(address), address);
    else this.#followed.delete(toHex(address));
  }

  /** Opens and closes sockets to match `links`. The addresses in `others` are followed until the next call. */
  configure(links: FrameLink[], ownMacs: string[], others: Address[]): void {
    this.#ownMacs = new Set(ownMacs);
    this.#alsoFollowed = new Map(others.map((address) => [toHex(address), address]));
    for (const [index, { socket }] of this.#ports) {
      if (links.some((each) => each.index === index)) continue;
      socket.close();
      this.#ports.delete(index);
    }
    const kinds = [...ARP_KINDS, ...(this.#heartbeatPort ? heartbeatKinds(this.#heartbeatPort) : [])];
    for (const link of links) {
      const socket = this.#ports.get(link.index)?.socket ?? openPacketSocket(link.index, kinds, LONGEST_FRAME);
      this.#ports.set(link.index, { link, socket });
    }
    this.wait = RawSocket.waiterFor([...this.#ports.values()].map(({ socket }) => socket));
  }

  /** Rereads each link's MAC, and sends from it from now on. Returns the changed MACs, by interface index. */
  updateMacs(): Map<number, string> {
    const changed = new Map<number, string>();
    for (const [index, port] of this.#ports) {
      const mac = macOfSocket(port.socket);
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

  send(action: FrameAction): void {
    const port = this.#ports.get(action.link);
    if (!port) return;
    const { link, socket } = port;
    if (action.do !== 'heartbeat' && action.do !== 'ping') return void socket.send(arpFrame(link, action));
    const { address, to } = action;
    const source = link.sources?.[address.family];
    if (!source) return;
    const token = this.#tokenFor(action);
    const last = action.do === 'heartbeat' && !action.finding ? this.#heartbeats.get(address) : undefined;
    if (last?.link === link && last.to === to) {
      setToken(last.frame, address.family, token);
      return void socket.send(last.frame);
    }
    const envelope = { fromMac: link.mac, toMac: to, source, destination: address };
    if (action.do === 'ping') return void socket.send(pingFrame(envelope, this.#heartbeatPort, token));
    const frame = heartbeatFrame(envelope, this.#heartbeatPort, token, action.finding);
    if (!action.finding) this.#heartbeats.set(address, { link, to, frame });
    socket.send(frame);
  }

  /** Calls `hear` for each waiting frame from another machine. */
  drain(hear: (frame: Frame) => void): void {
    for (const [link, { socket }] of this.#ports) {
      for (let count = 0; count < MOST_FRAMES_AT_ONCE; count++) {
        const bytes = socket.receive();
        if (!bytes) break;
        const frame = isArpFrame(bytes) ? this.#readArp(link, bytes) : this.#readHeartbeat(link, bytes);
        if (frame && !this.#ownMacs.has(frame.mac)) hear(frame);
      }
    }
  }

  #tokenFor(question: ProbeAction): number {
    const now = performance.now();
    const token = randomInt(TOKENS);
    if (now - this.#questions.since > TOKEN_MS)
      this.#questions = { since: now, newer: new Map(), older: this.#questions.newer };
    this.#questions.newer.set(token, question);
    return token;
  }

  #areOneNode(mac: string, other: string): boolean {
    return this.nodeByMac.has(mac) && this.nodeByMac.get(mac) === this.nodeByMac.get(other);
  }

  #addressAt(hex: string | undefined): Address | undefined {
    return hex === undefined ? undefined : (this.#followed.get(hex) ?? this.#alsoFollowed.get(hex));
  }

  #readArp(link: number, bytes: Buffer): Frame | undefined {
    const reading = readArpFrame(bytes);
    if (!reading) return undefined;
    const { family, mac, kind, about, target, isBroadcast } = reading;
    const [address, asksFor] = [this.#addressAt(about), this.#addressAt(target)];
    return { link, family, mac: this.aliases.get(mac) ?? mac, kind, address, asksFor, isBroadcast };
  }

  /** An answer counts for the link that its question left by, and only if it is from the machine that was asked. */
  #readHeartbeat(link: number, bytes: Buffer): Frame | undefined {
    const reading = readHeartbeat(bytes);
    if (!reading) return undefined;
    const { family, kind } = reading;
    const mac = this.aliases.get(reading.mac) ?? reading.mac;
    if (reading.kind === 'heartbeat')
      return { link, family, mac, kind, asksFor: this.#addressAt(reading.target), finding: reading.finding };
    const question = this.#questions.newer.get(reading.token) ?? this.#questions.older.get(reading.token);
    if (!question || (question.do === 'ping') !== (kind === 'echo')) return undefined;
    const { to, address } = question;
    // Ping replies are exempt, as a gateway with a virtual MAC answers from its real one.
    if (to !== BROADCAST_MAC && to !== mac && !this.#areOneNode(to, mac) && kind !== 'echo') return undefined;
    return { link: question.link, family, mac: to === BROADCAST_MAC ? mac : to, kind, address };
  }
}
