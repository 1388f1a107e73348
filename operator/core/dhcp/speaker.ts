/** Chooses the node that acts as the DHCP client, and its link. */
import type { Link } from '../../api/agent-report.ts';
import type { Selector } from '../../api/pool.ts';
import { addressOf } from '../../api/values/address.ts';
import { ringAfter } from '../../lib/rotation.ts';
import type { Candidate } from '../placement/candidate.ts';
import { chooseLink } from '../placement/links.ts';
import { matches } from '../placement/selector.ts';

export function dhcpLinkOf<T extends Link>(links: readonly T[], name: string | undefined): T | undefined {
  const link = chooseLink(links, addressOf('IPv4', 0n), { interface: name, offSubnet: true });
  return link?.carrier ? link : undefined;
}

/** The current node stays the client while it can. One that gets no answer may be cut off, so the next takes over. */
export function chooseSpeaker(
  nodes: readonly Candidate[],
  wanted: { interface?: string; nodeSelector?: Selector },
  { current, isStuck }: { current?: string; isStuck: boolean },
): string | undefined {
  const able = nodes
    .filter(({ name, agent, unreported, links, labels }) => {
      if (agent === 'gone' || !matches(wanted.nodeSelector, labels)) return false;
      return name === current
        ? unreported || dhcpLinkOf(links, wanted.interface)
        : agent === 'live' && dhcpLinkOf(links, wanted.interface);
    })
    .map(({ name }) => name);
  if (!current || !able.includes(current)) return able[0];
  return (isStuck ? ringAfter(current, able)[0] : undefined) ?? current;
}
