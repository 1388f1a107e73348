import { expect } from 'chai';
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
