// Services and pods that come and go during a soak. Each must get to answer, and keep what it was given to itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { hasStatus } from '../../operator/kube/client.ts';
import { api, BOTH } from '../e2e/fixture.ts';
import { NODES } from '../lab/cluster/network.ts';
import { echoPod, exposed, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { ask } from '../lab/clients/traffic.ts';
import { randomStream } from './random.ts';

const SLOTS = { service: 6, pod: 2 };
const LIFE_MS = [3000, 30_000];

const BODIES = {
  service: (random) =>
    random.pick([
      service(),
      service({}, BOTH),
      service({}, { externalTrafficPolicy: 'Local' }),
      service({}, { loadBalancerSourceRanges: ['192.0.2.0/24'] }),
      service({ forwarding: 'Auto' }, BOTH),
      service({ forwarding: 'NAT' }),
      service({ 'stickiness-method': 'SourceBased' }),
    ]),
  pod: (random) => echoPod(random.pick(NODES), exposed(random.pick(['7777/UDP', '7777/TCPUDP,7778']))),
};

/** Repeats a request through an outage. An earlier attempt may have got through. */
const insist = (what, request, doneStatus) =>
  until(what, () =>
    request().then(
      () => true,
      (error) => hasStatus(error, doneStatus) || Promise.reject(error),
    ),
  );

const endpointsOf = ({ status }) =>
  status.addresses.map(({ address }) => [
    address,
    status.listeners.find(({ protocol }) => protocol.includes('UDP')).port,
  ]);

export class Churn {
  lives = 0;
  #owners = new Map();
  #stop = new AbortController();
  #slots;

  constructor(seed, onBroken) {
    this.#slots = Object.entries(SLOTS).flatMap(([kind, count]) =>
      Array.from({ length: count }, async (_, slot) => {
        const random = randomStream(seed, `${kind} ${slot}`);
        // Names come round again, as a deleted object's traces must not stick to its successor.
        for (let life = 0; !this.#stop.signal.aborted; life++)
          await this.#live(kind, `${kind}-${slot}-${life % 2}`, random).catch((error) => onBroken(error.message));
      }),
    );
  }

  async stop() {
    this.#stop.abort();
    await Promise.all(this.#slots);
  }

  async #live(kind, name, random) {
    const [body, lifeMs] = [BODIES[kind](random), random.between(...LIFE_MS)];
    const claimName = kind === 'pod' ? `${name}.pod` : name;
    await insist(`${name} to be created`, () => api.create(kind, name, body), 409);
    try {
      const { uid } = (await until(name, () => api.get(kind, name))).metadata;
      await until(
        `a claim for ${name}`,
        async () => (await api.get('claim', claimName)).metadata.ownerReferences[0].uid === uid,
      );
      const endpoints = endpointsOf(await api.claimWith(claimName, 'Ready', 'Serving'));
      for (const [vip, port] of endpoints) {
        const other = this.#owners.get(`${vip} ${port}`);
        if (other) throw new Error(`${name} and ${other} both have ${vip} port ${port}`);
        this.#owners.set(`${vip} ${port}`, name);
        const { pod } = await until(`${name} to answer on ${vip}`, () => ask('udp', vip, port, 'hello', 300));
        if (kind === 'pod' ? pod !== name : !pod.startsWith('echo-')) throw new Error(`${pod} answered for ${name}`);
      }
      await sleep(lifeMs, undefined, { signal: this.#stop.signal }).catch(() => undefined);
      const last = endpointsOf(await until(claimName, () => api.get('claim', claimName)));
      if (String(last) !== String(endpoints)) throw new Error(`${name} went from ${endpoints} to ${last}`);
      this.lives++;
    } finally {
      for (const [endpoint, owner] of this.#owners) if (owner === name) this.#owners.delete(endpoint);
      await insist(`${name} to be deleted`, () => api.delete(kind, name), 404);
    }
  }
}
