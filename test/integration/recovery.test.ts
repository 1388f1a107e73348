import { expect } from 'chai';
import { until } from '../lab/shell.ts';
import { addNodes, assigned, EVERYTHING, freed, hold, leaseOf, report, runPod } from './agents.ts';
import {
  api,
  converge,
  lab,
  leader,
  restartController,
  serviceAt,
  shows,
  startController,
  stopControllers,
  useController,
} from './fixture.ts';

const POOL = { addresses: ['192.0.2.10-192.0.2.19'], prefixLength: 'Interface' };
const NODES = ['n1', 'n2', 'n3'];
const IN_TOUCH = { obeyed: EVERYTHING };
const ELECTION = 'kube-system/berth-controller';
/** Not the pool's first, which a Service would also get by chance. */
const VIP = '192.0.2.11';

describe("when Berth's own objects are deleted", () => {
  useController([]);
  beforeEach(async () => {
    await api.create('pool', 'lan', { spec: POOL });
    await addNodes(NODES, IN_TOUCH);
    await serviceAt('first', '192.0.2.10');
    await serviceAt('web', VIP, { 'proxy-protocol': 'v2' });
    await api.delete('service', 'first');
    await freed('192.0.2.10');
  });

  /** With no pod behind the Service, NoEndpoints is as far as Berth can take it. */
  async function expectServed() {
    await until('a VipBinding for the present claim', async () => {
      const [claim, binding] = [await api.get('claim', 'web'), await api.get('binding', VIP)];
      return binding.spec.owner.uid === claim.metadata.uid && binding.spec.nodes.length === 3;
    });
    await hold(VIP);
    await api.claimWith('web', 'Allocated', 'Allocated');
    await api.claimWith('web', 'Ready', 'NoEndpoints');
    expect(await api.vipsOf('web')).to.deep.equal([VIP]);
  }

  it("nothing changes for the agents' Leases and BerthNodes, under this leader or one that starts just then", async () => {
    await expectServed();
    await runPod('game', 'n3');
    await hold((await api.claimWith('game.pod', 'Allocated', 'Allocated')).status.summary.addresses);
    await until('the pod', async () => (await api.get('pod', 'game')).metadata.labels['berth.dev/ready'] === 'true');
    const since = await converge();
    for (const node of NODES) await api.delete('lease', leaseOf(node));
    for (const node of NODES) await api.delete('berthNode', node);
    await converge();
    await restartController();
    await converge();
    for (const node of NODES.toReversed()) await report(node, IN_TOUCH);
    await converge();
    expect(since()).to.deep.equal([]);
  });

  it('an agent that writes no new Lease still counts as gone in the end', async () => {
    const [holder, ...standbys] = (await api.get('binding', VIP)).spec.nodes;
    await report(holder, { seconds: 1 });
    await api.delete('lease', leaseOf(holder));
    expect((await assigned(VIP, ...standbys)).spec.epoch).to.equal(1);
  });

  it('a VipBinding comes back on the same nodes, and a claim and a pool with the same address', async () => {
    const { nodes } = (await api.get('binding', VIP)).spec;
    await api.delete('binding', VIP);
    await assigned(VIP, ...nodes);
    await expectServed();
    await api.delete('claim', 'web');
    await expectServed();
    await api.delete('pool', 'lan');
    await api.claimWith('web', 'Allocated', 'OutsidePools');
    await api.create('pool', 'lan', { spec: POOL });
    await expectServed();
    await assigned(VIP, ...nodes);
  });

  it('a hand-written claim keeps its address, though its VipBinding went while no controller ran', async () => {
    await api.create('claim', 'spare', { spec: {} });
    await api.claimWith('spare', 'Allocated', 'Allocated');
    await stopControllers();
    await api.delete('binding', '192.0.2.12');
    await restartController();
    await until('the VipBinding', async () => (await api.get('binding', '192.0.2.12')).spec.owner.name === 'spare');
  });

  it('the election Lease comes back, and there are never two leaders', async () => {
    const first = await leader();
    const second = startController('--health-host=127.0.0.1', '--health-port=19642');
    await until('the second to read the Lease', async () => (await fetch('http://127.0.0.1:19642/readyz')).ok);
    const holder = async () => (await api.get('lease', ELECTION)).spec.holderIdentity;
    const identity = await holder();
    for (let round = 0; round < 3; round++) {
      await api.delete('lease', ELECTION);
      expect(await until('a new Lease', holder)).to.equal(identity);
    }
    expect(second.log()).not.to.contain('became the leader');

    await first.stop('SIGKILL');
    await api.delete('lease', ELECTION);
    await leader();
    await serviceAt('new', '192.0.2.15', { addresses: '192.0.2.15' });
    await stopControllers();
  });

  it('the controller outlives its CRDs, and serves the old address once they and the pool are back', async () => {
    const controller = await leader();
    await lab.kubectl('delete', '-f', 'crds/');
    await lab.kubectl('apply', '-f', 'crds/');
    await lab.kubectl('wait', '--for=condition=Established', '-f', 'crds/');
    await api.create('pool', 'lan', { spec: POOL });
    await expectServed();
    await serviceAt('new', '192.0.2.15', { addresses: '192.0.2.15' });
    await shows('web', VIP);
    expect(controller.leads()).to.equal(true);
  });
});
