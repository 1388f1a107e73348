import { expect } from 'chai';
import { asData, berth } from '../lab/clients/cli.ts';
import { ports } from '../lab/clients/objects.ts';
import { addNodes, assigned, EVERYTHING, hold } from './agents.ts';
import { api, converge, serviceAt, shows, useController } from './fixture.ts';

describe('berth renumber', () => {
  useController();
  beforeEach(() => api.create('pool', 'new', { spec: { addresses: ['192.0.2.50-192.0.2.51'], autoAssign: false } }));

  it('moves Services to the new pool, sharers together, and names those that cannot go', async () => {
    await serviceAt('owner', '192.0.2.10', { 'sharing-key': 'k', 'share-with': 'blue' });
    await serviceAt('blue/guest', '192.0.2.10', { 'sharing-key': 'k' }, { ports: ports(81) });
    await serviceAt('named', '192.0.2.11', { addresses: '192.0.2.11' });
    await serviceAt('loyal', '192.0.2.12', { pools: 'lan' });
    await serviceAt('plain', '192.0.2.13');
    await serviceAt('late', '192.0.2.14');
    const since = await converge();
    const command = ['renumber', '--from=lan', '--to=new'];
    const { code, steps, staying } = await asData([...command, '--dry-run']);
    expect(code).to.equal(1);
    expect(steps.map(({ endsConnectionsOf }) => endsConnectionsOf)).to.deep.equal([
      ['default/owner', 'blue/guest'],
      ['default/plain'],
    ]);
    expect(staying.map(({ why }) => why)).to.deep.equal([
      'default/named asks for this very address; edit that',
      'default/loyal names other pools; add new to them',
      'pool new has no address left',
    ]);
    for (const answer of ['', 'n\n']) expect((await berth(command, answer)).stderr).to.contain('nothing was changed');
    expect(since()).to.deep.equal([]);

    expect((await berth(command, 'y\n')).stderr).to.contain('3/3 default/plain has 192.0.2.51 in place of 192.0.2.13');
    await Promise.all([shows('owner', '192.0.2.50'), shows('blue/guest', '192.0.2.50'), shows('plain', '192.0.2.51')]);
    expect(JSON.stringify(await api.list('claim'))).not.to.contain('berth.dev/renumber');
  });

  it('takes stranded addresses, and goes on where it was interrupted', async () => {
    await serviceAt('owner', '192.0.2.10', { 'sharing-key': 'k' });
    await serviceAt('sharer', '192.0.2.10', { 'sharing-key': 'k' }, { ports: ports(81) });
    await api.delete('pool', 'lan');
    await api.annotate('claim', 'owner', { 'berth.dev/renumber': 'new,192.0.2.10' });
    await shows('owner', '192.0.2.50');
    expect(await asData(['renumber', '--stranded', '--to=new', '--yes'])).to.include({ code: 0, done: true });
    await shows('sharer', '192.0.2.50');
    expect(await berth(['renumber', '--stranded', '--to=new'])).to.include({
      code: 0,
      stdout: 'No address changes.\n',
    });
  });

  it('makes no Service public that did not ask for it', async () => {
    await serviceAt('web', '192.0.2.10');
    await api.patch('pool', 'new', { spec: { scheme: 'Public' } });
    expect((await asData(['renumber', '--from=lan', '--to=new', '--yes'])).staying[0].why).to.contain(
      'pool new is Public',
    );
    await api.annotate('claim', 'web', { 'berth.dev/renumber': 'new,192.0.2.10' });
    await api.claimWith('web', 'Allocated', 'PoolNotAllowed');
    await shows('web', '192.0.2.10');
  });
});

describe('berth drain', () => {
  useController();

  it('names what cannot move, gives up on a silent node, and can be run again', async () => {
    await addNodes(['n1', 'n2'], { obeyed: EVERYTHING });
    await serviceAt('web', '192.0.2.10', { forwarding: 'KubeProxy' });
    await serviceAt('pinned', '192.0.2.11', { 'pin-node': 'n1' });
    await assigned('192.0.2.10', 'n1', 'n2');
    for (const vip of ['192.0.2.10', '192.0.2.11']) await hold(vip);
    expect((await berth(['drain', 'n9'])).stderr).to.equal('berth: "n9" is not a node\n');

    const { steps, staying, failure, code } = await asData(['drain', 'n1', '--yes', '--timeout=1s']);
    expect(steps).to.deep.equal([{ address: '192.0.2.10', change: 'leaves n1', endsConnectionsOf: ['default/web'] }]);
    expect(staying).to.deep.equal([{ address: '192.0.2.11', why: 'n2 is not the pinned node' }]);
    expect([code, failure]).to.deep.equal([
      1,
      'n1 has not given up 192.0.2.10 in time; run the command again to go on',
    ]);

    await assigned('192.0.2.10', 'n2');
    await hold('192.0.2.10');
    expect((await berth(['drain', 'n1', '--yes'])).stdout).to.contain('a reboot would interrupt 192.0.2.11');
    expect((await berth(['undrain', 'n1', '--yes'])).code).to.equal(0);
    await assigned('192.0.2.10', 'n2', 'n1');
  });
});
