// The cluster starts on the last release, and each test goes on from the one before.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { BEHIND_WEB, kill, servedBy, startBackend } from '../e2e/backends.ts';
import { api, BEHIND_N3, lab, serve, tearDown } from '../e2e/fixture.ts';
import { echoPod, exposed } from '../lab/clients/objects.ts';
import { awaitRollout, BERTH_IMAGE, helm, TAG } from '../lab/cluster/cluster.ts';
import { LAST_RELEASE } from '../lab/install/releases.ts';
import { until } from '../lab/shell.ts';
import { imagesOf, podsOf, startServing, upgrade } from './served.ts';

const PAUSE_MS = 120_000;
/** Past the lifetime of an address and of the guard, which an agent that waits must still renew. */
const LIFETIME_MS = 40_000;
const SERVICES = {
  web: {},
  sticky: { 'stickiness-method': 'SourceBased' },
  translated: { forwarding: 'NAT' },
  direct: { forwarding: 'Direct', egress: 'true' },
};

const rollAgents = (type, maxUnavailable) =>
  api.patch('daemonSet', 'berth-system/berth-agent', {
    spec: { updateStrategy: { type, rollingUpdate: maxUnavailable ? { maxUnavailable } : null } },
  });
const pauseController = (paused) => api.patch('deployment', 'berth-system/berth-controller', { spec: { paused } });
const agentOn = async (node) =>
  (await podsOf('agent')).find(({ spec, metadata }) => spec.nodeName === node && !metadata.deletionTimestamp);
const formats = async () => [...new Set((await api.list('binding')).map(({ spec }) => spec.format))];

describe('an upgrade from the last release', () => {
  let served;
  before(async () => {
    expect(await imagesOf('agent')).to.deep.equal([LAST_RELEASE.image]);
    served = await startServing(SERVICES);
  });
  after(tearDown);

  it('loses no packet while it is paused, be it with a new agent under the old controller or the other way round', async () => {
    await served.expectUnnoticed(async () => {
      await Promise.all([rollAgents('OnDelete'), pauseController(true)]);
      await upgrade(`--set=image.tag=${TAG}`);
      await api.delete('pod', `berth-system/${(await agentOn('n1')).metadata.name}`);
      await sleep(LIFETIME_MS);
      const { spec, status } = await agentOn('n1');
      expect([spec.containers[0].image, status.containerStatuses[0].ready]).to.deep.equal([BERTH_IMAGE, false]);
      expect(await formats()).to.deep.equal([undefined]);

      await pauseController(false);
      await until('the new agent to be ready', async () => (await agentOn('n1')).status.containerStatuses[0].ready);
      expect(await formats()).to.deep.equal([3]);
      const pause = sleep(PAUSE_MS);
      await api.create('pod', 'late-game', echoPod('n3', exposed('7777/UDP')));
      await startBackend('old', 'n2');
      const vips = await serve('late', { forwarding: 'Direct', 'pin-node': 'n3' }, BEHIND_WEB);
      await startBackend('new', 'n1');
      await kill('old');
      await servedBy(vips, ['new']);
      await api.claimWith('late-game.pod', 'Ready', 'Serving');
      await api.delete('service', 'late');
      await until('the release', async () => !(await api.get('binding', vips[0])));
      await pause;
      expect(await imagesOf('agent')).to.have.members([BERTH_IMAGE, LAST_RELEASE.image]);

      await rollAgents('RollingUpdate', 1);
      await awaitRollout(lab);
    });
  });

  it("can be rolled back by the manual's steps, with every address and port kept", async () => {
    await rollAgents('RollingUpdate', '100%');
    await helm(lab, ['rollback', 'berth', '1', '--wait', '--timeout=240s']);
    await rollAgents('RollingUpdate', 1);
    await until('the old format', async () => expect(await formats()).to.deep.equal([undefined]));
    await served.expectKept();
    // Its port is then in no page, and the page that is left over has a pod that is gone.
    await kill('late-game');
  });

  it('passes helm upgrade --wait, with no address or port changed, no request lost and no session ended', async () => {
    await served.expectUnnoticed(async () => {
      await upgrade('--wait', `--set=image.tag=${TAG}`);
      for (const component of ['agent', 'controller']) expect(await imagesOf(component)).to.deep.equal([BERTH_IMAGE]);
      // A new address shows that the new controller leads, and that the new agents obey it.
      await serve('later', {}, BEHIND_N3);
    });
    const inPages = (await api.list('page')).flatMap(({ spec }) => spec.claims.map(({ claim }) => claim));
    expect(inPages).to.deep.equal(['default/game.pod', 'default/game.pod']);
  });
});
