import { spawn } from 'node:child_process';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { berth, diagnosed, explained } from '../lab/clients/cli.ts';
import { until } from '../lab/shell.ts';
import { addNodes, assigned, EVERYTHING, hold, report } from './agents.ts';
import { api, lab, serviceAt, stopControllers, useController } from './fixture.ts';

const VIP = '192.0.2.10';
const IN_TOUCH = { obeyed: EVERYTHING };

async function status() {
  const { code, stdout } = await berth(['status', '-A', '-o', 'json']);
  const { notReady, warnings, ...rest } = JSON.parse(stdout);
  const linesOf = (rows) => rows.map(({ object, reason }) => `${object} ${reason}`);
  return { ...rest, code, notReady: linesOf(notReady), warnings: linesOf(warnings) };
}

const poolIs = (name, reason) =>
  until(`pool ${name} to be ${reason}`, async () => (await lab.kubectl('get', 'vippool', name)).includes(reason));

/** A claim with no backend is Ready as soon as its address is held. */
async function reserve(...nodes) {
  await addNodes(nodes, IN_TOUCH);
  await api.create('claim', 'spare', { spec: {} });
  await assigned(VIP, ...nodes.slice(0, 3));
  await hold(VIP);
  await api.claimWith('spare', 'Ready', 'Reserved');
}

