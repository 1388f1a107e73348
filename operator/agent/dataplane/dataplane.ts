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
import type { Guard, Place } from './guard.ts';
import type { Forwarding } from './listeners.ts';

export interface ServedVip {
  address: Address;
  /** The pool whose deny lists hold for it. */
  pool?: string;
  /** The index of the interface that it would go on. */
  link?: number;
  /** Rules act on it even while this node does not hold it. */
  isGuarded: boolean;
  /** This node is its intended holder or a standby, or one that a router may send it to. */
  hasRole: boolean;
  /** The kernel forwards the packets of its family that arrive on that interface. */
  isForwarded?: boolean;
  /** The node may come to hold it, and the kernel has it on no other interface. */
  vouchesAhead?: boolean;
  /** Its packets arrive although the node does not have the address. */
  isRouted: boolean;
  /** It has no backend here, so what the node and its pods send to it goes to the router. */
  isLeftToOthers?: boolean;
  /** The ranges that are announced with it as one route. */
  aggregates?: string[];
  /** A static agent holds it, and drops what neither has declared. */
  isStatic?: boolean;
  announcementsPerSecond?: number;
  slices?: Slices;
  /** Default: true. */
  ping?: boolean;
}

/** The tunnel has no name here until it exists. */
export interface ServingLink extends Link, Pick<Device, 'index' | 'mtu' | 'ports'> {}

export interface HostFacts {
  /** The node's own. */
  addresses: Address[];
  /** The interfaces that VIPs are on, or would be. */
  links: ServingLink[];
  /** The interfaces by which other machines can send. */
  sharedLinks: number[];
  /** Those, and any that is on a network of this node alone. All other Ethernet ones lead to the node's pods. */
  outsideLinks?: number[];
  /** Those of `links` by which a routed address's packets may arrive. */
  entries?: number[];
  /** The next hops to the other nodes by which they may arrive. */
  entryPeers?: Address[];
  peerMacs: string[];
  /** The other nodes' InternalIPs. */
  peerAddresses?: Address[];
  /** The node's own addresses that it answers heartbeats for. */
  ownPlaces?: Place[];
  /** The addresses that may send through the tunnel. Absent if the node has none. */
  tunnelPeers?: Address[];
  secondLinks?: SecondLink[];
  /** Those in which BIRD may run BFD. */
  bfdFamilies?: Family[];
  /** Whether connections that no node has may be reset. */
  resets: boolean;
  runsIpvs?: boolean;
}

/** `undefined` is a deletion. */
export interface DataplaneChanges {
  claims: Map<string, Forwarding | undefined>;
  vips: Map<string, ServedVip | undefined>;
  denied?: Map<string, DenyPageSpec | undefined>;
  /** Absent if nothing of it has changed. */
  host?: HostFacts;
  /** Absent if it has not changed. With no pods, none is selected. */
  egress?: { pods?: NodeEgress };
  /** Absent if the network has not changed. With no plan, the node has no tunnel. */
  tunnel?: { plan?: TunnelPlan };
}

/** Whether the node can serve an address. `starting` until HAProxy listens on it. `notForwarding` serves local sockets only. */
export type Fitness = 'fit' | 'notForwarding' | 'unguarded' | 'starting' | 'proxyDown';

/** How the node serves one address. */
export interface Serving {
  fitness: Fitness;
  /** The kernel's reason, if the address cannot be guarded. */
  whyUnguarded?: string;
  /** HAProxy serves it here, for which the node must have the address. */
  isProxied: boolean;
  backends: BackendHealth[];
}

export interface Applied {
  /** Every claim so far is in force. */
  isCurrent: boolean;
  /** Why some rules are not in force. */
  failure?: string;
}

/** Takes typed listeners and backends, and makes the node filter and forward packets accordingly. */
export interface Dataplane {
  readonly guard: Guard;
  readonly inspector: Inspector;
  /** The node's pods that take no connection. A change calls for `apply`. */
  readonly silentPods: AgentReport['silentPods'];
  /** `onChange` hears that `apply` is due, even with no changes. */
  start: (onChange: () => void, signal: AbortSignal) => Promise<void>;
  /**
   * It costs what has changed, and throws only if `announce` does. That is called once the new rules are in force, with
   * the other addresses whose `servingOf` may have changed. A guard that is no longer wanted stays until it returns.
   */
  apply: (changes: DataplaneChanges, announce: (affected: string[]) => Promise<void>) => Promise<Applied>;
  /** Renews whatever would expire. */
  renew: () => Promise<void>;
  servingOf: (address: Address) => Serving;
  report: () => Pick<AgentReport, 'kernel' | 'hazards' | 'proxy' | 'refusals' | 'secondLinks' | 'exhausted'>;
}
