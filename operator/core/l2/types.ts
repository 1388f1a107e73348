import type { Address } from '../../api/values/address.ts';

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
}

/** Who else is on one of this node's links. */
export interface Neighbours {
  /** This node's own MAC on the link. */
  mac: string;
  gateway?: Address;
  /** Every MAC of every other Berth node, to that node's name. */
  nodeByMac: ReadonlyMap<string, string>;
  /** Each other node's MAC on this link. */
  macByNode: ReadonlyMap<string, string>;
  /** Each other node's address on this link. There are none while nothing depends on whether they live. */
  addressByNode?: ReadonlyMap<string, Address>;
}

/** As a frame's `to`, it reaches even those who have not joined the address's multicast group. */
export const EVERYBODY = 'ff:ff:ff:ff:ff:ff';

/** An ARP or neighbour discovery frame from another machine. */
export interface Frame {
  link: number;
  mac: string;
  kind: 'question' | 'answer' | 'announcement';
  /** The address that is answered for or announced, if this node has any interest in it. */
  address?: Address;
  /** The same for the address that a question is about. */
  asksFor?: Address;
}

/** What the machine asks of the host. A frame with no `to` goes to everybody. */
export type Action =
  | { do: 'probe' | 'announce'; link: number; address: Address; to?: string }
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
