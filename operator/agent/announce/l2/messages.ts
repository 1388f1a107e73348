/** What the agent's main thread and the layer 2 thread say to each other. */
import type { MessagePort, Worker } from 'node:worker_threads';
import { type BirpcReturn, createBirpc } from 'birpc';
import type { Address } from '../../../api/values/address.ts';
import type { Timings } from '../../../core/l2/timings.ts';
import type { Assignment, Neighbours } from '../../../core/l2/types.ts';
import type { AddressOnLink } from '../../dataplane/guard.ts';
import type { Placed } from '../../linux/addresses.ts';
import type { AddressStatus } from '../announcer.ts';
import type { FrameLink } from '../../linux/frame-sockets.ts';

export interface ThreadSettings {
  nodeName: string;
  timings: Timings;
  heartbeatPort: number;
  epochs: Map<string, number>;
  answerers: string[];
  /** The shared memory behind `GuardExpiry`. */
  expiry: SharedArrayBuffer;
}

export interface L2Vip extends Assignment {
  prefixLength: number;
  /** The rules are ready for the address, so adding it need not wait for the main thread. */
  isPrepared: boolean;
}

export interface L2Network {
  /** The links in `neighbours`, and any other link on which answers to heartbeats arrive. */
  links: FrameLink[];
  ownMacs: string[];
  nodeByMac: Neighbours['nodeByMac'];
  /** Maps each of the other nodes' `otherMacs`, such as a bond port's, to the main MAC of its link. */
  aliases: Map<string, string>;
  /** The other machines on each link, by interface index. */
  neighbours: Map<number, Neighbours>;
}

export interface L2Changes {
  vips: Map<string, L2Vip | undefined>;
  network?: L2Network;
}

export interface ThreadCalls {
  /** Takes over the addresses that an earlier agent left on the interfaces. The nftables guard must already cover each. */
  adopt: (leftovers: Placed[]) => void;
  update: (changes: L2Changes) => Promise<void>;
  standDown: (address: Address, id: string) => void;
  standBy: (address: Address) => void;
  renew: () => Promise<void>;
  statusOf: (address: Address) => AddressStatus;
}

export type L2Event =
  | { is: 'added'; failover: boolean }
  | { is: 'refused'; error: string }
  | { is: 'removed'; to?: string }
  | { is: 'vanished' }
  | { is: 'conflict' }
  /** Another node has fallen silent or answers again. The event's address is that node's own, and not a VIP. */
  | { is: 'peer'; node: string; isSilent: boolean }
  /** `foreignMac` is the MAC of a machine outside the cluster that answers for a held address too. */
  | { is: 'changed'; foreignMac?: string };

export interface MainCalls {
  hold: (place: AddressOnLink, seconds: number) => Promise<void>;
  release: (place: AddressOnLink) => void;
  tell: (place: AddressOnLink, event: L2Event) => void;
  saveEpochs: (changes: Map<string, number | undefined>) => void;
  saveAnswerers: (keys: string[]) => void;
  /** Called when the list of nodes that answer ARP but not heartbeats has changed. */
  tellArpOnly: (nodes: string[]) => void;
  warn: (message: string, error: string) => void;
}

/**
 * Sets up RPC between the two threads. Calls arrive in order, and those named in `events` get no reply. The calls made
 * in one turn of the event loop are posted together, after that turn's frames are sent.
 */
export function connect<Remote extends object, Local extends object>(
  port: MessagePort | Worker,
  local: Local,
  events: (keyof Remote)[],
): BirpcReturn<Remote, Local> {
  const unsent: unknown[] = [];
  return createBirpc<Remote, Local>(local, {
    post: (message) => unsent.push(message) === 1 && setImmediate(() => port.postMessage(unsent.splice(0))),
    on: (listener) => void port.on('message', (messages: unknown[]) => messages.forEach((each) => listener(each))),
    eventNames: events,
    timeout: -1,
  });
}
