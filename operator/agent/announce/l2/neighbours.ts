import type { Address } from '../../../api/values/address.ts';
import type { Neighbours } from '../../../core/l2/types.ts';
import { addressesNear, facingLink } from '../../../core/placement/links.ts';
import type { Network } from '../../state/network.ts';
import type { L2Network } from './messages.ts';

/** Works out who else is on each link that has VIPs. */
export function networkOf({ links, usedLinks, peers, watchesPeers }: Network): L2Network {
  const nodeByMac = new Map([...peers].flatMap(([name, peer]) => peer.links.map(({ mac }) => [mac, name])));
  const neighbours = usedLinks.map((link): [number, Neighbours] => {
    const facing = [...peers].flatMap(([name, peer]): [string, string][] => {
      const theirs = facingLink(link, peer.links);
      return theirs ? [[name, theirs.mac]] : [];
    });
    const addresses = (watchesPeers && link.carrier ? [...peers] : []).flatMap(([name, peer]): [string, Address][] => {
      const near = addressesNear(link, facingLink(link, peer.links));
      const address = near.find(({ family }) => family === 'IPv4') ?? near[0];
      return address ? [[name, address]] : [];
    });
    const [macByNode, addressByNode] = [new Map(facing), new Map(addresses)];
    return [link.index, { mac: link.mac, gateway: link.gateways[0], nodeByMac, macByNode, addressByNode }];
  });
  return {
    links: usedLinks.map(({ index, mac, source, gateways }) => ({ index, mac, source, gateways })),
    ownMacs: links.map(({ mac }) => mac),
    neighbours: new Map(neighbours),
  };
}
