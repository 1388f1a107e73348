/** Reads and changes the addresses on the node's interfaces. */
import { setImmediate } from 'node:timers/promises';
import { type Address, addressOf, toHex } from '../../api/values/address.ts';
import {
  attribute,
  attributesOf,
  NLM_F_CREATE,
  NLM_F_EXCL,
  NLM_F_REPLACE,
  type Message,
  NFPROTO,
  words,
} from './netlink.ts';
import type { KernelError, NetlinkSocket } from './netlink-socket.ts';

export interface Placed {
  address: Address;
  /** The interface's index, which stays the same when it is renamed. */
  link: number;
  prefixLength: number;
  /** Gives the address host scope, so that it is never the source address for an interface that has none. */
  hostScope?: boolean;
}

export interface HostAddress extends Placed {
  scope: 'global' | 'link' | 'other';
  /** The address has the flags of Berth's own: deprecated, noprefixroute and not permanent. */
  marked: boolean;
  /** An IPv6 privacy address. */
  temporary: boolean;
}

export interface AddressChange extends Placed {
  verb: 'add' | 'replace' | 'delete';
}

export const LOOPBACK = 1;

const [RTM_NEWADDR, RTM_DELADDR, RTM_GETADDR] = [20, 21, 22];
const [IFA_ADDRESS, IFA_LOCAL, IFA_CACHEINFO, IFA_FLAGS] = [1, 2, 6, 8];
const [IFA_F_TEMPORARY, IFA_F_NODAD, IFA_F_DEPRECATED] = [0x1, 0x2, 0x20];
const [IFA_F_PERMANENT, IFA_F_NOPREFIXROUTE] = [0x80, 0x200];
const [RT_SCOPE_UNIVERSE, RT_SCOPE_LINK, RT_SCOPE_HOST] = [0, 253, 254];

const VERBS = {
  add: { type: RTM_NEWADDR, flags: NLM_F_CREATE | NLM_F_EXCL },
  replace: { type: RTM_NEWADDR, flags: NLM_F_CREATE | NLM_F_REPLACE },
  delete: { type: RTM_DELADDR },
};
const DUMP_REQUEST = { type: RTM_GETADDR, body: Buffer.alloc(8) };
const SCOPES: Record<number, HostAddress['scope']> = { [RT_SCOPE_UNIVERSE]: 'global', [RT_SCOPE_LINK]: 'link' };
/** This many messages, and their error replies, fit a socket's default buffers. */
const BATCH = 200;

export const bytesOf = (address: Address): Buffer => Buffer.from(toHex(address), 'hex');

export const addressFrom = (bytes: Buffer): Address =>
  addressOf(bytes.length === 4 ? 'IPv4' : 'IPv6', BigInt(`0x${bytes.toString('hex')}`));

/**
 * The address is deprecated and has no prefix route, so the node never picks it as a source. It skips duplicate address
 * detection, which would disable it during a handover. It has a lifetime, so it cannot outlive the agent for long.
 */
function messageOf({ verb, address, link, prefixLength, hostScope }: AddressChange, lifetimeSeconds: number): Message {
  const bytes = bytesOf(address);
  const body = Buffer.concat([
    Buffer.of(NFPROTO[address.family], prefixLength, 0, hostScope ? RT_SCOPE_HOST : 0),
    words(link),
    attribute(IFA_LOCAL, bytes),
    attribute(IFA_ADDRESS, bytes),
    attribute(IFA_CACHEINFO, words(0, lifetimeSeconds, 0, 0)),
    attribute(IFA_FLAGS, words(IFA_F_NOPREFIXROUTE | (address.family === 'IPv6' ? IFA_F_NODAD : 0))),
  ]);
  return { ...VERBS[verb], body };
}

/**
 * Applies the changes in order, and returns those that failed. `veto` is called just before a change is sent, as the
 * batches before it may have taken long. Each batch blocks the thread, and other work runs between batches.
 */
export async function changeAddresses(
  socket: NetlinkSocket,
  changes: AddressChange[],
  lifetimeSeconds: number,
  veto: (change: AddressChange) => KernelError | undefined,
): Promise<Map<AddressChange, KernelError>> {
  const failures = new Map<AddressChange, KernelError>();
  for (let start = 0; start < changes.length; start += BATCH) {
    if (start > 0) await setImmediate();
    const batch = changes.slice(start, start + BATCH).filter((change) => {
      const objection = veto(change);
      if (objection) failures.set(change, objection);
      return !objection;
    });
    const refusals = socket.sendNow(batch.map((change) => messageOf(change, lifetimeSeconds)));
    for (const [index, why] of refusals) failures.set(batch[index]!, why);
  }
  return failures;
}

/** Parses an address message, from a dump or a notification. */
export function hostAddressOf(body: Buffer): HostAddress | undefined {
  if (body[0] !== NFPROTO.IPv4 && body[0] !== NFPROTO.IPv6) return undefined;
  const attributes = attributesOf(body.subarray(8));
  const bytes = attributes[IFA_LOCAL] ?? attributes[IFA_ADDRESS];
  const flags = attributes[IFA_FLAGS]?.readUInt32LE() ?? body[2]!;
  // No other address in use is deprecated, has a lifetime and has no prefix route.
  const mark = IFA_F_DEPRECATED | IFA_F_NOPREFIXROUTE;
  return (
    bytes && {
      address: addressFrom(bytes),
      link: body.readUInt32LE(4),
      prefixLength: body[1]!,
      scope: SCOPES[body[3]!] ?? 'other',
      marked: (flags & (mark | IFA_F_PERMANENT)) === mark,
      temporary: body[0] === NFPROTO.IPv6 && !!(flags & IFA_F_TEMPORARY),
    }
  );
}

export const readAddresses = (socket: NetlinkSocket): Promise<HostAddress[]> =>
  socket.dump(DUMP_REQUEST, hostAddressOf);

export const placeKey = ({ address, link }: Pick<Placed, 'address' | 'link'>): string => `${address.text} ${link}`;
