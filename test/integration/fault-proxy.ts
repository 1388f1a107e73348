// Stands between the controller and an outside source, and makes the source, the network or the controller fail.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { inParallel } from '../lab/clients/api.ts';
import { service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { api, apply, restartController, stopControllers } from './fixture.ts';

export const setSecret = (stringData) =>
  apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'ipam', namespace: 'berth-system' }, stringData });

/** `proxy.intercept(request, response, pass)` replaces the forwarding; `pass` returns a function that sends the reply. */
export async function startFaultProxy(upstream, makeServer = createServer) {
  const proxy = { calls: [], intercept: undefined };
  const handle = async (request, response) => {
    const { method, url, headers } = request;
    const body = await buffer(request);
    proxy.calls.push({ method, url, at: performance.now(), body: body.toString() });
    const pass = async () => {
      const forwarded = { authorization: headers.authorization ?? '', 'content-type': 'application/json' };
      const reply = await fetch(upstream + url, {
        method,
        headers: forwarded,
        body: body.length > 0 ? body : undefined,
      });
      const text = await reply.text();
      return () => response.writeHead(reply.status).end(text);
    };
    await (proxy.intercept ? proxy.intercept(request, response, pass) : (await pass())());
  };
  const server = makeServer((request, response) => void handle(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  proxy.url = `${makeServer === createServer ? 'http' : 'https'}://127.0.0.1:${server.address().port}`;
  proxy.close = () => server.close().closeAllConnections();
  return proxy;
}

async function crash() {
  await stopControllers('SIGKILL');
  // The holder is known to be dead, so the next one need not wait for its Lease.
  await api.delete('lease', 'kube-system/berth-controller');
  await restartController();
}

const FAULTS = {
  'killed before': () => crash(),
  'killed after': (pass) => pass().then(crash),
  'reply lost': (pass) => pass(),
};

/** Brings each fault twice on each kind of call, with a good call in between. Returns the faults that are still due. */
function injectFaults(proxy, methods) {
  const due = [1, 2].flatMap(() =>
    methods.flatMap((method) => Object.keys(FAULTS).map((fault) => ({ method, fault }))),
  );
  let [busy, spared] = [false, false];
  proxy.intercept = async ({ method, socket }, response, pass) => {
    // If calls went through during a fault, none might be left for the later faults.
    while (busy) await sleep(10);
    if (socket.destroyed) return;
    const index = spared ? due.findIndex((each) => each.method === method) : -1;
    spared = index < 0;
    if (index < 0) return (await pass())();
    busy = true;
    await FAULTS[due[index].fault](pass).finally(() => (busy = false));
    due.splice(index, 1);
    response.destroy();
  };
  return due;
}

/** `records` lists the source's addresses for the pool that is behind the proxy. `updates` is whether it hears of edits. */
export async function expectNoLeakThroughCrashes(proxy, records, updates) {
  const names = Array.from({ length: 50 }, (_, index) => `s${index}`);
  const forEach = (some, work) => inParallel(some.length, (index) => work(some[index]));
  const expectRecordsFor = (some) =>
    until(
      `exactly ${some.length} records`,
      async () => {
        const shown = (await Promise.all(some.map((name) => api.vipsOf(name)))).flat();
        expect([...new Set(shown)]).to.have.length(some.length);
        expect((await api.list('binding')).map(({ spec }) => spec.address)).to.have.members(shown);
        return expect(await records()).to.have.members(shown);
      },
      240_000,
    );
  const through = async (methods, work) => {
    const due = injectFaults(proxy, methods);
    await work();
    await until('every fault', () => due.length === 0, 240_000);
  };

  await through(['GET', 'POST'], () =>
    forEach(names, (name) => api.create('service', name, service({}, { selector: undefined }))),
  );
  await expectRecordsFor(names);
  const addresses = await records();
  if (updates) {
    const edit = (name) => api.patch('service', name, { spec: { loadBalancerSourceRanges: ['10.1.0.0/16'] } });
    await through(['PUT'], () => forEach(names, edit));
    await until('every update', updates);
  }
  await expectRecordsFor(names);
  expect(await records()).to.have.members(addresses);

  const remove = (count) => forEach(names.splice(0, count), (name) => api.delete('service', name));
  await through(['DELETE'], () => remove(20));
  await expectRecordsFor(names);

  await stopControllers();
  await remove(15);
  await restartController();
  await expectRecordsFor(names);

  proxy.intercept = (_, response) => response.destroy();
  await remove(15);
  await until('every address to leave its node', async () => {
    const reasons = (await api.list('binding')).map(
      ({ status }) => status?.conditions.find(({ type }) => type === 'Placed')?.reason,
    );
    return reasons.length === 15 && reasons.every((reason) => reason === 'Releasing');
  });
  await restartController();
  proxy.intercept = undefined;
  await expectRecordsFor([]);
}
