/** NetBox's REST API. A record is an IP address whose description ends in Berth's key. */
import * as z from 'zod/mini';
import { type Address, addressOf, contains, parsePrefixed, type Prefixed, subnetOf } from '../../api/values/address.ts';
import type { OutsideSource } from '../../api/pool.ts';
import { quote, someOf } from '../../api/values/text.ts';
import { type AddressSource, type ReservationRequest, type Reservation, SourceError } from './address-source.ts';
import { type Call, type HttpEndpoint, Http } from './http.ts';

const ADDRESSES = '/api/ipam/ip-addresses/';
const PAGE_SIZE = 250;
/** How long the prefixes are cached, and so how soon a newly tagged one is found. */
const PREFIXES_MS = 15_000;
/** A description holds 200 characters, and the key takes up to 100. */
const LONGEST_OWNER = 100;

const identified = z.object({ id: z.number() });
const addressSchema = z.extend(identified, { address: z.string(), description: z.string() });
const prefixSchema = z.extend(identified, { prefix: z.string(), vrf: z.nullable(identified) });

type NetboxSettings = NonNullable<OutsideSource['netbox']>;
type NetboxAddress = z.infer<typeof addressSchema>;
type NetboxPrefix = Prefixed & { id: number; text: string; vrf?: number };

const markOf = (key: string): string => `(berth ${key}`;
const keyIn = ({ description }: NetboxAddress): string => /\(berth (\S+)\)/.exec(description)?.[1] ?? '';
const descriptionOf = ({ namespace, name, key }: ReservationRequest): string =>
  `${[namespace, name].filter(Boolean).join('/').slice(0, LONGEST_OWNER)} ${markOf(key)})`;

export class NetBox implements AddressSource {
  readonly #http: Http;
  readonly #settings: NetboxSettings;
  #scope?: { prefixes: NetboxPrefix[]; tenant?: number; readAt: number };

  constructor(settings: NetboxSettings, endpoint: HttpEndpoint) {
    this.#settings = settings;
    this.#http = new Http(endpoint, (token) => (token.startsWith('nbt_') ? 'Bearer' : 'Token'));
  }

  async check(): Promise<void> {
    await this.#readScope();
  }

