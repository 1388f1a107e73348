import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { awaitRollout } from '../lab/cluster/cluster.ts';
import { cut, ipv4Of, ipv6Of, loseFrames, macOf, mend } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { cachedMac, Flow, keepProbing } from '../lab/clients/traffic.ts';
import {
  api,
  BEHIND_N3,
  expectOn,
  expectServedBy,
  lab,
  onlyOn,
  recordMoves,
  serve,
  signalAgent,
  useCluster,
} from './fixture.ts';

/** Runs a disturbance under steady traffic from a client that keeps asking for the MAC. */
async function expectUnnoticed(vips, disturb) {
  const moves = await recordMoves(vips);
  afterwards(await keepProbing(lab, vips));
  const flows = vips.map((vip) => new Flow('udp', vip, 80).stream());
  await disturb();
  expect(await Promise.all(flows.map((flow) => flow.stop())), 'lost packets').to.deep.equal([0, 0]);
  expect(moves()).to.deep.equal([]);
}

/** Leaves the kernel of `node` as after a long outage of `absent`: it has asked for the MAC in vain, and waits to ask again. */
async function dropMacOf(absent, node) {
  const askEvery = (ms) =>
    lab.on(node, ['sysctl', ...['ipv4', 'ipv6'].map((family) => `net.${family}.neigh.eth0.retrans_time_ms=${ms}`)]);
  await askEvery(5000);
  afterwards(() => askEvery(1000));
  for (const address of [ipv4Of(absent), ipv6Of(absent)]) {
    await lab.ip(node, `neighbour flush to ${address}`, `neighbour replace ${address} dev eth0 use`);
    expect(await lab.ip(node, `neighbour show to ${address}`)).to.contain('INCOMPLETE');
  }
}

describe('the holder of an address', () => {
  useCluster();
  const serveOnN1 = () => serve('web', {}, BEHIND_N3, 'n1');

  it('[basic] is replaced by the first standby when it is cut off, and gives way when it returns', async () => {
    const vips = await serveOnN1();
    await cut(lab, 'n1');
    await expectServedBy(vips, 'n2');
    await sleep(1000);
    await mend(lab, 'n1');
    await onlyOn(vips, 'n2');
    for (const vip of vips) await api.heldBy(vip, 'n2');
    await expectServedBy(vips, 'n2');
    expect(await lab.on('n2', ['ip', 'address'])).not.to.match(/tentative|dadfailed/);
    expect(await lab.kubectl('get', 'vipbinding', vips[0])).to.match(/ n2 +eth0 +True/);
    expect(await api.eventOn(await api.get('service', 'web'), 'Failover')).to.contain('n1 did not answer');
  });

  it("gives way when it returns although the standby's kernel has dropped its MAC", async () => {
    const vips = await serveOnN1();
    await cut(lab, 'n1');
    await expectServedBy(vips, 'n2');
    await sleep(3000);
    await dropMacOf('n1', 'n2');
    await mend(lab, 'n1');
    await onlyOn(vips, 'n2');
    await expectServedBy(vips, 'n2');
  });

  it('keeps it when a standby is cut off and returns, and clients notice nothing', async () => {
    const vips = await serveOnN1();
    const flows = vips.map((vip) => new Flow('udp', vip, 80).stream());
    const moves = await recordMoves(vips);
    await cut(lab, 'n2');
    await sleep(1500);
    await mend(lab, 'n2');
    await sleep(1500);
    expect(moves()).to.deep.equal([]);
    expect(await Promise.all(flows.map((flow) => flow.stop()))).to.deep.equal([0, 0]);
    await expectServedBy(vips, 'n1');
    expect((await api.get('binding', vips[0])).status.node).to.equal('n1');
  });

  it('[basic] lets go in a planned move only after the new one answers', async () => {
    const vips = await serveOnN1();
    afterwards(await keepProbing(lab, vips));
    const flows = vips.map((vip) => new Flow('udp', vip, 80).stream(5));
    const stalled = await signalAgent('n2', 'SIGSTOP');
    afterwards(() => process.kill(stalled, 'SIGCONT'));
    for (const vip of vips) await api.annotate('binding', vip, { 'berth.dev/move-to': 'n2' });
    for (const vip of vips) await until('the plan', async () => (await api.get('binding', vip)).spec.nodes[0] === 'n2');
    await sleep(1000);
    await expectOn(vips, 'n1');
    process.kill(stalled, 'SIGCONT');
    await onlyOn(vips, 'n2');
    for (const node of ['n3', 'n1']) {
      for (const vip of vips) await api.move(vip, node);
      await onlyOn(vips, node);
    }
    expect(await Promise.all(flows.map((flow) => flow.stop()))).to.deep.equal([0, 0]);
    expect(await api.eventOn(await api.get('binding', vips[0]), 'MoveRequested')).to.contain('it was asked to');
  });

  it('can be replaced in a planned move while its agent is stalled', async () => {
    const vips = await serveOnN1();
    const stalled = await signalAgent('n1', 'SIGSTOP');
    afterwards(() => process.kill(stalled, 'SIGCONT'));
    for (const vip of vips) await api.move(vip, 'n2');
    // Longer than a new holder waits for an agent that runs.
    await sleep(3000);
    await expectOn(vips, 'n1', 'n2');
    process.kill(stalled, 'SIGCONT');
    await onlyOn(vips, 'n2');
    await expectServedBy(vips, 'n2');
  });

  it('puts it back when it is deleted by hand, and announces it', async () => {
    // With this, no standby takes the address in the agent's place.
    await api.patch('pool', 'lan', { spec: { failoverAfter: '5s' } });
    const vips = await serveOnN1();
    await lab.ip(
      'client',
      ...vips.map((vip) => `neighbour replace ${vip} lladdr 02:00:00:00:00:99 dev eth0 nud stale`),
    );
    await lab.ip('n1', `address delete ${vips[0]}/32 dev eth0`, `address delete ${vips[1]}/128 dev eth0`);
    const mac = await macOf(lab, 'n1');
    for (const vip of vips) await until('the announcement', async () => (await cachedMac(lab, vip)) === mac, 30_000);
    await expectOn(vips, 'n1');
  });

  it('keeps it while 5% of frames are lost', async () => {
    const vips = await serveOnN1();
    const moves = await recordMoves(vips);
    await loseFrames(lab, 5);
    await sleep(15_000);
    expect(moves()).to.deep.equal([]);
  });

  it('loses no packet while its agent is killed, stalled and upgraded', async () => {
    const vips = await serveOnN1();
    await expectUnnoticed(vips, async () => {
      const killed = await signalAgent('n1', 'SIGKILL');
      await until('a new agent', async () => (await signalAgent('n1', 0)) !== killed);
      await sleep(2000);
      const stalled = await signalAgent('n1', 'SIGSTOP');
      await sleep(10_000);
      process.kill(stalled, 'SIGCONT');
      await lab.kubectl('rollout', 'restart', 'daemonset/berth-agent', '--namespace=berth-system');
      await awaitRollout(lab);
    });
  });
});
