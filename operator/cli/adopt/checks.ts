/** What `berth adopt` waits for between its steps. */
import { once } from 'node:events';
import { connect } from 'node:net';
import pLimit from 'p-limit';
import { usesL2 } from '../../api/bgp.ts';
import { findCondition } from '../../api/conditions.ts';
import { Kinds } from '../../api/kinds.ts';
import { keyOf, type Service } from '../../api/kubernetes.ts';
import type { Reason } from '../../api/reasons.ts';
import { shownAddresses } from '../../api/requests/service-request.ts';
import { bindingName } from '../../api/values/address.ts';
import { sleep } from '../../lib/waiting.ts';
import type { Connection } from '../connection.ts';

const POLL_MS = 50;
const CONNECT_MS = 1000;
export const AT_ONCE = 16;
/** Reasons that do not block a move, since no load balancer can serve a Service that has no pods. */
const IDLE: Reason[] = ['NoEndpoints', 'NoLocalEndpoints'];

/** Returns why a Service has not reached the awaited state, or undefined once it has. */
export type WaitCondition = (service: Service) => Promise<string | undefined>;

export async function awaitAll(services: Service[], check: WaitCondition, timeoutMs: number): Promise<void> {
  const awaitOne = async (service: Service): Promise<void> => {
    const deadline = performance.now() + timeoutMs;
    for (let why; (why = await check(service)); await sleep(POLL_MS))
      if (performance.now() > deadline) throw new Error(`${keyOf(service.metadata)}: ${why}`);
  };
  await pLimit(AT_ONCE).map(services, awaitOne);
}

export const isReady =
  ({ client }: Connection): WaitCondition =>
  async (service) => {
    const { status } = (await client.get(Kinds.claim, service.metadata)) ?? {};
    const ready = findCondition(status?.conditions, 'Ready');
    if (!ready) return 'Berth has not taken it up; berth doctor says whether its controller runs this version';
    const has = shownAddresses(service).every(({ text }) => status?.addresses?.some(({ address }) => address === text));
    return has && (ready.status === 'True' || IDLE.includes(ready.reason as Reason)) ? undefined : ready.message;
  };

/**
 * Passes once Berth can take over. At layer 2, no node takes an address while another machine answers for it, so it is
 * enough that nodes are assigned to the address.
 */
export const isStandingBy =
  (connection: Connection): WaitCondition =>
  async (service) => {
    const why = await isReady(connection)(service);
    for (const address of why ? shownAddresses(service) : []) {
      const { spec } = (await connection.client.get(Kinds.binding, { name: bindingName(address) })) ?? {};
      const isOwn = spec?.claims?.some(({ claim }) => claim === keyOf(service.metadata));
      if (!isOwn || !usesL2(spec!) || !spec?.nodes[0]) return why;
    }
    return undefined;
  };

export const isReleased =
  ({ client }: Connection): WaitCondition =>
  async (service) => {
    for (const address of shownAddresses(service))
      if (await client.get(Kinds.binding, { name: bindingName(address) })) return `Berth still has ${address.text}`;
    return undefined;
  };

/** Connects from this machine to the Service's first TCP port, on each of its addresses. */
export const answers: WaitCondition = async (service) => {
  const port = service.spec.ports?.find(({ protocol }) => protocol === 'TCP')?.port;
  if (!port) return 'it has no TCP port';
  for (const { text: host } of shownAddresses(service)) {
    const socket = connect({ host, port });
    const isOpen = await once(socket, 'connect', { signal: AbortSignal.timeout(CONNECT_MS) }).catch(() => undefined);
    socket.destroy();
    if (!isOpen) return `${host} answered on port ${port} before, and does not now`;
  }
  return undefined;
};

export const reachableServices = async (services: Service[]): Promise<Service[]> =>
  (await pLimit(AT_ONCE).map(services, async (service) => ((await answers(service)) ? [] : service))).flat();
