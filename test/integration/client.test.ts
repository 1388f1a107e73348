import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { expect } from 'chai';
import { KubeConfig } from '@kubernetes/client-node';
import { Kinds } from '../../operator/api/kinds.ts';
import { Client } from '../../operator/kube/client.ts';
import { createLogger } from '../../operator/lib/log.ts';
import { BerthOperator } from '../../operator/kube/operator.ts';
import { Store } from '../../operator/kube/store.ts';
import { Transport } from '../../operator/kube/transport.ts';
import { watchInto } from '../lab/clients/api.ts';
import { berth } from '../lab/clients/cli.ts';
import { killApi, kubeconfigFor, startApi } from '../lab/cluster/control-plane.ts';
import { until } from '../lab/shell.ts';
import { api, lab } from './fixture.ts';

function transportTo(gate) {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: 'gate', server: `http://127.0.0.1:${gate.address().port}`, skipTLSVerify: true },
    { name: 'none' },
  );
  return new Transport(config);
}

describe('a watch', () => {
  const refuse = (status) => (response) =>
    response.writeHead(status, status === 429 ? { 'retry-after': '1' } : {}).end();
  const endWith = (object) => (response) => response.end(`${JSON.stringify({ type: 'ERROR', object })}\n`);
  const pass = (path, response) =>
    void api.client.open({ method: 'GET', path }).then(
      (reply) => reply.on('error', () => response.destroy()).pipe(response),
      () => response.destroy(),
    );
  const hangUp = (response) => response.destroy();
  const restoreAndHangUp = (response, store) => {
    store.version += 1_000_000n;
    response.destroy();
  };

  for (const [title, faults, lists, leastPauseMs = 0] of [
    ['resumes after 429, however often', Array.from({ length: 5 }, () => refuse(429)), 1, 990],
    ['waits as a 429 in the stream says', [endWith({ code: 429, details: { retryAfterSeconds: 1 } })], 1, 990],
    ['resumes after a broken connection or an error of the server', [hangUp, refuse(500)], 1],
    ['lists again after 410', [endWith({ code: 410 })], 2],
    ['lists again after 404', [refuse(404)], 2],
    ["lists again if the server is behind the cache's version", [restoreAndHangUp], 2],
  ]) {
    it(title, async () => {
      const stop = new AbortController();
      const store = new Store(Kinds.configMap);
      const requests = [];
      const due = faults.slice();
      // Brings each fault on one watch, and passes all else to the real server.
      const gate = createServer(({ url }, response) => {
        const query = new URL(url, 'http://gate').searchParams;
        requests.push({ ...Object.fromEntries(query), at: performance.now() });
        if (query.has('watch') && due.length > 0) return void due.shift()(response, store);
        pass(url, response);
      });
      await once(gate.listen(0, '127.0.0.1'), 'listening');
      const client = new Client(transportTo(gate), { signal: stop.signal });
      void watchInto(store, client, { namespace: 'default' }, stop.signal);
      await until('every fault', () => due.length === 0);
      await api.create('configMap', 'news');
      await until('the news', () => store.get('default/news') && requests.at(-1).watch);
      stop.abort();
      gate.close().closeAllConnections();
      await api.delete('configMap', 'news');

      const watches = requests.filter(({ watch }) => watch);
      expect(requests.filter(({ limit }) => limit > 1)).to.have.length(lists);
      expect(new Set(watches.map(({ resourceVersion }) => resourceVersion)).size).to.be.at.most(lists);
      expect(watches.at(-1).at - watches.at(-2).at).to.be.at.least(leastPauseMs);
    });
  }

  it('takes no refusal of its first list for an empty list', async () => {
    const [stop, store, due] = [new AbortController(), new Store(Kinds.namespace), [403, 404]];
    const gate = createServer(({ url }, response) =>
      due.length > 0 ? refuse(due.shift())(response) : pass(url, response),
    );
    await once(gate.listen(0, '127.0.0.1'), 'listening');
    void watchInto(store, new Client(transportTo(gate), { signal: stop.signal }), {}, stop.signal);
    const names = await store.listed.then(() => store.keys());
    stop.abort();
    gate.close().closeAllConnections();
    expect(names).to.include('default');
  });
});

describe('the operator base', () => {
  it("takes the first file's context from KUBECONFIG, as the command does", async () => {
    const second = join(lab.folder, 'second.kubeconfig');
    const config = JSON.parse(kubeconfigFor(lab, 'wrong'));
    config.contexts.push({ ...config.contexts[0], name: 'other', context: { cluster: 'missing', user: 'lab' } });
    writeFileSync(second, JSON.stringify({ ...config, 'current-context': 'other' }));
    const usual = process.env.KUBECONFIG;
    process.env.KUBECONFIG = [join(lab.folder, 'missing'), lab.kubeconfig, second].join(':');
    try {
      const operator = new (class extends BerthOperator {})({ namespace: 'default' }, createLogger('test', 'error'));
      expect(await operator.leaseClient.get(Kinds.namespace, { name: 'default' })).to.have.property('metadata');
      expect(await berth(['status'])).to.include({ stderr: '' });
    } finally {
      process.env.KUBECONFIG = usual;
    }
  });

  it('waits as Retry-After says, and keeps one connection', async () => {
    const arrivals = [];
    let connections = 0;
    // Throttles the first two requests on their way to the real server.
    const gate = createServer((request, response) => {
      if (arrivals.push(performance.now()) <= 2) return void response.writeHead(429, { 'retry-after': '1' }).end();
      void api.client.open({ method: 'GET', path: request.url }).then((reply) => reply.pipe(response));
    });
    await once(gate.on('connection', () => connections++).listen(0, '127.0.0.1'), 'listening');

    expect((await new Client(transportTo(gate)).get(Kinds.namespace, { name: 'default' })).metadata.name).to.equal(
      'default',
    );
    expect([arrivals[1] - arrivals[0], arrivals[2] - arrivals[1]].every((ms) => ms >= 990)).to.equal(true);
    expect(connections).to.equal(1);
    gate.close();
  });

  it('deletes only the version that it has seen, and the connection stays usable', async () => {
    const seen = await api.create('lease', 'edited');
    const edited = await api.annotate('lease', 'edited', { edited: 'yes' });
    expect((await api.client.delete(Kinds.lease, seen).catch((error) => error))?.status).to.equal(409);
    await api.client.delete(Kinds.lease, edited);
    expect(await api.get('lease', 'edited')).to.equal(undefined);
  });

  it("fills a store through the framework's watchResource, outlives the API server and sees what was deleted", async () => {
    const [store, seen] = [new Store(Kinds.node), []];
    class Watcher extends BerthOperator {
      whyNotReady() {}
      init() {
        return this.connect({ signal: this.signal }).follow(store);
      }
      watchResource(group, version, plural, onEvent, ...rest) {
        const note = (event) => (seen.push(`${event.type} ${event.meta.name}`), onEvent(event));
        return super.watchResource(group, version, plural, note, ...rest);
      }
    }
    const watcher = new Watcher({ namespace: 'default' }, createLogger('test', 'error'));
    await watcher.start();
    await api.create('node', 'passing');
    await until('the node', () => store.get('passing'));
    await killApi(lab);
    await startApi(lab);
    await until('the deletion', () => api.delete('node', 'passing').then(() => true));
    await until('its end', () => !store.get('passing'));
    await watcher.shutDown();
    expect(seen[0]).to.equal('ADDED passing');
  });
});
