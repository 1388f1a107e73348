import { macsOf } from '../../../api/agent-report.ts';
import { type Address, addressOf, FAMILIES, parseAddresses, subnetOf } from '../../../api/values/address.ts';
import { TUNNEL } from '../../../core/forwarding/tunnel.ts';
import type { SegmentNode, Neighbours } from '../../../core/l2/types.ts';
import { addressesNear, facingLink } from '../../../core/placement/links.ts';
import { byFamily, ownAddressesOn, sourcesOn, tunnelTargetsOf } from '../../derived/heartbeat-addresses.ts';
import type { LocalNetwork } from '../../derived/network.ts';
import type { FrameLink } from '../../linux/frame-sockets.ts';
import type { HostLink } from '../../linux/inventory.ts';
import type { L2Network } from './messages.ts';

function nodesOn(link: HostLink, { peers, tunnel }: LocalNetwork): [string, SegmentNode][] {
  if (link.index === TUNNEL.index)
    return (tunnel?.peers ?? []).map((end) => [
      end.name,
      { mac: end.mac, heartbeatAt: byFamily(tunnelTargetsOf(end)), arpAt: { IPv4: end.inner, IPv6: end.inner } },
    ]);
  return [...peers].flatMap(([name, peer]): [string, SegmentNode][] => {
    const facing = facingLink(link, peer.links);
    if (!facing) return [];
    const near = addressesNear(link, facing);
    const heartbeatAt = byFamily([...near, ...parseAddresses(peer.addresses ?? [])]);
    return [[name, { mac: facing.mac, heartbeatAt, arpAt: byFamily(near) }]];
  });
}

/** The first and last address of the link's subnet in each family. A subnet of one or two addresses has none unused. */
const subnetEndsOf = ({ addresses }: HostLink): Address[] =>
  FAMILIES.flatMap((family) => {
    const subnet = addresses.map(subnetOf).find((each) => each.family === family && each.last - each.first > 1n);
    return subnet ? [addressOf(family, subnet.first), addressOf(family, subnet.last)] : [];
  });

function frameLinkOf(link: HostLink, network: LocalNetwork): FrameLink {
  const [{ index, mac, source }, sources] = [link, sourcesOn(link, network)];
  const senders = index === TUNNEL.index ? sources : byFamily(ownAddressesOn(link));
  return { index, mac, source, sources, senders };
}

/** Works out who else is on each link that has VIPs. */
export function neighboursOf(network: LocalNetwork): L2Network {
  const { links, usedLinks, peers, backendFamilies, tunnel } = network;
  const nodeByMac = new Map([...peers].flatMap(([name, peer]) => peer.links.map(({ mac }) => [mac, name])));
  for (const { name, mac } of tunnel?.peers ?? []) nodeByMac.set(mac, name);
  const neighbours = usedLinks.map((link): [number, Neighbours] => [
    link.index,
    {
      mac: link.mac,
      ownAddresses: Object.values(byFamily(ownAddressesOn(link))),
      subnetEnds: subnetEndsOf(link),
      gateways: link.gateways,
      nodeByMac,
      nodes: new Map(nodesOn(link, network)),
      backendFamilies: link.carrier ? backendFamilies : [],
    },
  ]);
  const sources = new Set(usedLinks.flatMap((link) => Object.values(sourcesOn(link, network)).map(({ text }) => text)));
  const getsAnswers = (link: HostLink): boolean => link.addresses.some(({ address }) => sources.has(address.text));
  const theirs = [...peers.values()].flatMap((peer) => peer.links);
  return {
    links: links
      .filter((link) => usedLinks.includes(link) || getsAnswers(link))
      .map((link) => frameLinkOf(link, network)),
    ownMacs: links.flatMap(macsOf),
    nodeByMac,
    aliases: new Map(theirs.flatMap(({ mac, otherMacs = [] }) => otherMacs.map((other) => [other, mac]))),
    neighbours: new Map(neighbours),
  };
}
