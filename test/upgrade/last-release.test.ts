// The cluster starts on the last release, and each test goes on from the one before.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { BEHIND_WEB, kill, openFlows, podsIn, servedBy, startBackend } from '../e2e/backends.ts';
import { api, BEHIND_N3, BOTH, lab, serve, startEcho, tearDown } from '../e2e/fixture.ts';
import { diagnosed } from '../lab/clients/cli.ts';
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

const rollAgents = (type, rollingUpdate) =>
  api.patch('daemonSet', 'berth-system/berth-agent', {
    spec: { updateStrategy: { type, rollingUpdate } },
  });
const pauseController = (paused) => api.patch('deployment', 'berth-system/berth-controller', { spec: { paused } });
const agentOn = async (node) =>
  (await podsOf('agent')).find(({ spec, metadata }) => spec.nodeName === node && !metadata.deletionTimestamp);
const formats = async () => [...new Set((await api.list('binding')).map(({ spec }) => spec.format))];

/**
 * Streams over a direct Service's flows, of which some began while it had one pod and others when it had three. The
 * returned function checks that each has kept its pod and lost nothing.
 */
async function streamDirectly(name) {
  const [pods, flows] = [[], []];
  let vips;
  for (const node of ['n2', 'n1', 'n3']) {
    await startEcho(`${name}-${node}`, node, { app: name });
    vips ??= await serve(name, { forwarding: 'Direct', 'pin-node': 'n1' }, { ...BOTH, selector: { app: name } });
    await servedBy(vips, (pods.push(`${name}-${node}`), pods.sort()));
    flows.push(...(await openFlows(vips, ['tcp', 'udp'], 6)));
  }
  for (const flow of flows) flow.stream(500);
  return async () => {
    // A pod that comes after the upgrade has the first table changed.
    await startEcho(`${name}-late`, 'n3', { app: name });
    await servedBy(vips, [...pods, `${name}-late`].sort());
    expect((await api.get('binding', vips[0])).spec.claims[0].service).to.have.property('table');
    await sleep(1000);
    const fates = await Promise.all(flows.map(async (flow) => [await flow.stop(), podsIn(flow.replies)]));
    expect(fates).to.deep.equal(flows.map(({ pod }) => [0, [pod]]));
  };
}

describe('an upgrade from the last release', () => {
  let served;
  before(async () => {
    expect(await imagesOf('agent')).to.deep.equal([LAST_RELEASE.image]);
    served = await startServing(SERVICES);
  });
  after(tearDown);

  it('loses no packet while it is paused, be it with a new agent under the old controller or the other way round', async () => {
    const expectFlowsKept = await streamDirectly('paused');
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

      await rollAgents('RollingUpdate');
      await awaitRollout(lab);
    });
    await expectFlowsKept();
  });

  it("leaves an earlier pool's Services to kube-proxy, also after a restore, and gives a new pool Auto", async () => {
    const { metadata, spec } = await api.get('pool', 'lan');
    expect(metadata.annotations['berth.dev/default-forwarding']).to.equal('KubeProxy');
    expect((await diagnosed('Forwarding')).message).to.contain('pool lan is from an earlier release');
    const copyOf = (address) => ({ ...spec, addresses: [address], autoAssign: false });
    await api.create('pool', 'restored', {
      metadata: { annotations: metadata.annotations },
      spec: copyOf('192.0.2.90'),
    });
    await api.create('pool', 'new', { spec: copyOf('192.0.2.91') });
    for (const pools of ['restored', 'new']) await serve(pools, { pools }, { selector: BEHIND_N3.selector });
    const modeOf = async (name) => (await api.get('claim', name)).status.forwarding.mode;
    expect(await Promise.all(['web', 'restored', 'new'].map(modeOf))).to.deep.equal([
      'KubeProxy',
      'KubeProxy',
      'Direct',
    ]);
    for (const name of ['restored', 'new']) await api.delete('service', name);
    for (const name of ['192.0.2.90', '192.0.2.91'])
      await until('the release', async () => !(await api.get('binding', name)));
  });

  it("can be rolled back by the manual's steps, with every address and port kept", async () => {
    await rollAgents('RollingUpdate', { maxUnavailable: '100%', maxSurge: 0 });
    await helm(lab, ['rollback', 'berth', '1', '--wait', '--timeout=240s']);
    await rollAgents('RollingUpdate', null);
    await until('the old format', async () => expect(await formats()).to.deep.equal([undefined]));
    await served.expectKept();
    // Its port is then in no page, and the page that is left over has a pod that is gone.
    await kill('late-game');
  });

  it('passes helm upgrade --wait, with no address or port changed, no request lost and no session ended', async () => {
    const expectFlowsKept = await streamDirectly('whole');
    await served.expectUnnoticed(async () => {
      await upgrade('--wait', '--force-conflicts', `--set=image.tag=${TAG}`);
      for (const component of ['agent', 'controller']) expect(await imagesOf(component)).to.deep.equal([BERTH_IMAGE]);
      // A new address shows that the new controller leads, and that the new agents obey it.
      await serve('later', {}, BEHIND_N3);
    });
    await expectFlowsKept();
    const inPages = (await api.list('page')).flatMap(({ spec }) => spec.claims.map(({ claim }) => claim));
    expect(inPages).to.deep.equal(['default/game.pod', 'default/game.pod']);
  });
});
