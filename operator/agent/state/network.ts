import { addressesNear } from '../../core/placement/links.ts';
import type { HostFacts } from '../dataplane/dataplane.ts';
import type { HostLink } from '../linux/inventory.ts';
import type { Peer } from './desired-state.ts';

/** The node's links, and the other nodes. */
export interface Network {
  links: HostLink[];
  /** Those that some address would go on. */
  usedLinks: HostLink[];
  peers: ReadonlyMap<string, Peer>;
  /** Whether some claim could do without a peer that falls silent. */
  watchesPeers: boolean;
}

export function hostFactsOf({ links, usedLinks, peers }: Network, resets: boolean): HostFacts {
  const theirs = [...peers.values()].flatMap((peer) => peer.links);
  const isShared = (link: HostLink): boolean =>
    link.gateways.length > 0 || (link.addresses.length > 0 && theirs.some((each) => addressesNear(link, each)[0]));
  return {
    links: usedLinks.map(({ index, mac }) => ({ index, mac })),
    sharedLinks: [...new Set([...usedLinks, ...links.filter(isShared)].map(({ index }) => index))],
    addresses: links.flatMap(({ addresses }) => addresses.map(({ address }) => address)),
    peerMacs: theirs.map(({ mac }) => mac),
    resets,
  };
}
