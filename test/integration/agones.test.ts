import { expect } from 'chai';
import { echoPod, exposed } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { api, useController, useStandIns } from './fixture.ts';

describe("an Agones GameServer's pod", () => {
  useController();
  useStandIns([['agones.dev', 'v1', 'GameServer']]);

  it('has its marks repeated on the GameServer, until it no longer asks for ports', async () => {
    const server = await api.create('agonesServer', 'arena', {
      metadata: { annotations: { map: 'desert' } },
      status: { address: '192.0.2.11' },
    });
    const owner = {
      apiVersion: 'agones.dev/v1',
      kind: 'GameServer',
      name: 'arena',
      uid: server.metadata.uid,
      controller: true,
    };
    await api.create('pod', 'arena', echoPod('n1', { ...exposed('7777/UDP'), ownerReferences: [owner] }));
    const marksOf = async (kind) => (await api.get(kind, 'arena')).metadata;
    await until('the marks', async () => (await marksOf('pod')).labels['berth.dev/ready']);
    expect(await marksOf('agonesServer')).to.deep.include({ labels: { test: 'true', 'berth.dev/ready': 'false' } });
    expect((await api.get('agonesServer', 'arena')).status).to.deep.equal(server.status);

    await api.patch('pod', 'arena', { metadata: { labels: { 'berth.dev/expose': null } } });
    await until('the marks to go', async () =>
      expect((await marksOf('agonesServer')).labels).to.deep.equal({ test: 'true' }),
    );
    expect((await marksOf('agonesServer')).annotations).to.deep.equal({ map: 'desert' });
  });
});
