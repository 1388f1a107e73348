import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect } from 'chai';
import { KubeConfig } from '@kubernetes/client-node';
import { Kinds } from '../../operator/api/kinds.ts';
import { Client } from '../../operator/kube/client.ts';
import { createLogger } from '../../operator/kube/log.ts';
import { BerthOperator } from '../../operator/kube/operator.ts';
import { Transport } from '../../operator/kube/transport.ts';
import { killApi, startApi } from '../lab/control-plane.ts';
import { until } from '../lab/shell.ts';
import { api, lab } from './fixture.ts';

describe('the operator base', () => {
  it('waits as Retry-After says, and keeps one connection', async () => {
    const arrivals = [];
    let connections = 0;
    // Throttles the first two requests on their way to the real server.
    const gate = createServer((request, response) => {
      if (arrivals.push(performance.now()) <= 2) return void response.writeHead(429, { 'retry-after': '1' }).end();
      void api.client.open({ method: 'GET', path: request.url }).then((reply) => reply.pipe(response));
    });
    await once(gate.on('connection', () => connections++).listen(0, '127.0.0.1'), 'listening');
    const config = new KubeConfig();
    config.loadFromClusterAndUser(
      { name: 'gate', server: `http://127.0.0.1:${gate.address().port}`, skipTLSVerify: true },
      { name: 'none' },
    );

    expect((await new Client(new Transport(config)).get(Kinds.namespace, { name: 'default' })).metadata.name).to.equal(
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

  it("makes the framework's watchResource retry a handler, outlive the API server and see what was deleted", async () => {
    const seen = [];
    let failures = 1;
    class Watcher extends BerthOperator {
      whyNotReady() {}
      init() {
        return this.watchResource('', 'v1', 'nodes', async ({ type, meta }) => {
          if (failures-- > 0) throw new Error('once');
          seen.push(`${type} ${meta.name}`);
        });
      }
    }
    const watcher = new Watcher({ namespace: 'default' }, createLogger('test', 'error'));
    await api.create('node', 'passing');
    await watcher.start();
    await until('the retry', () => seen.includes('ADDED passing'));
    await killApi(lab);
    await startApi(lab);
    await until('the deletion', () => api.delete('node', 'passing').then(() => true));
    await until('the event', () => seen.includes('DELETED passing'));
    await watcher.shutDown();
    expect(seen[0]).to.equal('ADDED passing');
  });
});
