import type { Address } from '../../api/values/address.ts';
import { ringAfter, Rotation } from '../../lib/rotation.ts';
import { type Context, probesUntilSilent } from './segment-context.ts';
import { MONITOR } from './timings.ts';
import { EVERYBODY, type Frame } from './types.ts';

interface Peer {
  name: string;
  address: Address;
  /** The MAC that last answered. */
  mac?: string;
  misses: number;
  firstMissAt: number;
}

/**
 * Finds the other nodes of a link that have died, by probes that their kernels answer. A node watches only the few
 * that follow it by name. It asks everybody for one that is missing, and those who hear that check for themselves.
 */
export class PeerMonitor {
  readonly #context: Context;
  /** By address, starting after this node's name. */
  #peers = new Map<string, Peer>();
  readonly #answering = new Rotation<Peer>();
  readonly #silent = new Rotation<Peer>();
  readonly #unanswered = new Set<Peer>();
  #answeredAt = -Infinity;
  /** Nodes often fail and return together, so after one has, all others of its kind are asked. */
  #sweep?: Set<Peer>;

  constructor(context: Context) {
    this.#context = context;
  }

  get isBusy(): boolean {
    return this.#unanswered.size > 0;
  }

  /** Call it when the neighbours change. */
  configure(): void {
    const { node, liveness } = this.#context;
    const { addressByNode = new Map<string, Address>(), macByNode } = liveness.neighbours;
    for (const peer of this.#peers.values())
      if (addressByNode.get(peer.name)?.text !== peer.address.text) this.#forget(peer);
    const ring = ringAfter(node, [...addressByNode.keys()].sort()).map((name): Peer => {
      const address = addressByNode.get(name)!;
      const known = this.#peers.get(address.text);
      const peer =
        known?.name === name ? known : { name, address, mac: macByNode.get(name), misses: 0, firstMissAt: 0 };
      if (!this.#silent.has(peer)) this.#answering.add(peer);
      return peer;
    });
    this.#peers = new Map(ring.map((peer) => [peer.address.text, peer]));
  }

  /** The link is no longer in use. */
  close(): void {
    for (const peer of this.#peers.values()) this.#forget(peer);
  }

  hear({ mac, kind, address, asksFor }: Frame, now: number): void {
    const { liveness } = this.#context;
    const missed = this.#peers.get(asksFor?.text ?? '');
    if (missed && liveness.peerAt(mac) && !this.#silent.has(missed)) this.#check(missed);
    if (kind !== 'answer' || !address) return;
    const peer = this.#peers.get(address.text);
    if (peer || address.text === liveness.neighbours.gateway?.text) this.#answeredAt = now;
    if (!peer) return;
    peer.mac = mac;
    this.#unanswered.delete(peer);
    if (this.#silent.has(peer)) this.#move(peer, this.#silent, this.#answering);
  }

  beat(): void {
    const due = new Set([...(this.#sweep ?? []), this.#answering.next(), this.#silent.next()]);
    this.#sweep = undefined;
    let left: number = MONITOR.successors;
    for (const peer of this.#peers.values()) {
      if (this.#silent.has(peer)) continue;
      if (left-- === 0) break;
      due.add(peer);
    }
    for (const peer of due) if (peer) this.#check(peer);
  }

  round(now: number): void {
    const { liveness, link, emit } = this.#context;
    const patience = probesUntilSilent(this.#context);
    let isInDoubt = false;
    for (const peer of this.#unanswered) {
      if (peer.misses++ === 0) peer.firstMissAt = now;
      if (peer.misses < patience) {
        const asksEverybody = peer.misses % MONITOR.broadcastEvery === 0;
        isInDoubt ||= asksEverybody;
        this.#probe(peer, asksEverybody ? EVERYBODY : peer.mac);
        continue;
      }
      this.#unanswered.delete(peer);
      // If nobody else has answered either, it is this node that is cut off.
      if (this.#answeredAt > peer.firstMissAt) this.#move(peer, this.#answering, this.#silent);
    }
    const { gateway } = liveness.neighbours;
    if (isInDoubt && gateway) emit({ do: 'probe', link, address: gateway });
  }

  #check(peer: Peer): void {
    if (this.#unanswered.has(peer)) return;
    if (this.#silent.has(peer)) {
      // It may return with another MAC.
      return this.#probe(peer, ++peer.misses % MONITOR.broadcastWhileSilent === 0 ? EVERYBODY : peer.mac);
    }
    peer.misses = 0;
    this.#unanswered.add(peer);
    this.#probe(peer, peer.mac);
  }

  #move(peer: Peer, from: Set<Peer>, to: Set<Peer>): void {
    from.delete(peer);
    to.add(peer);
    this.#sweep = from;
    this.#tell(peer, to === this.#silent);
  }

  #forget(peer: Peer): void {
    this.#answering.delete(peer);
    this.#unanswered.delete(peer);
    if (this.#silent.delete(peer)) this.#tell(peer, false);
  }

  #tell({ name, address }: Peer, isSilent: boolean): void {
    this.#context.emit({ do: 'peer', link: this.#context.link, address, node: name, isSilent });
  }

  #probe({ address }: Peer, to: string | undefined): void {
    this.#context.emit({ do: 'probe', link: this.#context.link, address, to });
  }
}
