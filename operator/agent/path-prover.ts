import { randomInt } from 'node:crypto';
import { macsOf } from '../api/agent-report.ts';
import { type Address, FAMILIES, type Family, parseAddress } from '../api/values/address.ts';
import { type FrameSource, PathTrial, PROOF } from '../core/forwarding/path-proof.ts';
import { TUNNEL } from '../core/forwarding/tunnel.ts';
import { addressesNear } from '../core/placement/links.ts';
import { messageOf } from '../lib/log.ts';
import { ringAfter } from '../lib/rotation.ts';
import { same } from '../lib/same.ts';
import { byFamily, ownAddressesOn } from './derived/heartbeat-addresses.ts';
import type { LocalNetwork } from './derived/network.ts';
import { PROOF_KINDS, proofFrame, readProof } from './linux/heartbeat-frames.ts';
import type { HostLink } from './linux/inventory.ts';
import { openPacketSocket } from './linux/packet-socket.ts';
import type { RawSocket } from './linux/socket.ts';
import type { NodeOptions } from './local-node.ts';
import type { PeerNode } from './state/desired-state.ts';

/** Source addresses that no machine has: the IPv4 dummy address (RFC 7600), and one of IPv6's benchmarking range. */
const FOREIGN = { IPv4: parseAddress('192.0.0.8')!, IPv6: parseAddress('2001:2::8')! };
const [LONGEST_FRAME, MOST_FRAMES_A_TICK, NODES_ASKED] = [96, 200, 3];

interface ProbedNeighbour {
  mac: string;
  addresses: Partial<Record<Family, Address>>;
  isFiltered: boolean;
}

interface ProbingLink {
  link: HostLink;
  socket: RawSocket;
  /** The other nodes on the link, by each of their MACs, beginning with the one that follows this node by name. */
  neighbours: Map<string, ProbedNeighbour>;
  hasFilteredNeighbour: boolean;
  trials: Record<Family, PathTrial>;
}

/** The forwarding that this node's claims use. */
export type ForwardingUse = 'none' | 'translated' | 'direct';

/** The peer's interfaces that share a subnet with the link, by each of their MACs. */
const neighboursOn = (link: HostLink, { links, filteredLinks = [] }: PeerNode): [string, ProbedNeighbour][] =>
  links.flatMap((theirs) => {
    const addresses = addressesNear(link, theirs);
    const isFiltered = filteredLinks.includes(theirs.name);
    const neighbour = { mac: theirs.mac, addresses: byFamily(addresses), isFiltered };
    return addresses[0] ? macsOf(theirs).map((mac): [string, ProbedNeighbour] => [mac, neighbour]) : [];
  });

/**
 * Tests whether the network passes this node's frames when their source IP is not the node's own, as direct forwarding
 * requires. It also answers the other nodes' tests.
 */
export class PathProver {
  /** The names of the links on which the network drops such frames. */
  filtered: string[];
  readonly #options: NodeOptions;
  readonly #ports = new Map<number, ProbingLink>();
  readonly #tokens: Record<FrameSource, number> = { own: randomInt(2 ** 32), foreign: randomInt(2 ** 32) };
  #use: ForwardingUse = 'none';
  #timer?: NodeJS.Timeout;
  #turn = 0;

  constructor(options: NodeOptions) {
    this.#options = options;
    this.filtered = options.saved.load<string[]>('filtered') ?? [];
  }

