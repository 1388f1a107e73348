import type { Address, Family } from '../../api/values/address.ts';

/** What the cluster says of one address, as this node last saw it. */
export interface Assignment {
  address: Address;
  /** The VipBinding's UID. Epochs count within it. */
  id: string;
  /** The index of this node's interface for the address. Absent if it has none with carrier, or cannot guard the address. */
  link?: number;
  nodes: string[];
  epoch: number;
  /** The epoch in the last holder's report. Absent until a node has reported. */
  reportedEpoch?: number;
  /** When the VipBinding was made, in milliseconds. Older addresses fail over first. */
  createdAt?: number;
  failoverMs?: number;
  /** The most ARP and neighbour discovery frames a second that the address's pool allows. */
  announcementsPerSecond?: number;
  /** This node could not pass the address's traffic on, so it answers no heartbeat for it and is the last to take it. */
  cannotForward?: boolean;
}

export type AddressByFamily = Partial<Record<Family, Address>>;

/** Another node on one of this node's links. */
export interface Neighbour {
  mac: string;
  /** The node's own addresses, for which it answers heartbeats. */
  heartbeatAt: AddressByFamily;
  /** The node's own addresses, for which it answers ARP or neighbour discovery on this link. */
  arpAt: AddressByFamily;
}

/** Who else is on one of this node's links. */
export interface Neighbours {
  /** This node's own MAC on the link. */
  mac: string;
  /** This node's own addresses on the link that answers to its heartbeats come back to. */
  ownAddresses: Address[];
  /** The first and the last address of the link's subnet, in each family. One machine hardly has both. */
  subnetEnds: Address[];
  gateways: Address[];
  /** Every MAC of every other Berth node, to that node's name. */
  nodeByMac: ReadonlyMap<string, string>;
  /** By the node's name. */
  nodes: ReadonlyMap<string, Neighbour>;
  /** The families in which some Service could do without a backend node. */
  backendFamilies: Family[];
}

/** As a frame's `to`, it reaches even those who have not joined the address's multicast group. */
export const EVERYBODY = 'ff:ff:ff:ff:ff:ff';

/** What a backend node's watcher tells all other nodes about it. */
export type Finding = 'silent' | 'back';

/** A frame from another machine. */
export interface Frame {
  link: number;
  family: Family;
  mac: string;
  /**
   * The first three are ARP or neighbour discovery. A `vouch` is the answer of Berth's rule to one of this node's
   * heartbeats, and a `reset` that of a plain TCP stack. An `echo` answers a ping.
   */
  kind: 'question' | 'answer' | 'announcement' | 'heartbeat' | 'vouch' | 'reset' | 'echo';
  /** The address that the sender speaks for, if this node has any interest in it. */
  address?: Address;
  /** The same for the address that a question or a finding is about. */
  asksFor?: Address;
  /** Whether an announcement went to the whole segment. */
  isBroadcast?: boolean;
  finding?: Finding;
}

/** An ARP or neighbour discovery frame. One with no `to` goes to everybody. */
export interface ArpAction {
  /** A `probe` asks who has an address, and names no sender. An `ask` names this node, as the kernel's questions do. */
  do: 'probe' | 'ask' | 'announce';
  link: number;
  address: Address;
  to?: string;
}

export type FrameAction =
  | ArpAction
  | { do: 'heartbeat'; link: number; address: Address; to: string; finding?: Finding }
  | { do: 'ping'; link: number; address: Address; to: string };

/** What the machine asks of the host. */
export type Action =
  | FrameAction
  /** `failover` if a Berth node had it and fell silent. */
  | { do: 'add'; link: number; address: Address; failover: boolean }
  /** `thenTell` gets an announcement once the address is gone, which makes it announce in its turn. */
  | { do: 'remove'; link: number; address: Address; thenTell?: string }
  /** Another node has it too, and no move was planned. */
  | { do: 'conflict'; link: number; address: Address }
  /** The node that has the address for its own has stopped answering, or is no longer known to have. */
  | { do: 'peer'; link: number; address: Address; node: string; isSilent: boolean }
  /** The address's `Role` has changed. */
  | { do: 'report'; link: number; address: Address };

export type Role =
  | { is: 'none' }
  /**
   * `sure` once the node is in no conflict or handover. `vouched` if it also hears others, so is not just cut off.
   * `stranger` is the MAC of a machine outside the cluster that answers too.
   */
  | { is: 'holder'; id: string; link: number; epoch: number; sure: boolean; vouched: boolean; stranger?: string }
  | { is: 'blocked'; mac: string };
