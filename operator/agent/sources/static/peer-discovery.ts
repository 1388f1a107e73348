import type { Address } from '../../../api/values/address.ts';
import { byFamily, ownAddressesOn } from '../../derived/heartbeat-addresses.ts';
import { FrameSockets } from '../../linux/frame-sockets.ts';
import { heartbeatPortOf } from '../../linux/heartbeat-frames.ts';
import type { HostLink } from '../../linux/inventory.ts';

/** Rounds of silence after which a peer is asked by ARP. Only one silent peer is asked in that many rounds. */
const SILENT_ROUNDS = 8;
/** Unanswered ARP requests after which a peer counts as away. */
const AWAY_QUESTIONS = 2;

export interface PeerAddress {
  address: Address;
  link: HostLink;
}

interface PeerSighting {
  mac?: string;
  silentRounds: number;
  questions: number;
}

/** Learns the peers' MACs from the wire, as there is no API server. It polls by heartbeat, and uses ARP sparingly. */
export class PeerDiscovery {
  readonly #sockets = new FrameSockets(heartbeatPortOf({ isStatic: true }));
  readonly #known = new Map<string, PeerSighting>();
  #rounds = 0;

  macOf({ text }: Address): string | undefined {
    return this.#known.get(text)?.mac;
  }

  isAway({ text }: Address): boolean {
    const { mac, questions = 0 } = this.#known.get(text) ?? {};
    return !mac || questions >= AWAY_QUESTIONS;
  }

  /** Takes the answers to the last round, and asks again. */
  round(all: PeerAddress[], hostLinks: HostLink[]): void {
    const peers = [...new Map(all.map((peer) => [peer.address.text, peer])).values()];
    for (const peer of this.#known.values()) peer.silentRounds++;
    this.#sockets.drain(({ address, mac, kind }) => {
      const known = address && this.#known.get(address.text);
      // A reply from a router with proxy ARP must not replace a MAC that answers heartbeats.
      const isAnsweredByNode = kind === 'answer' && !!known?.mac && known.silentRounds < SILENT_ROUNDS;
      if (known && !isAnsweredByNode) Object.assign(known, { mac, silentRounds: 0, questions: 0 });
    });
    const links = [...new Set(peers.map(({ link }) => link))].map((link) => {
      const own = byFamily(ownAddressesOn(link));
      return { ...link, sources: own, senders: own };
    });
    this.#sockets.configure(
      links,
      hostLinks.map(({ mac }) => mac),
      peers.map(({ address }) => address),
    );
    for (const peer of peers) {
      const { address, link } = peer;
      if (!this.#known.has(address.text)) this.#ask(peer);
      const to = this.macOf(address);
      if (to) this.#sockets.send({ do: 'heartbeat', link: link.index, address, to });
    }
    if (++this.#rounds % SILENT_ROUNDS !== 0) return;
    const silent = peers.filter(({ address }) => this.#known.get(address.text)!.silentRounds >= SILENT_ROUNDS - 1);
    const next = silent[(this.#rounds / SILENT_ROUNDS) % silent.length];
    if (next) this.#ask(next);
  }

  #ask({ address, link }: PeerAddress): void {
    const known = this.#known.get(address.text) ?? { silentRounds: 0, questions: 0 };
    known.questions++;
    this.#known.set(address.text, known);
    this.#sockets.send({ do: 'ask', link: link.index, address });
  }
}
