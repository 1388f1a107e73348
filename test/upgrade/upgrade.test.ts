// The cluster starts on the first release, and each test goes on from the one before. It ends on this checkout.
import { expect } from 'chai';
import {
  api,
  BEHIND_N3,
  lab,
  leasesAre,
  recordMoves,
  serve,
  settleOn,
  signalAgent,
  startEcho,
  tearDown,
} from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { berth, diagnosed } from '../lab/clients/cli.ts';
import { awaitRollout, BERTH_IMAGE, helm, TAG } from '../lab/cluster/cluster.ts';
import { FIRST_RELEASE, setAgentImage } from '../lab/install/releases.ts';
import { holdersOf, NODES } from '../lab/cluster/network.ts';
import { agentPid, inNode } from '../lab/cluster/node.ts';
import { echoPod, exposed } from '../lab/clients/objects.ts';
import { succeeds, until } from '../lab/shell.ts';
import { ask } from '../lab/clients/traffic.ts';
import { keepAsking, keepSession } from './clients.ts';
import { removeStaticPods, startStaticPods, STATIC, upgradeStaticPod } from './static-pods.ts';

const THIS_CHECKOUT = { command: 'dist/berth.cjs', image: BERTH_IMAGE };
const STATIC_LISTENER = { protocol: 'tcp', address: STATIC.address, port: 81 };
const STATE = '/run/berth';
const STATE_COPY = '/run/first-release';

const upgrade = (...args) => helm(lab, ['upgrade', 'berth', 'config/chart', '--wait', '--timeout=240s', ...args]);
const podsOf = (component) => api.list('pod', `app.kubernetes.io/component=${component}`);
const uidsOf = async (component) => (await podsOf(component)).map(({ metadata }) => metadata.uid);
const nameOf = ({ protocol, address, port }) => `${protocol} ${address} port ${port}`;

/** Replaces one component alone, in a way that Helm's next upgrade does not take for a conflict. */
async function setImage(component, image) {
  const kind = component === 'agent' ? 'daemonSet' : 'deployment';
  const workload = [`${kind.toLowerCase()}/berth-${component}`, '--namespace=berth-system'];
  // Agents that send heartbeats would find one dead that has gone back to answering none.
  if (component === 'agent') await setAgentImage(lab, image, { atOnce: image === FIRST_RELEASE.image });
  else await lab.kubectl('set', 'image', ...workload, `${component}=${image}`, '--field-manager=test');
  const key = `berth-system/berth-${component}`;
  const managedFields = (await api.get(kind, key)).metadata.managedFields.filter(({ manager }) => manager !== 'test');
  await api.patch(kind, key, { metadata: { managedFields } });
  await awaitRollout(lab);
}

async function imagesOf(component) {
  const pods = (await podsOf(component)).filter(({ metadata }) => !metadata.deletionTimestamp);
  return [...new Set(pods.map(({ spec }) => spec.containers[0].image))];
}

/** What users have been told: each address and port, with the pod behind it. */
async function published() {
  const ofService = async (name) =>
    (await api.vipsOf(name)).flatMap((address) =>
      ['tcp', 'udp'].map((protocol) => ({ protocol, address, port: 80, pod: 'echo-n3' })),
    );
  const game = JSON.parse((await api.get('pod', 'game')).metadata.annotations['berth.dev/endpoints']);
  return {
    web: await ofService('web'),
    sticky: await ofService('sticky'),
    game: game.map(({ protocol, address, port }) => ({ protocol: protocol.toLowerCase(), address, port, pod: 'game' })),
  };
}

