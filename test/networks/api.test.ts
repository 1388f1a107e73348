import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import { api, BEHIND_N3, BOTH, lab, serve, settleOn, useCluster } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { echoPod, exposed, service } from '../lab/clients/objects.ts';
import { Flow } from '../lab/clients/traffic.ts';
import { API_PORT } from '../lab/cluster/control-plane.ts';
import { succeeds, until } from '../lab/shell.ts';

describe('a backend node that loses only the API server', () => {
  useCluster();

  it('gets no new connections once its Lease has lapsed, and keeps those that it has, for a lone pod too', async () => {
    const vips = await serve('web', { forwarding: 'Direct' }, BOTH, 'n1');
    await servedBy(vips, ECHOES);
    const flows = await openFlows(vips, ['tcp'], 30);
    expect(flows.map(({ pod }) => pod)).to.include('echo-n3');
    const lone = await openFlows(await serve('lone', { forwarding: 'Auto' }, BEHIND_N3, 'n1'), ['tcp'], 2);
    await api.create('pod', 'game', echoPod('n3', exposed('7777/TCP')));
    const { addresses, listeners } = (await api.claimWith('game.pod', 'Ready', 'Serving')).status;
    await settleOn([addresses[0].address], 'n1');
    const session = Object.assign(new Flow('tcp', addresses[0].address, listeners[0].port), { protocol: 'tcp' });
    afterwards(() => session.close());
    session.pod = (await session.ask()).pod;
    flows.push(...lone, session);
    for (const flow of flows) flow.stream(200);
    const chain = `chain input { type filter hook input priority 0; tcp sport ${API_PORT} drop; }`;
    const reconnect = () => succeeds(lab.on('n3', ['nft', 'delete', 'table', 'ip', 'hole']));
    afterwards(reconnect);
    await lab.on('n3', ['nft', '-f', '-'], { input: `table ip hole {\n${chain}\n}\n` });
    await Promise.all([sleep(45_000), api.claimWith('web', 'BackendsComplete', 'NodeWithoutAgent')]);
    await expectIntact(flows);
    for (const name of ['lone', 'game.pod'])
      expect((await api.get('claim', name)).status.forwarding.mode, name).to.equal('Direct');
    await reconnect();
    await servedBy(vips, ECHOES);
    await expectIntact(flows);
  });
});

describe('direct Services that are created five a second', () => {
  useCluster();

  it('answer from every pod while more keep coming', async () => {
    await api.create('pool', 'many', { spec: { addresses: ['192.0.2.150-192.0.2.250'], autoAssign: false } });
    const create = (index) => api.create('service', `s${index}`, service({ forwarding: 'Direct', pools: 'many' }));
    let [count, isServed] = [0, false];
    const creating = (async () => {
      while (!isServed && count < 100) await Promise.all([create(count++), sleep(200)]);
    })();
    await until('the fiftieth Service', async () => (await api.vipsOf('s50')).length > 0);
    await servedBy(await api.vipsOf('s50'), ECHOES, { protocols: ['tcp'] }).finally(() => (isServed = true));
    await creating;
    expect(count).to.be.below(100);
  });
});