  async allocate(request: ReservationRequest): Promise<Reservation> {
    const { address, family, key, cluster } = request;
    const { title } = this.#http;
    const { prefixes: all, tenant } = await this.#readScope();
    const prefixes = all.filter((prefix) =>
      address ? contains(subnetOf(prefix), address) : prefix.address.family === family,
    );
    if (!prefixes[0])
      throw new SourceError(
        address ? 'AddressNotInPool' : 'NoPool',
        `${title} has no prefix for ${address?.text ?? family}`,
      );
    // NetBox's POST is not idempotent, so first look for a record from an earlier attempt.
    const [own] = await this.list(cluster, key);
    if (own) return own;

    const body = { status: 'active', description: descriptionOf(request), tenant };
    if (address) return this.#create(address, prefixes[0], body);
    for (const { id } of prefixes) {
      const reply = await this.#http.call({
        method: 'POST',
        path: `/api/ipam/prefixes/${id}/available-ips/`,
        body,
        expected: [409],
      });
      if (reply.status !== 409) return this.#reservationOf(reply.read(addressSchema));
    }
    throw new SourceError(
      'PoolExhausted',
      `${title} has no free address in ${someOf(prefixes.map(({ text }) => text))}; add a prefix or free one`,
    );
  }

  async update(id: string, request: ReservationRequest): Promise<Reservation | undefined> {
    const entry = await this.#readOwn(id, request.key);
    const description = descriptionOf(request);
    if (entry && entry.description !== description)
      await this.#http.call({ method: 'PATCH', path: `${ADDRESSES}${id}/`, body: { description } });
    return entry && this.#reservationOf(entry);
  }

  async release({ id, key }: Reservation): Promise<void> {
    if (await this.#readOwn(id, key))
      await this.#http.call({ method: 'DELETE', path: `${ADDRESSES}${id}/`, expected: [404] });
  }

  async list(_cluster: string, keyPrefix: string): Promise<Reservation[]> {
    const entries = await this.#all(ADDRESSES, { description__ic: markOf(keyPrefix) }, addressSchema);
    return entries.filter((entry) => keyIn(entry).startsWith(keyPrefix)).map((entry) => this.#reservationOf(entry));
  }

  async #create(address: Address, { prefixLength, vrf }: NetboxPrefix, fields: object): Promise<Reservation> {
    const inUse = (why: string): SourceError =>
      new SourceError('AddressInUse', `${this.#http.title} ${why}; delete that record, or ask for another address`);
    // A VRF may allow duplicates, so NetBox's own check is not enough.
    const [other] = await this.#all(ADDRESSES, { address: address.text, vrf_id: vrf ?? 'null' }, addressSchema);
    if (other) throw inUse(`already has ${address.text}, as record ${other.id}`);
    const body = { ...fields, vrf, address: `${address.text}/${prefixLength}` };
    const reply = await this.#http.call({ method: 'POST', path: ADDRESSES, body, expected: [400] });
    if (reply.status === 400) throw inUse(`refused ${address.text}: ${reply.excerpt}`);
    return this.#reservationOf(reply.read(addressSchema));
  }

  /** Reads a record if it still has Berth's key. Once somebody removes the key, the record is no longer Berth's. */
  async #readOwn(id: string, key: string): Promise<NetboxAddress | undefined> {
    const reply = await this.#http.call({
      method: 'GET',
      path: `${ADDRESSES}${encodeURIComponent(id)}/`,
      expected: [404],
    });
    const entry = reply.status === 404 ? undefined : reply.read(addressSchema);
    return entry && keyIn(entry) === key ? entry : undefined;
  }

  /** Drops the record's mask, which is that of NetBox's prefix. The pool decides the prefix length on the interface. */
  #reservationOf(entry: NetboxAddress): Reservation {
    return { id: String(entry.id), key: keyIn(entry), address: this.#http.addressIn(entry.address).address };
  }

  async #readScope(): Promise<{ prefixes: NetboxPrefix[]; tenant?: number }> {
    if (this.#scope && performance.now() - this.#scope.readAt < PREFIXES_MS) return this.#scope;
    const { tag, prefixes: cidrs = [], vrf: vrfName, tenant: slug } = this.#settings;
    const vrf = vrfName ? await this.#idOf('VRF', '/api/ipam/vrfs/', 'name', vrfName) : undefined;
    const tenant = slug ? await this.#idOf('tenant', '/api/tenancy/tenants/', 'slug', slug) : undefined;
    const canonical = cidrs
      .flatMap((text) => parsePrefixed(text) ?? [])
      .map((cidr) => `${addressOf(cidr.address.family, subnetOf(cidr).first).text}/${cidr.prefixLength}`);
    const queries = tag
      ? [{ tag, vrf_id: vrf, tenant_id: tenant }]
      : canonical.map((prefix) => ({ prefix, vrf_id: vrf ?? 'null' }));
    const prefixes: NetboxPrefix[] = [];
    for (const query of queries) {
      const found = await this.#all('/api/ipam/prefixes/', query, prefixSchema);
      prefixes.push(
        ...found.map(({ id, prefix, vrf: table }) => ({
          id,
          text: prefix,
          vrf: table?.id,
          ...this.#http.addressIn(prefix),
        })),
      );
    }
    if (prefixes.length === 0)
      throw new SourceError(
        'SourceRefused',
        `${this.#http.title} has no prefix ${tag ? `with the tag ${quote(tag)}` : someOf(canonical)}; check vrf and tenant too`,
      );
    this.#scope = { prefixes, tenant, readAt: performance.now() };
    return this.#scope;
  }

  async #idOf(what: string, path: string, field: string, value: string): Promise<number> {
    const [only, another] = await this.#all(path, { [field]: value }, identified);
    if (only && !another) return only.id;
    throw new SourceError(
      'SourceRefused',
      `${this.#http.title} has ${only ? 'more than one' : 'no'} ${what} with the ${field} ${quote(value)}`,
    );
  }

  /**
   * Lists all results, paging by id. Paging by offset would skip a record if an earlier one is deleted meanwhile, and
   * the `next` URL may name another host.
   */
  async #all<T extends { id: number }>(path: string, filters: Call['query'], item: z.ZodMiniType<T>): Promise<T[]> {
    const found: T[] = [];
    for (;;) {
      const last = found.at(-1)?.id ?? 0;
      const query = { ...filters, ordering: 'id', id__gt: last, limit: PAGE_SIZE };
      const { results, next } = (await this.#http.call({ method: 'GET', path, query })).read(
        z.object({ results: z.array(item), next: z.nullable(z.string()) }),
      );
      found.push(...results);
      if (!next) return found;
      if ((found.at(-1)?.id ?? 0) <= last)
        throw new SourceError('BadReply', `${this.#http.title} sends the same page again`);
    }
  }
}