describe('an upgrade from the first release', () => {
  let told, listeners, vips;

  async function awaitAnswers() {
    for (const each of listeners)
      await until(
        nameOf(each),
        async () => (await ask(each.protocol, each.address, each.port, 'up?', 500)).pod === each.pod,
      );
  }

  /** Runs the work under traffic, which must not notice. */
  async function expectUnnoticed(work) {
    const moves = await recordMoves(vips);
    const lasting = [...told.game, ...[...told.web, ...told.sticky].filter(({ protocol }) => protocol === 'tcp')];
    const [clients, sessions] = [listeners.map(keepAsking), lasting.map(keepSession)];
    await work();
    const [asked, streamed] = await Promise.all(
      [clients, sessions].map((all) => Promise.all(all.map((stop) => stop()))),
    );
    for (const [index, each] of listeners.entries())
      expect(asked[index], `requests to ${nameOf(each)}`).to.deep.equal({ pods: [each.pod], lost: [] });
    for (const [index, each] of lasting.entries())
      expect(streamed[index], `the session with ${nameOf(each)}`).to.deep.equal({
        pods: [each.pod],
        lost: 0,
        error: undefined,
      });
    expect(moves()).to.deep.equal([]);
    expect(await published()).to.deep.equal(told);
  }

  before(async () => {
    expect(await imagesOf('agent')).to.deep.equal([FIRST_RELEASE.image]);
    await api.create('pool', 'lan', {
      spec: { addresses: ['192.0.2.100-192.0.2.149', '2001:db8::100-2001:db8::149'] },
    });
    await api.create('pod', 'game', echoPod('n2', exposed('7777/TCPUDP')));
    await Promise.all([startEcho('echo-n3', 'n3', { app: 'echo', node: 'n3' }), startStaticPods(FIRST_RELEASE)]);
    await serve('web', {}, BEHIND_N3);
    await serve('sticky', { 'stickiness-method': 'SourceBased' }, BEHIND_N3);
    told = await until('the endpoints of the pod', published);
    listeners = Object.values(told).flat();
    expect(listeners).to.have.length(12);
    vips = [...new Set(listeners.map(({ address }) => address))];
    await settleOn(vips, 'n1');
    await awaitAnswers();
    for (const node of NODES)
      await inNode(lab, node, ['sh', '-c', `mkdir ${STATE_COPY} && cp ${STATE}/*.json ${STATE_COPY}`]);
  });

  after(async () => {
    await removeStaticPods();
    await tearDown();
  });

  it('works with new agents under the old chart and controller, and with old and new agents together', async () => {
    await expectUnnoticed(async () => {
      await setImage('agent', BERTH_IMAGE);
      expect(await imagesOf('agent')).to.deep.equal([BERTH_IMAGE]);
      await leasesAre('true', true);
      await serve('with-old-controller', {}, BEHIND_N3);
      await setImage('agent', FIRST_RELEASE.image);
    });
  });

  it('passes helm upgrade --wait, with no address or port changed, no request lost and no session ended', async () => {
    const proxies = await uidsOf('proxy');
    const [holders, client, session] = [
      await holdersOf(lab, STATIC.address),
      keepAsking(STATIC_LISTENER),
      keepSession(STATIC_LISTENER),
    ];
    await expectUnnoticed(async () => {
      await upgrade('--reuse-values', `--set=image.tag=${TAG}`);
      for (const component of ['agent', 'controller']) expect(await imagesOf(component)).to.deep.equal([BERTH_IMAGE]);
      // A new address shows that the new controller leads, and that the new agents obey it.
      await serve('later', {}, BEHIND_N3);
    });
    expect([(await client()).lost, (await session()).lost]).to.deep.equal([[], 0]);
    expect(await holdersOf(lab, STATIC.address)).to.deep.equal(holders);
    expect(await uidsOf('proxy')).to.deep.equal(proxies);
  });

  it('works with the new controller and old agents, and with a controller that is rolled back', async () => {
    await expectUnnoticed(async () => {
      await leasesAre('heartbeat', false);
      await setImage('controller', FIRST_RELEASE.image);
      await leasesAre('heartbeat', true);
      await serve('rolled-back', {}, BEHIND_N3);
      await setImage('controller', BERTH_IMAGE);
      await leasesAre('heartbeat', false);

      await setImage('agent', FIRST_RELEASE.image);
      await leasesAre('true', true);
      await serve('with-old-agents', {}, BEHIND_N3);
      await setImage('agent', BERTH_IMAGE);
      await leasesAre('heartbeat', false);
    });
  });

  it('passes it again with the same pod template, although HAProxy still has the old image', async () => {
    // Helm waits for the pools in its values too.
    await upgrade('--reuse-values', '--set=pools.more.addresses={192.0.2.160/30}');
    await api.delete('pool', 'more');
    expect(await imagesOf('proxy')).to.deep.equal([FIRST_RELEASE.image]);
    expect(await diagnosed('HAProxy')).to.include({ level: 'warning', code: 0 });
  });

  it('replaces the static pods one by one, keeps their edited files, and refuses no connection', async () => {
    const [holder] = await holdersOf(lab, STATIC.address);
    const standby = STATIC.nodes.find((node) => node !== holder);
    await expectUnnoticed(async () => {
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
    await awaitAnswers();
    expect(await published()).to.deep.equal(told);
    await openWalls();
  });

  it('gives HAProxy the new image once its pods are deleted', async () => {
    await lab.kubectl('delete', 'pods', '--namespace=berth-system', '--selector=app.kubernetes.io/component=proxy');
    await until('the new pods', async () => (await podsOf('proxy')).length === NODES.length);
    await awaitRollout(lab);
    await awaitAnswers();
    expect(await imagesOf('proxy')).to.deep.equal([BERTH_IMAGE]);
    await until('the doctor to be content', async () => {
      const { code, stdout } = await berth(['doctor']);
      return expect([code, stdout.includes('HAProxy')], stdout).to.deep.equal([0, false]);
    });
  });
});
