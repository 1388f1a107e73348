import type { SessionReport } from '../../api/bgp.ts';
import type { Address } from '../../api/values/address.ts';
import type { Role } from '../../core/l2/types.ts';
import type { HostLink } from '../linux/inventory.ts';
import type { Silence } from '../derived/evictions.ts';
import type { LocalNetwork } from '../derived/network.ts';
import type { LinkPlacement } from '../derived/placements.ts';

/** This node's role for an address, or the error that keeps it from serving the address. */
export type AddressStatus = Role | { is: 'failed'; error: string };

export interface Announcement extends LinkPlacement {
  /** Whether the dataplane can serve the address. If not, the node must attract none of its traffic. */
  mayServe: boolean;
  /** The address's guard is in force, and stays until an `update` that says otherwise has resolved. */
  isGuarded: boolean;
  /** IP forwarding is off, so the kernel would not pass the address's packets on to a pod. */
  cannotForward: boolean;
  /** The rules to answer heartbeats for the address are installed before it is added to its interface. */
  vouchesAhead: boolean;
  /** HAProxy serves the address on this node, and gets its packets only if the address is on an interface. */
  isProxied: boolean;
}

export interface AnnouncerChanges {
  /** The changed VIPs, by address. `undefined` withdraws a VIP. */
  vips: Map<string, Announcement | undefined>;
  /** Absent if the network has not changed. */
  network?: LocalNetwork;
}

/** A way of attracting an address's traffic to this node, which it may do only while the address is guarded. */
export interface Announcer {
  /** Whether an earlier agent left addresses or routes that expire unless this agent renews them. */
  readonly hasLeftovers: boolean;
  /** The state of each BGP session. Absent until it is known. */
  readonly sessions?: SessionReport[];
  /** The nodes that answer ARP but not heartbeats. */
  readonly arpOnly?: string[];
  start: (links: HostLink[], onSilence: (silence: Silence) => void, signal: AbortSignal) => Promise<void>;
  /**
   * Takes over the earlier agent's addresses. Called once, before the first rules are written, so they stay guarded.
   */
  adopt: (isKnown: (address: Address) => boolean) => void;
  /** Resolves once the withdrawn addresses attract no more traffic. After a failure, the same keys are given again. */
  update: (changes: AnnouncerChanges) => Promise<void>;
  /** Keeps a standby from taking an address that was just released or deleted. It cannot wait for the next `update`. */
  standDown?: (address: Address, id: string) => void;
  /** Undoes `standDown` for a released address that is in use again. */
  standBy?: (address: Address) => void;
  /** Called after each renewal of the guard. */
  renew: () => Promise<void>;
  statusOf: (address: Address) => Promise<AddressStatus>;
}
