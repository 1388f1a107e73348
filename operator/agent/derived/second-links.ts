/** Second links are those that have VIPs but not the default route. Replies must leave by them all the same. */
import { type Address, type Family, hostLength, parseAddress, type Range, subnetOf } from '../../api/values/address.ts';
import { facingLink } from '../../core/placement/links.ts';
import { clashesWithKubeSpan, LINK_NUMBERS } from '../dataplane/marks.ts';
import type { HostLink } from '../linux/inventory.ts';
import type { PeerNode } from '../state/desired-state.ts';

/** A link that some VIP of this family would be added to. */
export interface LinkUse {
  index: number;
  family: Family;
  /** The router that a pool names. */
  gateway?: string;
}

export interface LearnedRouter {
  router: Address;
  /** When the router was learned, in Unix milliseconds. */
  at: number;
}

export interface SecondLink {
  index: number;
  name: string;
  family: Family;
  /** Identifies the link in marks, and selects its routing table. */
  number: number;
  subnets: Range[];
  /** The pool's gateway, or else that of an unused default route on the link. */
  gateway?: Address;
  /**
   * Whether the node learns the router from incoming requests. It does if there is no `gateway` and the link has a
   * subnet, which it needs to tell neighbours from routers.
   */
  learns: boolean;
  /** The routers that other nodes have learned on this link. */
  heard: LearnedRouter[];
}

function heardOn(link: HostLink, family: Family, peers: PeerNode[]): LearnedRouter[] {
  return peers.flatMap(({ links, secondLinks }) => {
    const theirs = secondLinks && facingLink(link, links)?.name;
    const learned = secondLinks?.find((each) => each.link === theirs && each.family === family)?.learned;
    const router = parseAddress(learned?.router ?? '');
    return learned && router?.family === family ? { router, at: Date.parse(learned.at) } : [];
  });
}

/** Maps each link's index to its number. A link keeps its number, as open flows carry that in their conntrack mark. */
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
  { peers, before, isStatic }: { peers: PeerNode[]; before: SecondLink[]; isStatic?: boolean },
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
