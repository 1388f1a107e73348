import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { until } from '../lab/shell.ts';
import { ask, Flow, keepProbing } from '../lab/clients/traffic.ts';
import { agentsReport, api, BEHIND_N3, lab, POOL, recordMoves, serve, useCluster } from './fixture.ts';

describe("deleting Berth's own objects", () => {
  useCluster();

  it("moves nothing and loses no packet, if they are the agents' Leases and BerthNodes", async () => {
    const vips = await serve('web', {}, BEHIND_N3, 'n1');
    const moves = await recordMoves(vips);
    afterwards(await keepProbing(lab, vips));
    const flows = vips.map((vip) => new Flow('udp', vip, 80).stream());
    await lab.kubectl('delete', 'leases', '--all', '--namespace=berth-system', '--wait=false');
    await lab.kubectl('delete', 'berthnodes', '--all', '--wait=false');
    await agentsReport('eth0');
    await until('the Leases', async () => (await api.list('lease', 'berth.dev/agent')).length === 3);
    await sleep(2000);
    expect([await Promise.all(flows.map((flow) => flow.stop())), moves()]).to.deep.equal([[0, 0], []]);
  });

  it('ends with the Service served on the same addresses, be it the VipBindings, the claim or the definitions', async () => {
    await serve('first');
    const vips = await serve('web', {}, BEHIND_N3);
    await api.delete('service', 'first');
    const remakeDefinitions = async () => {
      await lab.kubectl('delete', '-f', 'crds/');
      await lab.kubectl('apply', '-f', 'crds/');
      await until('the pool', () => api.create('pool', 'lan', { spec: { addresses: POOL } }));
    };
    const uidsOf = (kind, names) => Promise.all(names.map(async (name) => (await api.get(kind, name)).metadata.uid));
    for (const [kind, names, remove] of [
      ['binding', vips, () => Promise.all(vips.map((vip) => api.delete('binding', vip)))],
      ['claim', ['web'], () => api.delete('claim', 'web')],
      ['binding', vips, remakeDefinitions],
    ]) {
      const before = await uidsOf(kind, names);
      await remove();
      await until(`each ${kind} anew`, async () => (await uidsOf(kind, names)).every((uid) => !before.includes(uid)));
      for (const vip of vips)
        await until(`a holder of ${vip}`, async () => (await api.get('binding', vip)).status.node);
      await api.claimWith('web', 'Ready', 'Serving');
      await until('the same addresses', async () => expect(await api.vipsOf('web')).to.deep.equal(vips));
      await lab.ip('client', 'neighbour flush all');
      for (const vip of vips) await until('an answer', () => ask('tcp', vip, 80, 'up?', 300));
    }
  });
});
