import type { SessionReport } from '../../api/bgp.ts';
import type { Address } from '../../api/values/address.ts';
import type { Role } from '../../core/l2/types.ts';
import type { HostLink } from '../linux/inventory.ts';
import type { Silence } from '../derived/evictions.ts';
import type { Network } from '../derived/network.ts';
import type { Placement } from '../derived/placements.ts';

/** Where an address stands on this node. */
export type AddressStatus = Role | { is: 'failed'; error: string };

export interface Announcement extends Placement {
  /** Whether the dataplane is fit to serve it. If not, the node must draw none of its traffic. */
  mayServe: boolean;
  /** Its guard is in force, and stays until an `update` that says otherwise has resolved. */
  isGuarded: boolean;
  /** The node's kernel would not pass its packets on to a pod. */
  cannotForward: boolean;
  /** Heartbeats for it are answered as soon as it is on its interface. */
  vouchesAhead: boolean;
  /** HAProxy serves it on this node, and gets its packets only if the node has the address. */
  isProxied: boolean;
}

export interface AnnouncerChanges {
  /** By address. `undefined` withdraws one. */
  vips: Map<string, Announcement | undefined>;
  /** Absent if none of it has changed. */
  network?: Network;
}

/** A way of drawing an address's traffic to this node. It does so only under the dataplane's guard. */
export interface Announcer {
  /** Whether an earlier agent left something that lapses unless this one renews it. */
  readonly hasLeftovers: boolean;
  /** Absent until they are known. */
  readonly sessions?: SessionReport[];
  /** The nodes that answer ARP and no heartbeat. */
  readonly arpOnly?: string[];
  start: (links: HostLink[], onSilence: (silence: Silence) => void, signal: AbortSignal) => Promise<void>;
  /** Called once, before the first rules are written, so that those guard what the earlier agent left. */
  adopt: (isKnown: (address: Address) => boolean) => void;
  /** Resolves once what is withdrawn draws no more traffic. After a failure, the same keys are given again. */
  update: (changes: AnnouncerChanges) => Promise<void>;
  /** An address is released or deleted, and no standby may take it. This cannot wait for the next `update`. */
  standDown?: (address: Address, id: string) => void;
  /** A released address is in use again. */
  standBy?: (address: Address) => void;
  /** Called after each renewal of the guard. */
  renew: () => Promise<void>;
  statusOf: (address: Address) => Promise<AddressStatus>;
}
