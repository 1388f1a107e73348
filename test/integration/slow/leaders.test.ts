import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { shownAddresses } from '../../../operator/api/requests/service-request.ts';
import { echoPod, exposed, service } from '../../lab/clients/objects.ts';
import { until } from '../../lab/shell.ts';
import { api, converge, leader, startController, stopControllers, useController } from '../fixture.ts';

/** Creates objects in five waves. In the midst of each, the leader is killed or, once, paused past its Lease. */
async function createUnderFire(count, create) {
  startController();
  for (let wave = 0; wave < 5; wave++) {
    const victim = await leader();
    const bindings = async () => (await api.list('claim')).filter(({ status }) => status).length;
    const before = await bindings();
    const creating = Promise.all(Array.from({ length: count / 5 }, (_, index) => create(wave * (count / 5) + index)));
    await until('the leader to be at work', async () => (await bindings()) > before);
    if (wave === 2) {
      process.kill(victim.pid, 'SIGSTOP');
      const holder = async () => (await api.get('lease', 'kube-system/berth-controller')).spec.holderIdentity;
      const deposed = await holder();
      await until('another leader', async () => (await holder()) !== deposed);
      await sleep(200);
      process.kill(victim.pid, 'SIGCONT');
      await until('the paused one to stand down', () => !victim.leads());
    } else {
      await victim.stop('SIGKILL');
      startController();
    }
    await creating;
  }
}

/** Records every value that each object of a kind ever shows. */
async function record(kind, signal, valueOf) {
  const seen = new Map();
  (await api.follow(kind, signal)).onChange((key, object) => {
    const value = object && valueOf(object);
    if (value || (object && seen.has(key))) seen.set(key, (seen.get(key) ?? new Set()).add(value));
  });
  return seen;
}

describe('while leaders are killed and paused', () => {
  useController(['10.7.0.0/24']);
  let stop;
  beforeEach(() => void (stop = new AbortController()));
  afterEach(() => (stop.abort(), stopControllers()));

  it('200 Services get 200 distinct addresses, none of which ever changes', async () => {
    const seen = await record('service', stop.signal, (object) => shownAddresses(object)[0]?.text);
    await createUnderFire(200, (index) => api.create('service', `s${index}`, service({}, { selector: undefined })));
    await until('200 addresses', () => seen.size === 200);
    await converge();
    const values = [...seen.values()].flatMap((each) => [...each]);
    expect([values.length, new Set(values).size]).to.deep.equal([200, 200]);
    expect((await api.list('binding')).map(({ spec }) => spec.address)).to.have.members(values);
  });

  it('no published port of 200 pods changes or collides, and all are free once the pods are gone', async () => {
    await api.patch('pool', 'lan', { spec: { podsPerAddress: 80 } });
    const seen = await record('pod', stop.signal, ({ metadata }) => metadata.annotations['berth.dev/endpoints']);
    await createUnderFire(200, async (index) => {
      await api.create('pod', `p${index}`, echoPod('', exposed('7777-7778/UDP')));
      await api.patch('pod', `p${index}`, { status: { podIPs: [{ ip: `10.244.1.${index + 1}` }] } }, 'status');
    });
    await until('200 endpoints', () => seen.size === 200);
    await converge();
    const sockets = [...seen.values()].flatMap((each) =>
      [...each].flatMap((text) => JSON.parse(text).map(({ address, port }) => `${address}:${port}`)),
    );
    expect([sockets.length, new Set(sockets).size]).to.deep.equal([400, 400]);

    await api.clear(['pod']);
    await until('an empty pool', async () =>
      expect((await api.get('pool', 'lan')).status.ipv4).to.include({ used: '0', portsUsed: 0 }),
    );
  });
});
