import { type Address, toHex } from '../../api/address.ts';
import { attribute, ChangeSocket, Flag, type Message, NETLINK_ROUTE, NFPROTO } from './netlink.ts';
import { indexOfLink } from './socket.ts';

export interface Placed {
  address: Address;
  link: string;
  prefixLength: number;
}

export interface Change extends Placed {
  verb: 'add' | 'replace' | 'delete';
}

const VERBS = {
  add: { type: 20, flags: Flag.create | Flag.exclusive },
  replace: { type: 20, flags: Flag.create | Flag.replace },
  delete: { type: 21 },
};
const IFA = { address: 1, local: 2, lifetimes: 6, flags: 8 };
const NO_DAD = 0x2;
const NO_PREFIX_ROUTE = 0x200;
/** With its refusals, this many fit a socket's default buffers. */
const BATCH = 200;

const words = (...values: number[]): Buffer => Buffer.from(Uint32Array.from(values).buffer);

/**
 * The address is deprecated and brings no route, so the node never picks it as a source. It skips duplicate detection,
 * which would disable it during a handover. It has a lifetime, so it cannot outlive the agent for long.
 */
function messageOf({ verb, address, prefixLength }: Change, linkIndex: number, lifetimeSeconds: number): Message {
  const bytes = Buffer.from(toHex(address), 'hex');
  const body = Buffer.concat([
    Buffer.of(NFPROTO[address.family], prefixLength, 0, 0),
    words(linkIndex),
    attribute(IFA.local, bytes),
    attribute(IFA.address, bytes),
    attribute(IFA.lifetimes, words(0, lifetimeSeconds, 0, 0)),
    attribute(IFA.flags, words(NO_PREFIX_ROUTE | (address.family === 'IPv6' ? NO_DAD : 0))),
  ]);
  return { ...VERBS[verb], body };
}

let socket: ChangeSocket | undefined;

/** Carries out the changes in order. Returns those that failed, each with the kernel's reason. */
export async function changeAddresses(changes: Change[], lifetimeSeconds: number): Promise<Map<Change, string>> {
  socket ??= new ChangeSocket(NETLINK_ROUTE);
  const indexes = new Map([...new Set(changes.map(({ link }) => link))].map((link) => [link, indexOfLink(link)]));
  const failures = new Map<Change, string>();
  for (let start = 0; start < changes.length; start += BATCH) {
    const batch = changes.slice(start, start + BATCH);
    const refusals = await socket.send(
      batch.map((change) => messageOf(change, indexes.get(change.link)!, lifetimeSeconds)),
    );
    for (const [index, why] of refusals) failures.set(batch[index]!, why);
  }
  return failures;
}