describe('what the commands say', () => {
  useController();

  it('goes by who is still alive, and not by what they wrote last', async () => {
    await reserve('n1', 'n2');
    expect(await status()).to.deep.include({ code: 0, notReady: [], warnings: [] });
    expect(await berth(['status', '-n', 'nosuch'])).to.include({
      code: 1,
      stderr: 'berth: namespace "nosuch" not found\n',
    });

    await report('n2', { ...IN_TOUCH, seconds: 1 });
    await assigned(VIP, 'n1');
    expect(await status()).to.deep.include({ code: 1, notReady: ['agent n2 Gone', `address ${VIP} NoStandby`] });

    await report('n2', IN_TOUCH);
    await assigned(VIP, 'n1', 'n2');
    await stopControllers();
    expect(await status()).to.deep.include({ code: 1, notReady: ['controller Gone'] });
    expect((await explained('lbc/spare')).steps[0]).to.include({ name: 'Controller', level: 'problem' });
    expect((await berth(['drain', 'n1', '--yes'])).stderr).to.contain('no controller renews');

    await report('n1', { ...IN_TOUCH, seconds: 1 });
    await until('the holder to count as lost', async () =>
      (await status()).notReady.includes(`address ${VIP} HolderLost`),
    );
    expect(await explained('lbc/spare')).to.include({ code: 1, reason: 'HolderLost' });
    await report('n1', IN_TOUCH);
  });

  it('keeps watching with -w, and warns of a drained node until it is undrained', async () => {
    await reserve('n1', 'n2', 'n3');
    const watch = spawn(process.execPath, ['dist/berth.cjs', 'status', '-w', '-o', 'wide']);
    afterwards(() => watch.kill());
    let shown = '';
    watch.stdout.setEncoding('utf8').on('data', (text) => (shown += text));
    await until('the first look', () => /USED BY +INTERFACE[^]*Everything is Ready/.test(shown));
    expect((await berth(['drain', 'n3', '--yes'])).stdout).to.contain('n3 is drained, and safe to reboot.');
    await until('the warning', () => /node n3 +Drained +run berth undrain n3/.test(shown));
    expect(await diagnosed('Drained nodes')).to.include({ level: 'warning', message: 'out of service: n3' });
    expect((await explained('node/n3')).steps.map(({ name }) => name)).to.include('Drained nodes');
    await berth(['undrain', 'n3', '--yes']);
    expect(await status()).to.deep.include({ code: 0, warnings: [] });
  });

  it('names a node that the others have evicted while its Lease lasts, as an Event does', async () => {
    await reserve('n1', 'n2', 'n3');
    await report('n1', { ...IN_TOUCH, evicted: ['n3'] });
    expect(await status()).to.deep.include({ code: 1, notReady: ['node n3 NodeSilent'] });
    expect((await explained('node/n3')).steps[0]).to.include({
      reason: 'NodeSilent',
      message: 'n3 answers no heartbeat of n1',
    });
    await api.eventOn(await api.get('node', 'n3'), 'NodeSilent');
    await report('n1', IN_TOUCH);
    await api.eventOn(await api.get('node', 'n3'), 'NodeAnswers');
  });

  it('keeps the last ten moves of an address, with their causes', async () => {
    await reserve('n1', 'n2');
    for (let count = 0; count < 10; count++) {
      const nodes = count % 2 ? ['n1', 'n2'] : ['n2', 'n1'];
      await api.annotate('binding', VIP, { 'berth.dev/move-to': nodes[0] });
      await assigned(VIP, ...nodes);
      await hold(VIP);
    }
    await api.patch('binding', VIP, { status: { node: 'n2' } }, 'status');
    const { moves } = (await assigned(VIP, 'n2', 'n1')).spec;
    expect(moves.map(({ reason }) => reason)).to.deep.equal([...Array(9).fill('MoveRequested'), 'Failover']);
    const { message, details } = (await explained(VIP)).steps.find(({ name }) => name === 'Moves');
    expect(message).to.match(/ moved from n1 to n2 at \S+Z, \d+s ago, as n1 did not answer for it$/);
    expect(details).to.have.length(9);
  });

  it('records an allocation and a change of mode, and names NodePorts that lead past source ranges', async () => {
    await addNodes(['n1'], IN_TOUCH);
    const spec = {
      allocateLoadBalancerNodePorts: true,
      loadBalancerSourceRanges: ['10.0.0.0/8'],
      ports: [{ port: 80 }],
    };
    const web = await serviceAt('web', VIP, { forwarding: 'KubeProxy' }, spec);
    expect(await api.eventOn(web, 'Allocated')).to.equal(`got ${VIP} from pool lan`);
    await api.annotate('service', 'web', { 'berth.dev/forwarding': 'NAT' });
    expect(await api.eventOn(web, 'ForwardingChanged')).to.contain('from KubeProxy to NAT');

    await hold(VIP);
    await api.claimWith('web', 'Ready', 'NoEndpoints');
    const { message } = (await explained('svc/web')).steps.find(({ name }) => name === 'NodePorts');
    expect(message).to.contain(`port ${web.spec.ports[0].nodePort} of each node`);
    expect((await diagnosed('NodePorts')).message).to.contain('default/web');
    await api.patch('service', 'web', {
      spec: { allocateLoadBalancerNodePorts: false, ports: [{ port: 80, nodePort: null }] },
    });
    expect((await diagnosed('NodePorts')).level).to.equal('ok');
  });

  it('only warns of a missing standby where there can be none', async () => {
    await reserve('n1');
    expect(await status()).to.deep.include({ code: 0, warnings: [`address ${VIP} NoStandby`] });
  });

  it('flags an address that its pool has lost', async () => {
    await reserve('n1', 'n2');
    await api.patch('pool', 'lan', { spec: { addresses: ['192.0.2.15'] } });
    await poolIs('lan', 'OutsidePools');
    expect((await api.get('pool', 'lan')).status).to.deep.include({ stranded: 1 });
    await api.claimWith('spare', 'Allocated', 'OutsidePools');
    expect(await lab.kubectl('get', 'lbc')).to.match(/\(none\).* OutsidePools/);
    expect((await berth(['status'])).stdout)
      .to.contain('(none; was lan)')
      .and.not.contain('Everything is Ready');
    expect((await diagnosed('Stranded addresses')).fix).to.contain('berth renumber --stranded');
  });

  it('agrees with the controller on the nodes for an address whose pool is gone', async () => {
    await reserve('n1', 'n2');
    await api.delete('pool', 'lan');
    await api.claimWith('spare', 'Allocated', 'OutsidePools');
    await addNodes(['n3'], IN_TOUCH);
    const why = 'n3 has no role for the address, and no working pool has that any more';
    expect((await berth(['move', VIP, 'n3'])).stderr).to.contain(why);
    expect((await explained(VIP)).steps.flatMap(({ details }) => details)).to.include(why);
    const binding = await api.annotate('binding', VIP, { 'berth.dev/move-to': 'n3' });
    expect(await api.eventOn(binding, 'MoveRefused')).to.contain(why);
  });

  it("warns of a pool off every subnet or in the cluster's ranges, even beside an invalid one", async () => {
    await addNodes(['n1'], IN_TOUCH);
    await api.patch('node', 'n1', { spec: { podCIDR: '10.244.1.0/24', podCIDRs: ['10.244.1.0/24'] } });
    const [serviceRange] = (await api.get('serviceCidr', 'kubernetes')).spec.cidrs;
    const pools = { off: '192.0.3.8', pods: '10.244.1.8', services: serviceRange, bad: 'lan' };
    for (const [name, entry] of Object.entries(pools)) await api.create('pool', name, { spec: { addresses: [entry] } });
    const reasons = {
      off: 'OffSubnet',
      pods: 'InsideClusterRange',
      services: 'InsideClusterRange',
      bad: 'InvalidPool',
    };
    for (const [name, reason] of Object.entries(reasons)) await poolIs(name, reason);
    expect((await diagnosed('Pools')).details).to.include.members([
      "pool off: on no node's subnet: 192.0.3.8",
      `pool services: it overlaps the cluster's own range ${serviceRange}`,
    ]);
    await serviceAt('web', '192.0.3.8', { pools: 'off' });
    expect((await explained('svc/web')).steps[2]).to.include({ level: 'warning', reason: 'OffSubnet' });
  });

  it('names a bad entry of a pool, which goes on handing out the others', async () => {
    await api.patch('pool', 'lan', {
      spec: { addresses: ['192.0.2.130-139', '192.0.2.9-192.0.2.1', '192.0.2.4/24', VIP] },
    });
    await poolIs('lan', 'InvalidEntry');
    await serviceAt('web', VIP);
    expect(await lab.kubectl('get', 'vippools', '--output=wide')).to.contain('"192.0.2.130-139" is not an address');
  });
});
