/**
 * The steps of a DHCP client. Each takes a lease's status and returns the next. A renewal is sent as the broadcast
 * DHCPREQUEST of INIT-REBOOT (RFC 2131, 3.2), as the reply to a unicast renewal would go to the address's holder.
 */
import { randomInt } from 'node:crypto';
import type { BoundLease, DhcpLeaseSpec, DhcpLeaseStatus } from '../../api/dhcp-lease.ts';
import { type Address, parseAddress } from '../../api/values/address.ts';
import { unanswered } from '../../core/dhcp/schedule.ts';
import type { HostLink } from '../linux/inventory.ts';
import { MESSAGE, type DhcpReply } from './frames.ts';
import { ask, findUser, tell } from './wire.ts';

/** How long to wait for a reply. It allows for one retransmission. */
const WAIT_MS = 8000;
/** Even a lease that seems expired gets one try, as its last agent may have renewed it without reporting that. */
const LEAST_WAIT_MS = 1000;

export interface DhcpIdentity {
  spec: DhcpLeaseSpec;
  link: HostLink;
}

type Offer = Pick<DhcpReply, 'id' | 'address' | 'server'>;

const newId = (): number => randomInt(2 ** 32);
const noServerMessage = ({ name }: HostLink): string => `no DHCP server on ${name} answers`;
const isAck = ({ type, leaseSeconds }: DhcpReply): boolean => type === MESSAGE.ack && !!leaseSeconds;
const nakMessage = ({ server, text }: DhcpReply): string =>
  `the server ${server.text} refuses it${text ? ` (${text})` : ''}`;

/** The lease that a DHCPACK grants. Times count from the request, and T1 and T2 default as in RFC 2131, 4.4.5. */
export function boundBy({ address, server, via, leaseSeconds = 0, ...times }: DhcpReply, askedAt: number): BoundLease {
  const before = (limit: number, given: number | undefined, share: number): number =>
    given && given < limit ? given : Math.min(limit, leaseSeconds * share);
  const rebind = before(leaseSeconds, times.rebindSeconds, 0.875);
  const at = (seconds: number): string => new Date(askedAt + seconds * 1000).toISOString();
  return {
    address: address.text,
    server: server.text,
    via,
    renewAt: at(before(rebind, times.renewSeconds, 0.5)),
    rebindAt: at(rebind),
    expiresAt: at(leaseSeconds),
  };
}

/**
 * Sends a DHCPDISCOVER and returns the first offer. With several servers that need not be the best, so a client that
 * `insists` first waits for an offer of `wanted`.
 */
async function discover(
  { spec, link }: DhcpIdentity,
  wanted: Address | undefined,
  insists: boolean,
  waitMs: number,
): Promise<DhcpReply | undefined> {
  let first: DhcpReply | undefined;
  const isGood = (reply: DhcpReply): boolean => {
    if (reply.type !== MESSAGE.offer) return false;
    first ??= reply;
    return !insists || reply.address.text === wanted?.text;
  };
  return (await ask(link, { type: 'discover', id: newId(), client: spec, wanted }, isGood, waitMs)) ?? first;
}

function accept(
  { spec, link }: DhcpIdentity,
  { id, address, server }: Offer,
  waitMs: number,
): Promise<DhcpReply | undefined> {
  const isAnswer = (reply: DhcpReply): boolean =>
    reply.server.text === server.text &&
    (reply.type === MESSAGE.nak || (isAck(reply) && reply.address.text === address.text));
  return ask(link, { type: 'request', id, client: spec, wanted: address, server }, isAnswer, waitMs);
}

/**
 * Requests an address that the cluster is using, as if the server had offered it. A server that has lost its records
 * would never offer it, as it first pings the address and the VIP answers. A DHCPNAK here says nothing about the lease.
 */
async function reclaim(
  client: DhcpIdentity,
  address: Address,
  server: Address,
  waitMs: number,
): Promise<DhcpReply | undefined> {
  const reply = await accept(client, { id: newId(), address, server }, waitMs);
  return reply && isAck(reply) ? reply : undefined;
}

/** Gets a new lease. `isOurs` says whether the cluster already has an address, so that its own nodes may answer ARP. */
export async function acquire(
  client: DhcpIdentity,
  { lost }: DhcpLeaseStatus,
  isOurs: (address: Address) => boolean,
): Promise<DhcpLeaseStatus> {
  const { spec, link } = client;
  const wanted = parseAddress(spec.address ?? lost?.address ?? '');
  const offer = await discover(client, wanted, !!spec.address, WAIT_MS);
  if (!offer) return { lost, failure: `${noServerMessage(link)}, or none has an address left` };
  const { address, server } = offer;
  const askedAt = Date.now();
  if (spec.address && spec.address !== address.text) {
    const grant = wanted && !lost && isOurs(wanted) && (await reclaim(client, wanted, server, WAIT_MS));
    if (grant) return { bound: boundBy(grant, askedAt) };
    return { lost: { address: spec.address, cause: `the server ${server.text} offers another address` } };
  }

  const reply = await accept(client, offer, WAIT_MS);
  if (!reply || !isAck(reply))
    return { lost, failure: `the server ${server.text} offers ${address.text}, and then does not grant it` };
  const user = isOurs(address) ? undefined : await findUser(link, address);
  if (!user) return { bound: boundBy(reply, askedAt), lost: lost?.address === address.text ? undefined : lost };
  tell(link, { type: 'decline', id: newId(), client: spec, wanted: address, server });
  return { lost, failure: `the server ${server.text} gave ${address.text}, which ${user} has already` };
}

export async function renew(
  client: DhcpIdentity,
  bound: BoundLease,
  lost: DhcpLeaseStatus['lost'],
): Promise<DhcpLeaseStatus> {
  const { spec, link } = client;
  const [askedAt, wanted, server] = [Date.now(), parseAddress(bound.address), parseAddress(bound.server)];
  const isRebinding = askedAt >= Date.parse(bound.rebindAt);
  const waitMs = (): number =>
    Math.max(LEAST_WAIT_MS, Math.min(WAIT_MS, (Date.parse(bound.expiresAt) - Date.now()) / 2));
  const isAnswer = (reply: DhcpReply): boolean =>
    (isRebinding || reply.server.text === bound.server) &&
    (reply.type === MESSAGE.nak || (isAck(reply) && reply.address.text === bound.address));
  let reply = await ask(link, { type: 'request', id: newId(), client: spec, wanted }, isAnswer, waitMs());
  // A server that has lost its records ignores or refuses that request.
  if (!reply && wanted && server) reply = await reclaim(client, wanted, server, waitMs());
  if (reply ? !isAck(reply) : isRebinding) {
    const offer = await discover(client, wanted, !reply, waitMs());
    if (offer?.address.text === bound.address) reply = (await accept(client, offer, waitMs())) ?? reply;
    else if (offer && !reply)
      return unanswered({ bound, lost }, `the server ${offer.server.text} now offers another address`, Date.now());
  }
  if (reply)
    return isAck(reply)
      ? { bound: boundBy(reply, askedAt), lost }
      : { lost: { address: bound.address, cause: nakMessage(reply) } };
  return unanswered({ bound, lost }, noServerMessage(link), Date.now());
}

export function release({ spec, link }: DhcpIdentity, { address, server, via }: BoundLease): void {
  const from = parseAddress(address);
  if (from)
    tell(link, { type: 'release', id: newId(), client: spec, server: parseAddress(server), direct: { from, via } });
}
