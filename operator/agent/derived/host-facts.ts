/** What the dataplane needs to know of the node's network. */
import { macsOf } from '../../api/agent-report.ts';
import { contains, parseAddress, parseAddresses, parseRange } from '../../api/values/address.ts';
import { hopTo, TUNNEL } from '../../core/forwarding/tunnel.ts';
import { addressesNear, isNear } from '../../core/placement/links.ts';
import type { HostFacts } from '../dataplane/dataplane.ts';
import type { HostLink } from '../linux/inventory.ts';
import { ownPlacesOf } from './heartbeat-addresses.ts';
import type { LocalNetwork } from './network.ts';

export function hostFactsOf(
  network: LocalNetwork,
  { resets, runsIpvs, isStatic }: Pick<HostFacts, 'resets' | 'runsIpvs'> & { isStatic?: boolean },
): HostFacts {
  const { links, usedLinks, entries, peers, secondLinks, tunnel, self, routers } = network;
  const theirs = [...peers.values()].flatMap((peer) => peer.links);
  const isShared = (link: HostLink): boolean =>
    link.gateways.length > 0 || (link.addresses.length > 0 && theirs.some((each) => addressesNear(link, each)[0]));
  // The tunnel's rules are installed before its device exists and removed after it is gone, hence the placeholder.
  const device =
    entries.find(({ index }) => index === TUNNEL.index) ??
    (tunnel && {
      index: TUNNEL.index,
      name: '',
      mac: tunnel.own.mac,
      mtu: 0,
      carrier: false,
      addresses: [],
      gateways: [],
    });
  const podRanges = (self.podRanges ?? []).flatMap((text) => parseRange(text) ?? []);
  const leadsToPods = ({ addresses }: HostLink): boolean =>
    addresses.length === 0 || addresses.some(({ address }) => podRanges.some((range) => contains(range, address)));
  const peerAddresses = [...peers.values()].flatMap((peer) => parseAddresses(peer.addresses ?? []));
  const shared = links.filter((link) => usedLinks.includes(link) || isShared(link));
  const withTunnel = (some: HostLink[]): HostFacts['links'] => [
    ...some.filter(({ index }) => index !== TUNNEL.index),
    ...(device ? [device] : []),
  ];
  return {
    links: withTunnel(usedLinks),
    entries: withTunnel(entries).map(({ index }) => index),
    sharedLinks: withTunnel(shared).map(({ index }) => index),
    outsideLinks: withTunnel(links.filter((link) => shared.includes(link) || !leadsToPods(link))).map(
      ({ index }) => index,
    ),
    addresses: links.flatMap(({ addresses }) => addresses.map(({ address }) => address)),
    peerAddresses,
    entryPeers: (entries.length > 0 ? peerAddresses : []).flatMap((address) =>
      tunnel || isNear(entries, address) ? hopTo(address, entries) : [],
    ),
    peerMacs: [...theirs, ...(tunnel?.peers ?? [])].flatMap(macsOf),
    ownPlaces: ownPlacesOf(network, isStatic),
    tunnelPeers: device && (tunnel?.peers ?? []).map(({ outer }) => outer),
    secondLinks,
    bfdFamilies: [...routers.values()].flatMap(({ spec }) =>
      spec.bfd ? (parseAddress(spec.address ?? '')?.family ?? 'IPv6') : [],
    ),
    resets,
    runsIpvs,
  };
}
