/** Finds the NetworkPolicies that were written for kube-proxy, under which every client seems to be a node. */
import type { Labels, NetworkPolicy } from '../../api/kubernetes.ts';
import type { Finding } from '../../api/reasons.ts';
import { type Address, addressOf, type Family, formatRange, parseRange } from '../../api/values/address.ts';
import { someOf } from '../../api/values/text.ts';
import { includes, type Interval, merge, subtract } from '../../lib/intervals.ts';
import { matches } from '../placement/selector.ts';
import { rangesIn } from './source-ranges.ts';

const ANYBODY = ['0.0.0.0/0', '::/0'];

export interface PolicyFacts {
  /** The NetworkPolicies of the Service's namespace. */
  policies: NetworkPolicy[];
  /** The labels of each of the Service's pods. */
  pods: Labels[];
  families: Family[];
  /** The source addresses that a pod sees on packets from nodes. */
  nodeAddresses: Address[];
  sourceRanges?: string[];
}

/** The addresses that a policy admits to some port. */
function admittedBy({ spec }: NetworkPolicy, family: Family): Interval[] {
  const blocks = (spec.ingress ?? []).flatMap(({ from }) =>
    from?.length ? from.flatMap(({ ipBlock }) => ipBlock ?? []) : ANYBODY.map((cidr) => ({ cidr, except: [] })),
  );
  return blocks.flatMap(({ cidr, except }) => subtract(rangesIn(family, [cidr]), rangesIn(family, except)));
}

export const namesAddresses = ({ spec }: NetworkPolicy): boolean =>
  !!spec.ingress?.some(({ from }) => from?.some(({ ipBlock }) => ipBlock));

export function whyClientsAreRefused({
  policies,
  pods,
  families,
  nodeAddresses,
  sourceRanges,
}: PolicyFacts): Finding | undefined {
  const forIngress = policies.filter(({ spec }) => spec.policyTypes?.includes('Ingress') ?? true);
  for (const labels of pods) {
    const selecting = forIngress.filter(({ spec }) => matches(spec.podSelector, labels));
    for (const family of families) {
      const admitsNodes = (policy: NetworkPolicy): boolean => {
        const ranges = merge(admittedBy(policy, family));
        return nodeAddresses.some((address) => address.family === family && includes(ranges, address.value));
      };
      const admitted = merge(selecting.flatMap((policy) => admittedBy(policy, family)));
      const names = selecting.filter(admitsNodes).map(({ metadata }) => metadata.name);
      if (names.length === 0 || subtract(rangesIn(family, sourceRanges ?? ANYBODY), admitted).length === 0) continue;
      const ranges = someOf(admitted.map((range) => formatRange({ family, ...range })));
      const message = `NetworkPolicy ${someOf(names)} admits the nodes to the pods, but only the clients in ${ranges}; under Direct the pods see the clients' own addresses`;
      return { reason: 'PolicyRefusesClients', message };
    }
  }
  return undefined;
}

/** A node's source addresses: its InternalIPs, and the first two in each pod CIDR, which overlays send from. */
export const sourcesOfNode = (internal: Address[] = [], podRanges: string[] = []): Address[] => [
  ...internal,
  ...podRanges.flatMap((text) => {
    const range = parseRange(text);
    return range ? [0n, 1n].map((offset) => addressOf(range.family, range.first + offset)) : [];
  }),
];

export const selectorText = (selector: Labels): string =>
  Object.entries(selector)
    .map((pair) => pair.join('='))
    .join();
