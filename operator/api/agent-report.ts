import { type Address, parseAddresses, parsePrefixed, type Prefixed } from './address.ts';
import type { Lease } from './kubernetes.ts';
import { AGENT_LEASE_PREFIX, Annotation } from './names.ts';

/** A network interface of a node. */
export interface Link {
  name: string;
  mac: string;
  carrier: boolean;
  /** The node's own addresses on it, without VIPs. */
  addresses: Prefixed[];
  /** The routers of the default routes that leave through it. */
  gateways: Address[];
  /** Why a pod on this node cannot answer clients whose packets another node hands to this interface. */
  noDirect?: string;
}

/** What an agent publishes in its Lease. */
export interface AgentReport {
  links: Link[];
  /** The version of the claims up to which the node's rules are complete. */
  applied: bigint;
}

type WireLink = Omit<Link, 'addresses' | 'gateways'> & { addresses: string[]; gateways: string[] };

export const encodeReport = ({ links, applied }: AgentReport): string =>
  JSON.stringify({
    applied: String(applied),
    links: links.map((link) => ({
      ...link,
      addresses: link.addresses.map(({ address, prefixLength }) => `${address.text}/${prefixLength}`),
      gateways: link.gateways.map(({ text }) => text),
    })),
  });

/** Reads a Lease's report. One that cannot be read counts as a node with no interfaces. */
export function reportOf(lease: Lease): AgentReport {
  try {
    const wire = JSON.parse(lease.metadata.annotations?.[Annotation.report] ?? '') as {
      links: WireLink[];
      applied: string;
    };
    const links = wire.links
      .filter(({ mac }) => /^([\da-f]{2}:){5}[\da-f]{2}$/.test(mac))
      .map((link) => ({
        ...link,
        addresses: link.addresses.flatMap((text) => parsePrefixed(text) ?? []),
        gateways: parseAddresses(link.gateways),
      }));
    return { links, applied: BigInt(wire.applied) };
  } catch {
    return { links: [], applied: 0n };
  }
}

export const agentLeaseName = (node: string): string => AGENT_LEASE_PREFIX + node;
export const nodeOfLease = (lease: Lease): string => lease.metadata.name.slice(AGENT_LEASE_PREFIX.length);
