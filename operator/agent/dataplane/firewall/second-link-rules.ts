/** The rules that mark a reply with the link that its request came in by. */
import { type Family, formatRange, parseRange } from '../../../api/values/address.ts';
import { merge } from '../../../lib/intervals.ts';
import {
  compare,
  flowMark,
  isIn,
  isNotIn,
  markFlow,
  markPacket,
  masked,
  rangesOf,
  remember,
  type Rule,
} from '../../linux/nftables/expressions.ts';
import type { SecondLink } from '../../derived/second-links.ts';
import { MARK, markOfLink } from '../marks.ts';
import { digestOf, type NamedChain, type Parts } from './parts.ts';
import {
  fromMac,
  inLink,
  IP,
  isEthernet,
  isFromPeer,
  isReply,
  leave,
  port,
  PORT_PROTOCOLS,
  protocol,
  rule,
} from './fields.ts';
import { ingressElement, named, ofFamily } from './handover/ingress-sets.ts';
import { element } from './table-sets.ts';

/** Source addresses that no router forwards. */
const UNROUTED = { IPv4: ['0.0.0.0', '169.254.0.0/16'], IPv6: ['::', 'fe80::/10'] };

function isFromNeighbour({ family, subnets }: SecondLink): Rule {
  const ranges = merge([...subnets, ...UNROUTED[family].map((text) => parseRange(text)!)]);
  return isIn([IP[family].source], rangesOf(family, ranges));
}

const learningRules = (link: SecondLink, set: string): Rule[] => [
  rule(isFromNeighbour(link), leave),
  rule(isFromPeer, leave),
  rule(isEthernet, remember('update', set, [inLink, fromMac])),
];

const requestRules = (link: SecondLink): Rule[] => [
  rule(isReply, leave),
  rule(isFromNeighbour(link), leave),
  // A packet from another node that is not for a `forwarded` listener was not handed over: its client is a pod there.
  rule(isFromPeer, isNotIn([IP[link.family].destination, protocol, port], 'forwarded'), leave),
  markFlow(MARK.link, markOfLink(link.number)),
];

const replyRules = (family: Family, marks: number[]): Rule[] =>
  marks.map((mark) =>
    rule(
      isReply,
      compare(masked(flowMark, MARK.link), '==', mark),
      isIn([IP[family].originalDestination], 'vips'),
      markPacket(MARK.forRouting, mark),
    ),
  );

/** A packet that is handed to another node never reaches its family's table, so the ingress learns routers too. */
export function ingressLearningParts(family: Family, links: SecondLink[]): Parts | undefined {
  const learning = links.filter(({ learns }) => learns);
  const chains = learning.map((link): NamedChain => [
    `learn_${digestOf(`${family} ${link.number} ${link.subnets.map(formatRange).join()}`)}`,
    () => ofFamily(family, learningRules(link, named(family, 'last_hops'))),
  ]);
  const elements = learning.map(({ index }, at) =>
    ingressElement(family, 'learning_links', [index], { jump: chains[at]![0] }),
  );
  return learning.length > 0 ? { table: 'inet', chains, elements } : undefined;
}

/** All `links` must be of `family`. */
export function secondLinkParts(family: Family, links: SecondLink[]): Parts {
  const marks = links.map(({ number }) => markOfLink(number));
  const replies: NamedChain = [`reply_${digestOf(marks.join())}`, () => replyRules(family, marks)];
  const parts: Parts = {
    table: family,
    chains: [replies],
    elements: [...PORT_PROTOCOLS, IP[family].icmp].map((each) =>
      element(family, 'replies', [each], { jump: replies[0] }),
    ),
  };
  for (const link of links) {
    const digest = digestOf(`${link.number} ${link.subnets.map(formatRange).join()}`);
    const add = (set: 'request_links' | 'learning_links', chain: NamedChain): void => {
      parts.chains.push(chain);
      parts.elements.push(element(family, set, [link.index], { jump: chain[0] }));
    };
    add('request_links', [`request_${digest}`, () => requestRules(link)]);
    if (link.learns) add('learning_links', [`learn_${digest}`, () => learningRules(link, 'last_hops')]);
  }
  return parts;
}
