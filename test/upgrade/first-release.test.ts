// The cluster starts on the first release, and each test goes on from the one before. It ends on this checkout.
import { expect } from 'chai';
import { api, BEHIND_N3, lab, serve, signalAgent, tearDown } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { berth, diagnosed } from '../lab/clients/cli.ts';
import { awaitRollout, BERTH_IMAGE, TAG } from '../lab/cluster/cluster.ts';
import { FIRST_RELEASE } from '../lab/install/releases.ts';
import { holdersOf, NODES } from '../lab/cluster/network.ts';
import { agentPid, inNode } from '../lab/cluster/node.ts';
import { succeeds, until } from '../lab/shell.ts';
import { ask } from '../lab/clients/traffic.ts';
import { keepAsking, keepSession } from './clients.ts';
import { imagesOf, podsOf, startServing, upgrade } from './served.ts';
import { removeStaticPods, startStaticPods, STATIC, upgradeStaticPod } from './static-pods.ts';

const THIS_CHECKOUT = { command: 'dist/berth.cjs', image: BERTH_IMAGE };
const STATIC_LISTENER = { protocol: 'tcp', address: STATIC.address, port: 81 };
const STATE = '/run/berth';
const STATE_COPY = '/run/first-release';

const uidsOf = async (component) => (await podsOf(component)).map(({ metadata }) => metadata.uid);

describe('an upgrade from the first release', () => {
  let served;

  before(async () => {
    expect(await imagesOf('agent')).to.deep.equal([FIRST_RELEASE.image]);
    const services = { web: {}, sticky: { 'stickiness-method': 'SourceBased' } };
    [served] = await Promise.all([startServing(services), startStaticPods(FIRST_RELEASE)]);
    for (const node of NODES)
      await inNode(lab, node, ['sh', '-c', `mkdir ${STATE_COPY} && cp ${STATE}/*.json ${STATE_COPY}`]);
  });

  after(async () => {
    await removeStaticPods();
    await tearDown();
  });

  it('passes helm upgrade --wait, with every address and port kept, and the static pods undisturbed', async () => {
    const proxies = await uidsOf('proxy');
    const [holders, client, session] = [
      await holdersOf(lab, STATIC.address),
      keepAsking(STATIC_LISTENER),
      keepSession(STATIC_LISTENER),
    ];
    await upgrade('--wait', `--set=image.tag=${TAG}`);
    for (const component of ['agent', 'controller']) expect(await imagesOf(component)).to.deep.equal([BERTH_IMAGE]);
    // A new address shows that the new controller leads, and that the new agents obey it.
    await serve('later', {}, BEHIND_N3);
    await served.expectKept();
    expect([(await client()).lost, (await session()).lost]).to.deep.equal([[], 0]);
    expect(await holdersOf(lab, STATIC.address)).to.deep.equal(holders);
    expect(await uidsOf('proxy')).to.deep.equal(proxies);
  });

  it('passes it again with the same pod template, although HAProxy still has the old image', async () => {
    // Helm waits for the pools in its values too.
    await upgrade('--wait', '--set=pools.more.addresses={192.0.2.160/30}');
    await api.delete('pool', 'more');
    expect(await imagesOf('proxy')).to.deep.equal([FIRST_RELEASE.image]);
    expect(await diagnosed('HAProxy')).to.include({ level: 'warning', code: 0 });
  });

  it('replaces the static pods one by one, keeps their edited files, and refuses no connection', async () => {
    const [holder] = await holdersOf(lab, STATIC.address);
    const standby = STATIC.nodes.find((node) => node !== holder);
    await served.expectUnnoticed(async () => {
      const before = keepAsking(STATIC_LISTENER);
      await upgradeStaticPod(standby, THIS_CHECKOUT);
      expect((await before()).lost).to.deep.equal([]);

      const during = keepAsking(STATIC_LISTENER);
      await upgradeStaticPod(holder, THIS_CHECKOUT);
      // As in any failover, a connection that is open at that moment ends. This client has one at most.
      const { lost } = await during();
      expect(lost, lost.join()).to.have.length.below(2);
      expect(lost.join()).not.to.contain('ECONNREFUSED');
    });
    expect(await holdersOf(lab, STATIC.address)).to.deep.equal([standby]);
    expect((await ask('tcp', STATIC.address, STATIC_LISTENER.port)).pod).to.be.oneOf(STATIC.nodes);
  });

  it("serves from the first release's state files alone, with no API server and no rules left", async () => {
    const wall =
      'add table ip wall; add chain ip wall out { type filter hook output priority raw; }; add rule ip wall out ip daddr 10.96.0.1 drop';
    const openWalls = () => Promise.all(NODES.map((node) => succeeds(lab.on(node, ['nft', 'delete table ip wall']))));
    afterwards(openWalls);
    const stopped = await Promise.all(NODES.map((node) => signalAgent(node, 'SIGSTOP')));
    for (const node of NODES) {
      await lab.on(node, ['nft', `${wall}; delete table ip berth; delete table ip6 berth`]);
      await inNode(lab, node, ['sh', '-c', `rm ${STATE}/*.json* && cp ${STATE_COPY}/* ${STATE}`]);
    }
    for (const pid of stopped) process.kill(pid, 'SIGKILL');
    for (const [index, node] of NODES.entries())
      await until(
        `a new agent on ${node}`,
        async () => ((await agentPid(lab, node)) ?? stopped[index]) !== stopped[index],
      );
    await served.expectKept();
    await openWalls();
  });

  it('gives HAProxy the new image once its pods are deleted', async () => {
    await lab.kubectl('delete', 'pods', '--namespace=berth-system', '--selector=app.kubernetes.io/component=proxy');
    await until('the new pods', async () => (await podsOf('proxy')).length === NODES.length);
    await awaitRollout(lab);
    await served.expectKept();
    expect(await imagesOf('proxy')).to.deep.equal([BERTH_IMAGE]);
    await until('the doctor to be content', async () => {
      const { code, stdout } = await berth(['doctor']);
      return expect([code, stdout.includes('HAProxy')], stdout).to.deep.equal([0, false]);
    });
  });
});
