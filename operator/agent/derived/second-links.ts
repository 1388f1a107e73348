/** The links that have VIPs and not the default route. Replies must leave by them all the same. */
import { type Address, type Family, hostLength, parseAddress, type Range, subnetOf } from '../../api/values/address.ts';
import { facingLink } from '../../core/placement/links.ts';
import { clashesWithKubeSpan, LINK_NUMBERS } from '../dataplane/marks.ts';
import type { HostLink } from '../linux/inventory.ts';
import type { Peer } from '../state/desired-state.ts';

/** Some address of this family would go on the link. */
export interface LinkUse {
  index: number;
  family: Family;
  /** The router that a pool names. */
  gateway?: string;
}

export interface LearnedRouter {
  router: Address;
  /** In milliseconds. */
  at: number;
}

export interface SecondLink {
  index: number;
  name: string;
  family: Family;
  /** It stands for the link in marks, and names its routing table. */
  number: number;
  subnets: Range[];
  /** The pool's, or that of a spare default route. */
  gateway?: Address;
  /** With none, the node looks where requests come from. That takes a subnet, to tell neighbours from routers. */
  learns: boolean;
  /** What other nodes have learned. */
  heard: LearnedRouter[];
}

function heardOn(link: HostLink, family: Family, peers: Peer[]): LearnedRouter[] {
  return peers.flatMap(({ links, secondLinks }) => {
    const theirs = secondLinks && facingLink(link, links)?.name;
    const learned = secondLinks?.find((each) => each.link === theirs && each.family === family)?.learned;
    const router = parseAddress(learned?.router ?? '');
    return learned && router?.family === family ? { router, at: Date.parse(learned.at) } : [];
  });
}

/** By the link's index. Open flows carry a link's number in their mark, so it stays. */
function numbersOf(links: HostLink[], before: SecondLink[], isStatic = false): Map<number, number> {
  const staying = before.filter(({ index }) => links.some((link) => link.index === index));
  const numbers = new Map(staying.map(({ index, number }) => [index, number]));
  const unnumbered = links.filter(({ index }) => !numbers.has(index));
  for (const number of LINK_NUMBERS[isStatic ? 'static' : 'cluster'])
    if (unnumbered[0] && !clashesWithKubeSpan(number) && !staying.some((link) => link.number === number))
      numbers.set(unnumbered.shift()!.index, number);
  return numbers;
}

export function secondLinksOf(
  uses: LinkUse[],
  links: HostLink[],
  { peers, before, isStatic }: { peers: Peer[]; before: SecondLink[]; isStatic?: boolean },
): SecondLink[] {
  const seconds = links.flatMap((link) => {
    const own = uses.filter(({ index, family }) => index === link.index && !link.defaultFor.includes(family));
    return own.length > 0 ? { link, own } : [];
  });
  const numbers = numbersOf(
    seconds.map(({ link }) => link),
    before,
    isStatic,
  );
  return seconds
    .filter(({ link }) => numbers.has(link.index))
    .flatMap(({ link, own }) =>
      [...new Set(own.map(({ family }) => family))].map((family): SecondLink => {
        const named = own.flatMap((use) => (use.family === family && parseAddress(use.gateway ?? '')) || []);
        const gateway = [...named, ...link.gateways].find((each) => each.family === family);
        const subnets = link.addresses
          .filter(({ address, prefixLength }) => address.family === family && prefixLength !== hostLength(family))
          .map(subnetOf);
        const learns = !gateway && subnets.length > 0;
        const { index, name } = link;
        return {
          index,
          name,
          family,
          number: numbers.get(index)!,
          subnets,
          gateway,
          learns,
          heard: learns ? heardOn(link, family, peers) : [],
        };
      }),
    );
}
