/** The client for a provisioner, which is a server that implements config/provisioner/openapi.yaml. */
import * as z from 'zod/mini';
import type { Family } from '../../api/values/address.ts';
import { type AddressSource, type ReservationRequest, type Reservation, SourceError } from './address-source.ts';
import { type HttpEndpoint, Http } from './http.ts';

const PATH = '/v1/addresses';
/** Ends a list whose cursor loops. */
const MOST_PAGES = 1000;

const fields = {
  id: z.string().check(z.regex(/^\w[\w.:/@-]{0,199}$/)),
  address: z.string(),
  node: z.nullish(z.string().check(z.regex(/^[a-z\d.-]{0,253}$/))),
};
const recordSchema = z.object(fields);
const pageSchema = z.object({ items: z.array(z.object({ ...fields, key: z.string() })), next: z.nullish(z.string()) });

const bodyOf = (request: ReservationRequest): object => ({ ...request, address: request.address?.text });
const pathOf = (id: string): string => `${PATH}/${encodeURIComponent(id)}`;

export class Provisioner implements AddressSource {
  readonly #http: Http;

  constructor(endpoint: HttpEndpoint) {
    this.#http = new Http(endpoint, () => 'Bearer');
  }

  async allocate(request: ReservationRequest): Promise<Reservation> {
    const { address, family, key } = request;
    const reply = await this.#http.call({ method: 'POST', path: PATH, body: bodyOf(request), expected: [409, 422] });
    const said = (what: string): string => `${this.#http.title} ${what}: ${reply.excerpt}`;
    if (reply.status === 409 && address)
      throw new SourceError('AddressInUse', said(`has given ${address.text} to somebody else`));
    if (reply.status === 409) throw new SourceError('PoolExhausted', said(`has no free ${family} address`));
    if (reply.status === 422)
      throw new SourceError(address ? 'AddressNotInPool' : 'NoPool', said(`does not serve ${address?.text ?? family}`));
    return this.#reservationOf({ ...reply.read(recordSchema), key }, family);
  }

  async update(id: string, request: ReservationRequest): Promise<Reservation | undefined> {
    const reply = await this.#http.call({ method: 'PUT', path: pathOf(id), body: bodyOf(request), expected: [404] });
    return reply.status === 404
      ? undefined
      : this.#reservationOf({ ...reply.read(recordSchema), id, key: request.key });
  }

  async release({ id }: Reservation): Promise<void> {
    await this.#http.call({ method: 'DELETE', path: pathOf(id), expected: [404] });
  }

  async list(cluster: string, keyPrefix: string): Promise<Reservation[]> {
    const found: Reservation[] = [];
    for (let page = 0, cursor: string | undefined; page < MOST_PAGES; page++) {
      const { items, next } = (await this.#http.call({ method: 'GET', path: PATH, query: { cluster, cursor } })).read(
        pageSchema,
      );
      found.push(...items.filter(({ key }) => key.startsWith(keyPrefix)).map((item) => this.#reservationOf(item)));
      if (!next) return found;
      cursor = next;
    }
    throw new SourceError('BadReply', `${this.#http.title} lists more than ${MOST_PAGES} pages`);
  }

  #reservationOf(
    { id, key, address, node }: z.infer<typeof recordSchema> & { key: string },
    family?: Family,
  ): Reservation {
    return { id, key, node: node || undefined, ...this.#http.addressIn(address, family) };
  }
}
