import type { AgentReport, Link } from '../../api/agent-report.ts';
import type { BackendHealth } from '../../api/binding.ts';
import type { DenyPageSpec } from '../../api/deny-page.ts';
import type { Address, Family } from '../../api/values/address.ts';
import type { TunnelPlan } from '../derived/network.ts';
import type { SecondLink } from '../derived/second-links.ts';
import type { Inspector } from '../inspect/inspector.ts';
import type { Device } from '../linux/devices.ts';
import type { NodeEgress } from '../state/desired-state.ts';
import type { Slices } from './egress/plan.ts';
import type { Guard, AddressOnLink } from './guard.ts';
import type { ClaimForwarding } from './listeners.ts';

export interface ServedVip {
  address: Address;
  /** The pool whose deny lists apply to the address. */
  pool?: string;
  /** The index of the interface that the address goes on when this node holds it. */
  link?: number;
  /** The rules apply to the address even while this node does not hold it. */
  isGuarded: boolean;
  /** This node is the address's intended holder, a standby, or a router's possible next hop for it. */
  hasRole: boolean;
  /** IP forwarding is enabled on `link` for the address's family. */
  isForwarded?: boolean;
  /** The node vouches for the address in advance: it may become the holder, and no other interface has it. */
  vouchesAhead?: boolean;
  /** The address is announced by BGP, so its packets arrive even if it is on no interface. */
  isRouted: boolean;
  /** The address has no backend in this cluster, so packets from the node and its pods go to the router. */
  isLeftToOthers?: boolean;
  /** The BGP aggregate prefixes that are announced for the address. */
  aggregates?: string[];
  /** A static agent holds the address, and drops what neither agent has declared. */
  isStatic?: boolean;
  announcementsPerSecond?: number;
  slices?: Slices;
  /** Whether the address answers pings. Default: true. */
  ping?: boolean;
}

/** An interface that clients' packets arrive on. The tunnel's `name` is empty until its device exists. */
export interface ServingLink extends Link, Pick<Device, 'index' | 'mtu' | 'ports'> {}

export interface HostFacts {
  /** The node's own addresses. */
  addresses: Address[];
  /** The interfaces that VIPs are on, or would be. */
  links: ServingLink[];
  /** The indexes of the interfaces on which other machines can reach the node. */
  sharedLinks: number[];
  /** `sharedLinks`, plus any interface on a network of this node alone. All other Ethernet ones lead to its pods. */
  outsideLinks?: number[];
  /** The indexes of the `links` on which packets for a BGP-routed VIP may arrive. */
  entries?: number[];
  /** The next hops to the other nodes, any of which may also receive a BGP-routed VIP's packets. */
  entryPeers?: Address[];
  peerMacs: string[];
  /** The other nodes' InternalIPs. */
  peerAddresses?: Address[];
  /** The node's own addresses that it answers heartbeats for. */
  ownPlaces?: AddressOnLink[];
  /** The addresses that may send through the tunnel. Absent if the node has none. */
  tunnelPeers?: Address[];
  secondLinks?: SecondLink[];
  /** The families in which BIRD may run BFD. */
  bfdFamilies?: Family[];
  /** Whether connections that no node has may be reset. */
  resets: boolean;
  runsIpvs?: boolean;
}

/** What has changed since the last `apply`. In the maps, `undefined` is a deletion. */
export interface DataplaneChanges {
  claims: Map<string, ClaimForwarding | undefined>;
  vips: Map<string, ServedVip | undefined>;
  denied?: Map<string, DenyPageSpec | undefined>;
  /** Absent if none of the host facts has changed. */
  host?: HostFacts;
  /** Absent if egress has not changed. Without `pods`, no pod is selected for egress. */
  egress?: { pods?: NodeEgress };
  /** Absent if the network has not changed. With no plan, the node has no tunnel. */
  tunnel?: { plan?: TunnelPlan };
}

/**
 * Whether the node can serve an address. `starting`: HAProxy does not listen on it yet. `notForwarding`: IP forwarding
 * is off, so only local sockets are served.
 */
export type Fitness = 'fit' | 'notForwarding' | 'unguarded' | 'starting' | 'proxyDown';

/** How the node serves one address. */
export interface Serving {
  fitness: Fitness;
  /** The kernel's reason, if the address cannot be guarded. */
  whyUnguarded?: string;
  /** HAProxy serves the address on this node, which needs the address on an interface. */
  isProxied: boolean;
  backends: BackendHealth[];
}

export interface Applied {
  /** The rules of every claim given so far are in force. */
  isCurrent: boolean;
  /** Why some rules are not in force. */
  failure?: string;
}

/** Takes typed listeners and backends, and makes the node filter and forward packets accordingly. */
export interface Dataplane {
  readonly guard: Guard;
  readonly inspector: Inspector;
  /** The node's pods that accept no TCP connection. When they change, `apply` is due. */
  readonly silentPods: AgentReport['silentPods'];
  /** `onChange` is called when `apply` must run, even if the caller has no changes to pass. */
  start: (onChange: () => void, signal: AbortSignal) => Promise<void>;
  /**
   * Applies the changes, at a cost proportional to their size. Throws only if `announce` does. `announce` is called
   * once the new rules are in force, with the other addresses whose `servingOf` may have changed. A guard that is no
   * longer wanted stays until `announce` returns.
   */
  apply: (changes: DataplaneChanges, announce: (affected: string[]) => Promise<void>) => Promise<Applied>;
  /** Renews the guard and the tunnel's address before the kernel expires them. */
  renew: () => Promise<void>;
  servingOf: (address: Address) => Serving;
  report: () => Pick<AgentReport, 'kernel' | 'hazards' | 'proxy' | 'refusals' | 'secondLinks' | 'exhausted'>;
}
