import { expect } from 'chai';
import { berth, diagnosed, explained } from '../lab/clients/cli.ts';
import { echoPod, exposed, IN_A_SET, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { addNodes, freed, hold } from './agents.ts';
import { api, converge, lab, restartController, serviceAt, shows, stopControllers, useController } from './fixture.ts';

const ask = (name, addresses) => api.annotate('service', name, { 'berth.dev/addresses': addresses });
const setAddress = (name) => api.patch('pod', name, { status: { podIPs: [{ ip: '10.244.1.5' }] } }, 'status');

describe('a request', () => {
  useController();

  it("for another Service's address shows as unmet, and is met once that one asks for the next in a ring", async () => {
    for (const [index, name] of ['a', 'b', 'c'].entries()) await serviceAt(name, `192.0.2.1${index}`);
    await ask('a', '192.0.2.11');
    await api.claimWith('a', 'Allocated', 'AddressInUse');
    expect(await lab.kubectl('get', 'lbc', 'a')).to.match(/192\.0\.2\.10 .* AddressInUse/);
    await ask('b', '192.0.2.10');
    await shows('a', '192.0.2.11');
    await shows('b', '192.0.2.10');

    await Promise.all([ask('b', '192.0.2.11'), ask('a', '192.0.2.12'), ask('c', '192.0.2.10')]);
    await Promise.all([shows('b', '192.0.2.11'), shows('a', '192.0.2.12'), shows('c', '192.0.2.10')]);
  });

  it('from another namespace makes no Service let go', async () => {
    await serviceAt('blue/web', '192.0.2.10');
    await serviceAt('red/web', '192.0.2.11');
    await Promise.all([ask('blue/web', '192.0.2.11'), ask('red/web', '192.0.2.10')]);
    await converge();
    expect([await api.vipsOf('blue/web'), await api.vipsOf('red/web')]).to.deep.equal([['192.0.2.10'], ['192.0.2.11']]);
  });

  it('under a misspelt key draws an Event', async () => {
    const web = await serviceAt('web', '192.0.2.10', { 'berth.io/addresses': '192.0.2.15' });
    expect(await api.eventOn(web, 'IgnoredSetting')).to.contain('did you mean berth.dev/addresses?');
  });

  it("under the old load balancer's class is served once Berth is given that name", async () => {
    await api.create('service', 'web', service({}, { loadBalancerClass: 'example.com/old' }));
    await converge();
    await shows('web');
    await restartController('--other-classes=example.com/old');
    await shows('web', '192.0.2.10');
    await stopControllers();
  });

  it("ends when its Service is deleted, whatever becomes of the old load balancer's finalizer", async () => {
    await serviceAt('web', '192.0.2.10');
    await api.patch('service', 'web', { metadata: { finalizers: ['service.kubernetes.io/load-balancer-cleanup'] } });
    await api.delete('service', 'web');
    await freed('192.0.2.10');
    const [command] = (await diagnosed('Deleted Services')).details;
    expect((await explained('svc/web')).fix).to.equal(command);
    await lab.on('client', ['sh', '-c', command]);
    expect(await api.get('service', 'web')).to.equal(undefined);
  });

  it('that is refused keeps a pod with the readiness gate from being ready', async () => {
    await addNodes(['n1']);
    const gate = { readinessGates: [{ conditionType: 'berth.dev/Ready' }] };
    await api.create('pod', 'game', echoPod('n1', exposed('7777/UDP', { pools: 'lna' }), gate));
    await setAddress('game');
    const gateIs = (status, reason) =>
      until(`the gate to be ${reason}`, async () =>
        expect(
          (await api.get('pod', 'game')).status.conditions.find(({ type }) => type === 'berth.dev/Ready'),
        ).to.include({ status, reason }),
      );
    await gateIs('False', 'NoPool');
    await api.annotate('pod', 'game', { 'berth.dev/pools': 'lan' });
    await api.claimWith('game.pod', 'Allocated', 'Allocated');
    await hold('192.0.2.10');
    await gateIs('True', 'Serving');
  });

  it('of a fixed pod that is scaled away is listed as reserved', async () => {
    await api.create('pod', 'game-0', echoPod('', { ...exposed('7777/UDP', { fixed: 'true' }), ...IN_A_SET }));
    await api.claimWith('game-0.pod', 'Allocated', 'Allocated');
    await api.delete('pod', 'game-0');
    await until('the reason', async () => (await api.get('claim', 'game-0.pod')).status.summary.reason === 'Reserved');
    const { stdout } = await berth(['status']);
    await api.delete('claim', 'game-0.pod');
    expect(stdout).to.match(/^RESERVED.*\ndefault\/game-0.pod +192.0.2.10 +2\d{4}\/UDP$/m);
    expect(stdout).not.to.contain('claim default/game-0.pod');
  });
});
