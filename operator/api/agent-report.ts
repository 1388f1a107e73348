import { type Address, type Family, parseAddresses, parsePrefixed, type Prefixed } from './values/address.ts';
import type { BerthNode, BerthNodeStatus } from './berth-node.ts';
import type { SessionReport } from './bgp.ts';
import type { Policy } from './claim.ts';
import type { Lease } from './kubernetes.ts';
import { AGENT_LEASE_PREFIX } from './names.ts';

/** A network interface of a node. */
export interface Link {
  name: string;
  mac: string;
  /** A bond that balances by itself also sends from those of its ports. */
  otherMacs?: string[];
  carrier: boolean;
  /** The node's own addresses on it, without VIPs. */
  addresses: Prefixed[];
  /** The routers of the default routes that leave through it. */
  gateways: Address[];
  /** Why a pod on this node cannot answer clients whose packets another node hands to this interface. */
  noDirect?: string;
}

export const macsOf = ({ mac, otherMacs = [] }: Pick<Link, 'mac' | 'otherMacs'>): string[] => [mac, ...otherMacs];

/** A claim's policy that `haproxy -c` does not accept. */
export interface Refusal {
  claim: string;
  policy: Policy;
  message: string;
}

/** A report has room for this many. A full list may be incomplete. */
export const MOST_REFUSALS = 100;

/** A report lists this many of each hazard. */
export const MOST_HAZARDS = 10;

/** What on a node can defeat Berth, for `berth doctor`. */
export interface Hazards {
  /** Other programs' chains that drop by default. */
  closedChains?: string[];
  ipvsAnswersArp?: boolean;
  /** Interfaces that a pool names, on which strict `rp_filter` drops every client's packets. */
  strictLinks?: string[];
  /** The version of an HAProxy that is too old for Berth's configuration. */
  oldProxy?: string;
  /** The first few listeners that are closed, as the kernel refuses their rules, each with its reason. */
  refusedListeners?: string[];
  /** The first few nodes that answer its ARP and none of its heartbeats. */
  arpOnlyNodes?: string[];
}

/** What the node's kernel cannot do, each with the kernel's reason. */
export interface KernelGaps {
  /** The guard cannot be installed, so the node may hold no address of that family. */
  guard?: Partial<Record<Family, string>>;
  /** As a holder, the node cannot hand packets to a pod's node, and translates them itself. */
  handover?: Partial<Record<Family, string>>;
  /** The node hands on only the fragments that come in order, and tells no sender of a packet that is too long. */
  dup?: string;
  /** The pod network, if it may take packets past the node's nftables. */
  bypass?: string;
  /** The pod network, if it forwards Services in place of kube-proxy, and ahead of the node's nftables. */
  proxyReplacement?: string;
  /** The interfaces whose frames the network drops if their source address is not the node's. */
  filteredLinks?: string[];
  /** The node cannot hand packets to nodes on other subnets, nor get any from them. */
  tunnel?: string;
  /** A second interface on the same subnet also answers ARP for the node's addresses. */
  arpFilter?: string;
}

export type SecondLinkReport = NonNullable<BerthNodeStatus['secondLinks']>[number];
export type Exhaustion = NonNullable<BerthNodeStatus['exhausted']>[number];
export type SilentPod = NonNullable<BerthNodeStatus['silentPods']>[number];

/** What an agent says of its node. */
export interface AgentReport {
  links: Link[];
  /** The node's InternalIPs. */
  addresses?: string[];
  sessions?: SessionReport[];
  kernel?: KernelGaps;
  /** The nodes that do not answer its heartbeats. */
  evicted?: string[];
  /** The UIDs of its pods that have ended, and that other nodes still translate packets to. */
  endedPods?: string[];
  silentPods?: SilentPod[];
  /** Why no packet from outside the node reaches its pods. */
  podNetwork?: Partial<Record<Family, string>>;
  /** It has seen that its node is drained, and has withdrawn the routes that it may. */
  drained?: boolean;
  secondLinks?: SecondLinkReport[];
  exhausted?: Exhaustion[];
  /** Whether the node's HAProxy runs. */
  proxy: boolean;
  refusals: Refusal[];
  hazards: Hazards;
}

export const encodeLinks = (links: Link[]): BerthNodeStatus['links'] =>
  links.map(({ name, mac, otherMacs, carrier, addresses, gateways, noDirect }) => ({
    name,
    mac,
    otherMacs,
    carrier,
    addresses: addresses.map(({ address, prefixLength }) => `${address.text}/${prefixLength}`),
    gateways: gateways.map(({ text }) => text),
    noDirect,
  }));

export const decodeLinks = (links: BerthNodeStatus['links']): Link[] =>
  links
    .filter((link) => macsOf(link).every((mac) => /^([\da-f]{2}:){5}[\da-f]{2}$/.test(mac)))
    .map((link) => ({
      ...link,
      addresses: link.addresses.flatMap((text) => parsePrefixed(text) ?? []),
      gateways: parseAddresses(link.gateways),
    }));

export const encodeReport = ({ links, refusals, ...facts }: AgentReport): BerthNodeStatus => ({
  ...facts,
  links: encodeLinks(links),
  refusals: refusals.slice(0, MOST_REFUSALS),
});

export function reportOf(berthNode: BerthNode | undefined): AgentReport | undefined {
  if (!berthNode?.status) return undefined;
  const { links, applied: _, appliedBindings: __, ...facts } = berthNode.status;
  return { ...facts, links: decodeLinks(links) };
}

export const agentLeaseName = (node: string): string => AGENT_LEASE_PREFIX + node;
export const nodeOfLease = (lease: Lease): string => lease.metadata.name.slice(AGENT_LEASE_PREFIX.length);