  configure({ usedLinks, peers }: Pick<LocalNetwork, 'usedLinks' | 'peers'>, use: ForwardingUse): void {
    this.#use = use;
    const links = use === 'none' ? [] : usedLinks.filter(({ index }) => index !== TUNNEL.index);
    for (const [index, { socket }] of this.#ports)
      if (links.every((link) => link.index !== index) && this.#ports.delete(index)) socket.close();
    const ring = links.length > 0 ? ringAfter(this.#options.settings.nodeName, [...peers.keys()].sort()) : [];
    for (const link of links) {
      const neighbours = ring.flatMap((name) => neighboursOn(link, peers.get(name)!));
      const hasFilteredNeighbour = neighbours.some(([, { isFiltered }]) => isFiltered);
      const port = this.#ports.get(link.index) ?? this.#open(link);
      if (port) this.#ports.set(link.index, { ...port, link, neighbours: new Map(neighbours), hasFilteredNeighbour });
    }
    if (this.#ports.size === 0) clearInterval(this.#timer);
    this.#timer =
      this.#ports.size > 0 ? (this.#timer ?? setInterval(() => this.#tick(), PROOF.tickMs).unref()) : undefined;
  }

  #open({ index, name }: HostLink): Pick<ProbingLink, 'socket' | 'trials'> | undefined {
    const trial = (): PathTrial => new PathTrial(this.filtered.includes(name));
    try {
      return { socket: openPacketSocket(index, PROOF_KINDS, LONGEST_FRAME), trials: { IPv4: trial(), IPv6: trial() } };
    } catch (error) {
      // The link has just been deleted, and the netlink notification is on its way.
      return void this.#options.log.debug('could not open a link for trials', { error: messageOf(error) });
    }
  }

  #tick(): void {
    const filtered = new Set(this.filtered);
    for (const port of this.#ports.values()) {
      this.#receive(port);
      // One node's filter ends direct forwarding. The others go on testing, so that it resumes only when all may pass.
      const isTried = this.#use === 'direct' || filtered.has(port.link.name) || port.hasFilteredNeighbour;
      const families = FAMILIES.filter((family) => isTried && this.#ask(port, family));
      if (families.some((family) => port.trials[family].isFiltered)) filtered.add(port.link.name);
      else if (families.length > 0) filtered.delete(port.link.name);
    }
    if (same([...filtered], this.filtered)) return;
    const { log, saved, hooks } = this.#options;
    this.filtered = [...filtered];
    log.info('the links that pass no frames from foreign addresses have changed', { links: this.filtered });
    saved.save('filtered', this.filtered).catch(() => undefined);
    hooks.onProgress();
  }

  /** Sends the test frames that are due. Returns false if no other node on the link has an address of that family. */
  #ask({ link, socket, neighbours, trials }: ProbingLink, family: Family): boolean {
    const asked = new Set<ProbedNeighbour>();
    for (const each of neighbours.values()) if (each.addresses[family] && asked.add(each).size === NODES_ASKED) break;
    const sources = { own: byFamily(ownAddressesOn(link))[family]!, foreign: FOREIGN[family] };
    for (let pairs = asked.size > 0 ? trials[family].tick() : 0; pairs > 0; pairs--) {
      const { mac, addresses } = [...asked][this.#turn++ % asked.size]!;
      for (const kind of ['foreign', 'own'] as const) {
        const envelope = { fromMac: link.mac, toMac: mac, source: sources[kind], destination: addresses[family]! };
        socket.send(proofFrame(envelope, { token: this.#tokens[kind], isAnswer: false }));
      }
    }
    return asked.size > 0;
  }

  #receive({ link, socket, neighbours, trials }: ProbingLink): void {
    for (let count = 0, frame; count < MOST_FRAMES_A_TICK && (frame = socket.receive()); count++) {
      const reading = readProof(frame);
      const destination = reading && neighbours.get(reading.mac)?.addresses[reading.family];
      if (!destination) continue;
      const { family, mac: toMac, token, isAnswer } = reading;
      const source = byFamily(ownAddressesOn(link))[family]!;
      if (!isAnswer)
        socket.send(proofFrame({ fromMac: link.mac, toMac, source, destination }, { token, isAnswer: true }));
      else for (const kind of ['foreign', 'own'] as const) if (token === this.#tokens[kind]) trials[family].hear(kind);
    }
  }
}
