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
  /** The MACs of a bond's ports, if the bond's balancing mode also sends from them. */
  otherMacs?: string[];
  carrier: boolean;
  /** The node's own addresses on the interface, without VIPs. */
  addresses: Prefixed[];
  /** The routers of the default routes that leave through the interface. */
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

/** The most refusals that a report lists. A list of this length may be incomplete. */
export const MOST_REFUSALS = 100;

/** The most items that a report lists for each hazard. */
export const MOST_HAZARDS = 10;

/** Problems on a node that can keep Berth from working, for `berth doctor`. */
export interface Hazards {
  /** Other programs' chains that drop by default. */
  closedChains?: string[];
  ipvsAnswersArp?: boolean;
  /** Interfaces that a pool names, on which strict `rp_filter` drops every client's packets. */
  strictLinks?: string[];
  /** The version of an HAProxy that is too old for Berth's configuration. */
  oldProxy?: string;
  /** The first few listeners that are closed because the kernel refuses their rules, each with the reason. */
  refusedListeners?: string[];
  /** The first few nodes that answer this node's ARP requests but none of its heartbeats. */
  arpOnlyNodes?: string[];
}

/** What the node's kernel cannot do, each with the kernel's reason. */
export interface KernelGaps {
  /** The guard cannot be installed, so the node may hold no address of that family. */
  guard?: Partial<Record<Family, string>>;
  /** As a holder, the node cannot hand packets to a pod's node, and translates them itself. */
  handover?: Partial<Record<Family, string>>;
  /** Without nftables' `dup`, the node hands on only fragments that come in order, and sends no "packet too big". */
  dup?: string;
  /** The name of the CNI, if it may let packets bypass the node's nftables. */
  bypass?: string;
  /** The name of the CNI, if it replaces kube-proxy and forwards Services ahead of the node's nftables. */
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

/** What an agent reports about its node: the parsed form of a BerthNode's status. */
export interface AgentReport {
  links: Link[];
  /** The node's InternalIPs. */
  addresses?: string[];
  sessions?: SessionReport[];
  kernel?: KernelGaps;
  /** The nodes that do not answer this node's heartbeats. */
  evicted?: string[];
  /** The UIDs of this node's pods that have ended, while other nodes still DNAT packets to them. */
  endedPods?: string[];
  silentPods?: SilentPod[];
  /** Why no packet from outside the node reaches its pods. */
  podNetwork?: Partial<Record<Family, string>>;
  /** The agent has seen its node's drained label, and has withdrawn the BGP routes that it is allowed to. */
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
