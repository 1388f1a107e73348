import type { Address, Family } from '../../api/values/address.ts';

/** What the cluster says of one address, as this node last saw it. */
export interface Assignment {
  address: Address;
  /** The VipBinding's UID. Epochs count within it. */
  id: string;
  /** The index of this node's interface for the address. Absent if none has carrier, or there can be no guard. */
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
  /** This node cannot forward the address's traffic, so it answers no heartbeat for it and is the last to take it. */
  cannotForward?: boolean;
}

export type AddressByFamily = Partial<Record<Family, Address>>;

/** Another node on one of this node's links. */
export interface SegmentNode {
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
  /** This node's own addresses on the link, which other nodes send their heartbeat replies to. */
  ownAddresses: Address[];
  /** The first and last address of the link's subnet, in each family. Only proxy ARP is likely to answer for both. */
  subnetEnds: Address[];
  gateways: Address[];
  /** Maps every MAC of every other Berth node to that node's name. */
  nodeByMac: ReadonlyMap<string, string>;
  /** The other nodes on the link, by name. */
  nodes: ReadonlyMap<string, SegmentNode>;
  /** The families in which some claim has pods on several nodes, so that backend nodes are worth watching. */
  backendFamilies: Family[];
}

/** The broadcast MAC. It reaches even the machines that have not joined the address's multicast group. */
export const BROADCAST_MAC = 'ff:ff:ff:ff:ff:ff';

/** What a backend node's watcher broadcasts about it. */
export type WatcherFinding = 'silent' | 'back';

/** A frame from another machine. */
export interface Frame {
  link: number;
  family: Family;
  mac: string;
  /**
   * The first three are ARP or neighbour discovery. A `vouch` is the reply of Berth's nftables rule to one of this
   * node's heartbeats, and a `reset` is that of a plain TCP stack. An `echo` is the reply to a ping.
   */
  kind: 'question' | 'answer' | 'announcement' | 'heartbeat' | 'vouch' | 'reset' | 'echo';
  /** The address that the sender uses as its own. Absent if this node has no interest in it. */
  address?: Address;
  /** The address that a question or a finding is about. Absent if this node has no interest in it. */
  asksFor?: Address;
  /** Whether an announcement went to the whole segment. */
  isBroadcast?: boolean;
  finding?: WatcherFinding;
}

/** An ARP or neighbour discovery frame to send. Without `to`, it goes to the whole segment. */
export interface ArpAction {
  /** A `probe` is an ARP probe, with no sender address. An `ask` is an ordinary request, from this node's address. */
  do: 'probe' | 'ask' | 'announce';
  link: number;
  address: Address;
  to?: string;
}

export type FrameAction =
  | ArpAction
  | { do: 'heartbeat'; link: number; address: Address; to: string; finding?: WatcherFinding }
  | { do: 'ping'; link: number; address: Address; to: string };

/** What the state machine asks the host to do. */
export type Action =
  | FrameAction
  /** `failover` is true if a Berth node had the address and fell silent. */
  | { do: 'add'; link: number; address: Address; failover: boolean }
  /** `thenTell` is a MAC to send an announcement to once the address is gone, which makes that node announce it. */
  | { do: 'remove'; link: number; address: Address; thenTell?: string }
  /** Another node holds the address too, and no move was planned. */
  | { do: 'conflict'; link: number; address: Address }
  /** A backend node has stopped answering at its own `address`, or no longer counts as silent. */
  | { do: 'peer'; link: number; address: Address; node: string; isSilent: boolean }
  /** The address's `Role` has changed. */
  | { do: 'report'; link: number; address: Address };

export type Role =
  | { is: 'none' }
  /**
   * `isSettled`: the node is in no unplanned conflict, and is not handing the address over. `hearsOthers`: it has heard other
   * machines since it took the address, so it is not cut off. `foreignMac`: the MAC of a machine outside the cluster that
   * answers for the address too.
   */
  | {
      is: 'holder';
      id: string;
      link: number;
      epoch: number;
      isSettled: boolean;
      hearsOthers: boolean;
      foreignMac?: string;
    }
  | { is: 'blocked'; mac: string };
