/**
 * The steps of a DHCP client. Each takes a lease's status and returns the next. A renewal is the broadcast request of
 * a client that has restarted (RFC 2131, 3.2): the answer to the usual one would go to the node that holds the address.
 */
import { randomInt } from 'node:crypto';
import type { BoundLease, DhcpLeaseSpec, DhcpLeaseStatus } from '../../api/dhcp-lease.ts';
import { type Address, parseAddress } from '../../api/values/address.ts';
import { unanswered } from '../../core/dhcp/schedule.ts';
import type { HostLink } from '../linux/inventory.ts';
import { MESSAGE, type Reply } from './frames.ts';
import { ask, findUser, tell } from './wire.ts';

/** For the answers to two messages. */
const WAIT_MS = 8000;
/** Even a lease that seems to have run out gets one try, as its last agent may have renewed it unheard. */
const LEAST_WAIT_MS = 1000;

export interface Client {
  spec: DhcpLeaseSpec;
  link: HostLink;
}

type Offer = Pick<Reply, 'id' | 'address' | 'server'>;

const newId = (): number => randomInt(2 ** 32);
const silence = ({ name }: HostLink): string => `no DHCP server on ${name} answers`;
const isGrant = ({ type, leaseSeconds }: Reply): boolean => type === MESSAGE.ack && !!leaseSeconds;
const refusalIn = ({ server, text }: Reply): string =>
  `the server ${server.text} refuses it${text ? ` (${text})` : ''}`;

/** The times count from the question, and default to those of RFC 2131, 4.4.5. */
export function boundBy({ address, server, via, leaseSeconds = 0, ...times }: Reply, askedAt: number): BoundLease {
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

/** With several servers, the first offer need not be the best. If the client `insists`, it waits for one of `wanted`. */
async function discover(
  { spec, link }: Client,
  wanted: Address | undefined,
  insists: boolean,
  waitMs: number,
): Promise<Reply | undefined> {
  let first: Reply | undefined;
  const isGood = (reply: Reply): boolean => {
    if (reply.type !== MESSAGE.offer) return false;
    first ??= reply;
    return !insists || reply.address.text === wanted?.text;
  };
  return (await ask(link, { type: 'discover', id: newId(), client: spec, wanted }, isGood, waitMs)) ?? first;
}

function accept({ spec, link }: Client, { id, address, server }: Offer, waitMs: number): Promise<Reply | undefined> {
  const isAnswer = (reply: Reply): boolean =>
    reply.server.text === server.text &&
    (reply.type === MESSAGE.nak || (isGrant(reply) && reply.address.text === address.text));
  return ask(link, { type: 'request', id, client: spec, wanted: address, server }, isAnswer, waitMs);
}

/**
 * Asks a server for an address that the cluster is using, as if it had offered that. A server that has lost its records
 * would make no such offer, as it first pings the address and the VIP answers. A refusal of this says nothing of the lease.
 */
async function reclaim(client: Client, address: Address, server: Address, waitMs: number): Promise<Reply | undefined> {
  const reply = await accept(client, { id: newId(), address, server }, waitMs);
  return reply && isGrant(reply) ? reply : undefined;
}

/** `isOurs` tells an address that the cluster has already, for which one of its nodes may answer. */
export async function acquire(
  client: Client,
  { lost }: DhcpLeaseStatus,
  isOurs: (address: Address) => boolean,
): Promise<DhcpLeaseStatus> {
  const { spec, link } = client;
  const wanted = parseAddress(spec.address ?? lost?.address ?? '');
  const offer = await discover(client, wanted, !!spec.address, WAIT_MS);
  if (!offer) return { lost, failure: `${silence(link)}, or none has an address left` };
  const { address, server } = offer;
  const askedAt = Date.now();
  if (spec.address && spec.address !== address.text) {
    const grant = wanted && !lost && isOurs(wanted) && (await reclaim(client, wanted, server, WAIT_MS));
    if (grant) return { bound: boundBy(grant, askedAt) };
    return { lost: { address: spec.address, cause: `the server ${server.text} offers another address` } };
  }

  const reply = await accept(client, offer, WAIT_MS);
  if (!reply || !isGrant(reply))
    return { lost, failure: `the server ${server.text} offers ${address.text}, and then does not grant it` };
  const user = isOurs(address) ? undefined : await findUser(link, address);
  if (!user) return { bound: boundBy(reply, askedAt), lost: lost?.address === address.text ? undefined : lost };
  tell(link, { type: 'decline', id: newId(), client: spec, wanted: address, server });
  return { lost, failure: `the server ${server.text} gave ${address.text}, which ${user} has already` };
}

export async function renew(
  client: Client,
  bound: BoundLease,
  lost: DhcpLeaseStatus['lost'],
): Promise<DhcpLeaseStatus> {
  const { spec, link } = client;
  const [askedAt, wanted, server] = [Date.now(), parseAddress(bound.address), parseAddress(bound.server)];
  const isRebinding = askedAt >= Date.parse(bound.rebindAt);
  const waitMs = (): number =>
    Math.max(LEAST_WAIT_MS, Math.min(WAIT_MS, (Date.parse(bound.expiresAt) - Date.now()) / 2));
  const isAnswer = (reply: Reply): boolean =>
    (isRebinding || reply.server.text === bound.server) &&
    (reply.type === MESSAGE.nak || (isGrant(reply) && reply.address.text === bound.address));
  let reply = await ask(link, { type: 'request', id: newId(), client: spec, wanted }, isAnswer, waitMs());
  // A server that has lost its records ignores or refuses that request.
  if (!reply && wanted && server) reply = await reclaim(client, wanted, server, waitMs());
  if (reply ? !isGrant(reply) : isRebinding) {
    const offer = await discover(client, wanted, !reply, waitMs());
    if (offer?.address.text === bound.address) reply = (await accept(client, offer, waitMs())) ?? reply;
    else if (offer && !reply)
      return unanswered({ bound, lost }, `the server ${offer.server.text} now offers another address`, Date.now());
  }
  if (reply)
    return isGrant(reply)
      ? { bound: boundBy(reply, askedAt), lost }
      : { lost: { address: bound.address, cause: refusalIn(reply) } };
  return unanswered({ bound, lost }, silence(link), Date.now());
}

export function release({ spec, link }: Client, { address, server, via }: BoundLease): void {
  const from = parseAddress(address);
  if (from)
    tell(link, { type: 'release', id: newId(), client: spec, server: parseAddress(server), direct: { from, via } });
}
