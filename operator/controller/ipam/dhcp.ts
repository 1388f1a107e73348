/** DHCP as an address source. The controller is not on the LAN, so each record is a DhcpLease that an agent acts on. */
import type { DhcpLease } from '../../api/dhcp-lease.ts';
import { Kinds } from '../../api/kinds.ts';
import { parseAddress } from '../../api/values/address.ts';
import { identityOf, leaseNameOf } from '../../core/dhcp/identity.ts';
import { same } from '../../lib/same.ts';
import type { Context } from '../context.ts';
import { type AddressSource, type ReservationRequest, type Reservation, SourceError } from './address-source.ts';

function reservationOf({ metadata, spec, status }: DhcpLease): Reservation | undefined {
  const { bound, failure } = status ?? {};
  const address = parseAddress(bound?.address ?? '');
  if (!bound || address?.family !== 'IPv4') return undefined;
  const message = `${address.text} keeps serving until its lease ends at ${bound.expiresAt}, but ${failure}`;
  // The id includes the address, because the same client with another address counts as another record.
  const id = `${metadata.name}/${address.text}`;
  return { id, key: spec.key, address, warning: failure ? { reason: 'LeaseNotRenewed', message } : undefined };
}

/** The parts of a DhcpLease whose change is worth a notification. A renewal changes none of them. */
const watchedFieldsOf = (lease: DhcpLease | undefined): unknown =>
  lease && [reservationOf(lease), lease.status?.failure, lease.status?.lost];

export class Dhcp implements AddressSource {
  readonly #pool: string;
  readonly #context: Context;

  constructor(pool: string, context: Context) {
    this.#pool = pool;
    this.#context = context;
  }

  /** Throws until the lease is bound, instead of waiting, so that a slow server holds up no other request. */
  async allocate({ key, address, namespace, name }: ReservationRequest): Promise<Reservation> {
    const { cluster, client } = this.#context;
    const metadata = { name: leaseNameOf(key) };
    let lease = cluster.dhcpLeases.get(metadata.name);
    if (!lease || lease.spec.address !== address?.text) {
      const link = cluster.inventory.pools.named(this.#pool)?.spec.interface;
      const own = lease?.spec ?? { ...identityOf(key, { namespace, name }), pool: this.#pool, interface: link };
      const draft = { metadata: lease?.metadata ?? metadata, spec: { ...own, address: address?.text } };
      lease = await (lease ? client.replace(Kinds.dhcpLease, draft) : client.create(Kinds.dhcpLease, draft));
      cluster.dhcpLeases.learn(lease);
    }
    const [reservation, { lost, failure } = {}] = [reservationOf(lease), lease.status];
    if (reservation) return reservation;
    if (failure) throw new SourceError('SourceUnavailable', `pool ${this.#pool} has got no lease, as ${failure}`);
    if (address && lost?.address === address.text)
      throw new SourceError('AddressNotInPool', `pool ${this.#pool} cannot lease ${address.text}: ${lost.cause}`);
    throw new SourceError('Reserving', `waiting for the DHCP server of pool ${this.#pool}`);
  }

  /** The server is told nothing of a request's details, so this only finds the record. */
  async update(id: string): Promise<Reservation | undefined> {
    return (await this.list()).find((reservation) => reservation.id === id);
  }

  /** Deletes the DhcpLease. The agent sees that, and releases the address at the server. */
  async release({ id, key }: Reservation): Promise<void> {
    const lease = this.#context.cluster.dhcpLeases.get(leaseNameOf(key));
    if (lease && reservationOf(lease)?.id === id) await this.#context.client.delete(Kinds.dhcpLease, lease);
  }

  list(): Promise<Reservation[]> {
    return Promise.resolve(this.#leases.flatMap((lease) => reservationOf(lease) ?? []));
  }

  check(): Promise<void> {
    const failures = this.#leases.map(({ status }) => status?.failure);
    return failures[0] && failures.every(Boolean)
      ? Promise.reject(new SourceError('SourceUnavailable', failures[0]))
      : Promise.resolve();
  }

  async abandon(isOrdered: (key: string) => boolean): Promise<void> {
    const { cluster, client } = this.#context;
    for (const lease of this.#leases) {
      // Keep a DhcpLease that a VipBinding uses: it tells that VipBinding's claims that their address is lost.
      const isNeeded = isOrdered(lease.spec.key) || cluster.bindingsOnLease(lease.metadata.name).length > 0;
      if (!isNeeded && !reservationOf(lease)) await client.delete(Kinds.dhcpLease, lease);
    }
  }

  watch(listener: (key: string) => void): void {
    this.#context.cluster.dhcpLeases.onChange((_, now, before) => {
      const { pool, key } = (now ?? before)!.spec;
      if (pool === this.#pool && !same(watchedFieldsOf(now), watchedFieldsOf(before))) listener(key);
    });
  }

  get #leases(): DhcpLease[] {
    return this.#context.cluster.dhcpLeases.values().filter(({ spec }) => spec.pool === this.#pool);
  }
}
