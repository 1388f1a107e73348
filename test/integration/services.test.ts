import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ports, service } from '../lab/clients/objects.ts';
import { succeeds, until } from '../lab/shell.ts';
import { freed } from './agents.ts';
import {
  api,
  apply,
  converge,
  lab,
  restartController,
  serviceAt,
  setIngress,
  shows,
  stopControllers,
  useController,
} from './fixture.ts';

describe('Services', () => {
  useController();

  it('release everything when their type changes', async () => {
    await serviceAt('web', '192.0.2.10');
    await api.patch('service', 'web', { spec: { type: 'ClusterIP' } });
    await freed('192.0.2.10');
    expect(await api.get('claim', 'web')).to.equal(undefined);
    expect((await api.get('service', 'web')).metadata.annotations).to.equal(undefined);
  });

  it('move on request, stay when refused, say why, and move once they can', async () => {
    await serviceAt('other', '192.0.2.12', {}, { loadBalancerIP: '192.0.2.12' });
    const web = await serviceAt('web', '192.0.2.10');
    await api.annotate('service', 'web', { 'berth.dev/addresses': ' 192.0.2.11, ' });
    await shows('web', '192.0.2.11');
    await freed('192.0.2.10');
    await api.annotate('service', 'web', { 'berth.dev/addresses': '192.0.2.12' });
    await api.claimWith('web', 'Allocated', 'AddressInUse');
    expect(await api.eventOn(web, 'AddressInUse')).to.contain('192.0.2.12 is in use by default/other; ask for another');
    await shows('web', '192.0.2.11');
    await api.delete('service', 'other');
    await shows('web', '192.0.2.12');
  });

  it('are told of a misspelt key and of a bad value, and keep their address', async () => {
    const web = await serviceAt('web', '192.0.2.10', { adresses: '192.0.2.15' });
    expect(await api.eventOn(web, 'IgnoredSetting')).to.contain('berth.dev/adresses');
    await api.annotate('service', 'web', { 'berth.dev/scheme': 'outside' });
    expect(await api.eventOn(web, 'InvalidRequest')).to.contain('"outside" is neither');
    await shows('web', '192.0.2.10');
  });

  it('show in the usage of their pool, which an overlapping or edited pool does not disturb', async () => {
    await api.create('pool', 'other', { spec: { addresses: ['192.0.2.30', '2001:db8::/64'] } });
    await serviceAt('web', '192.0.2.10');
    await until('the usage', async () =>
      expect(await lab.kubectl('get', 'vippools')).to.match(
        /lan .* 1 +9 +True[^]*other .* 0 +1 +0 +18446744073709551616 +True/,
      ),
    );
    const edited = await api.patch('pool', 'lan', { spec: { addresses: ['192.0.2.10-192.0.2.30'] } });
    expect(await api.eventOn(edited, 'OverlappingPool')).to.contain('192.0.2.30 is also in pool other');
    await serviceAt('new', '192.0.2.30');
    await api.delete('pool', 'lan');
    await api.claimWith('web', 'Allocated', 'OutsidePools');
    await shows('web', '192.0.2.10');
  });

  it('get their generated claim and their VipBinding back after a hand edit or deletion, with the same address', async () => {
    await serviceAt('first', '192.0.2.10');
    await serviceAt('web', '192.0.2.11');
    await api.delete('service', 'first');
    await freed('192.0.2.10');
    await api.patch('claim', 'web', {
      metadata: { labels: { 'berth.dev/source': null } },
      spec: { addresses: ['192.0.2.15'] },
    });
    await until('the edit to be undone', async () => !(await api.get('claim', 'web')).spec.addresses);

    const deletions = [
      [['claim', 'web']],
      [['binding', '192.0.2.11']],
      [
        ['claim', 'web'],
        ['binding', '192.0.2.11'],
      ],
    ];
    for (const [index, objects] of deletions.entries()) {
      if (index === 2) await stopControllers();
      for (const object of objects) await api.delete(...object);
      if (index === 2) await restartController();
      const claim = await api.claimWith('web', 'Allocated', 'Allocated');
      expect(claim.status.summary.addresses).to.equal('192.0.2.11');
      await until(
        'its VipBinding',
        async () => (await api.get('binding', '192.0.2.11')).spec.owner.uid === claim.metadata.uid,
      );
    }
  });

  it('are released and served once a controller starts, if they came and went while none ran', async () => {
    await serviceAt('gone', '192.0.2.10');
    await serviceAt('reborn', '192.0.2.11');
    await stopControllers();
    for (const name of ['gone', 'reborn']) await api.delete('service', name);
    await api.create('pool', 'late', { spec: { addresses: ['192.0.2.40'], autoAssign: false } });
    await api.create('service', 'reborn', service({ pools: 'late' }));
    await restartController();
    await shows('reborn', '192.0.2.40');
    await Promise.all(['192.0.2.10', '192.0.2.11'].map(freed));
  });

  it('join a hand-written reservation, which outlives them and is never overwritten', async () => {
    const spec = { addresses: ['192.0.2.15'], sharingKey: 'k' };
    await api.create('claim', 'reserved', { spec });
    await api.claimWith('reserved', 'Allocated', 'Allocated');
    await serviceAt('web', '192.0.2.15', { 'sharing-key': 'k' });
    const twin = await api.create('service', 'reserved', service());
    expect(await api.eventOn(twin, 'ClaimNameTaken')).to.contain('hand-written');
    for (const name of ['web', 'reserved']) await api.delete('service', name);
    await converge();
    expect((await api.get('claim', 'reserved')).spec).to.deep.equal(spec);
    expect((await api.get('binding', '192.0.2.15')).spec.owner.name).to.equal('reserved');
  });

  it("cannot join, move, pin or take another namespace's address, or add a route", async () => {
    await serviceAt('blue/web', '192.0.2.10', { 'sharing-key': 'k' });
    await converge();
    const before = await api.get('binding', '192.0.2.10');
    const theirs = { addresses: '192.0.2.10', 'sharing-key': 'k', 'share-with': 'blue,red' };
    await api.create('service', 'red/join', service({ ...theirs, 'pin-node': 'n1' }, { ports: ports(81) }));
    await api.create('service', 'red/route', service({ addresses: '192.0.2.15/8' }));
    await api.create('claim', 'red/take', {
      spec: { addresses: ['192.0.2.10'] },
      status: { addresses: [{ address: '192.0.2.10', pool: 'lan', scheme: 'Internal' }] },
    });
    await serviceAt('red/forged', '192.0.2.11', { vip: '192.0.2.10/32', claim: 'web', 'sharing-key': 'k' });
    for (const [name, reason] of [
      ['join', 'AddressInUse'],
      ['take', 'AddressInUse'],
      ['route', 'PrefixNotAllowed'],
    ]) {
      expect((await api.claimWith(`red/${name}`, 'Allocated', reason)).status.addresses).to.equal(undefined);
    }
    expect(await api.get('binding', '192.0.2.10')).to.deep.equal(before);
  });

  it('of another class are never touched, and their addresses are not handed out', async () => {
    await api.create('service', 'foreign', service({ claim: 'copied' }, { loadBalancerClass: 'example.com/lb' }));
    const before = await setIngress('foreign', '192.0.2.10');
    await restartController('--serve-unclassed=false');
    await api.create('service', 'unclassed', service());
    await serviceAt('ours', '192.0.2.11', {}, { loadBalancerClass: 'berth.dev/berth' });
    expect(await api.get('service', 'foreign')).to.deep.equal(before);
    expect((await api.list('claim')).map(({ metadata }) => metadata.name)).to.deep.equal(['ours']);
    await stopControllers();
  });

  it('are left to a controller that keeps rewriting their status, for a while and with a word', async () => {
    const web = await serviceAt('web', '192.0.2.10');
    const since = await converge();
    for (let round = 0; round < 30; round++) {
      await setIngress('web', '203.0.113.1');
      await sleep(100);
    }
    expect(await api.eventOn(web, 'RivalController')).to.contain('backs off');
    expect(since().filter((write) => write.includes('services/status')).length).to.be.within(3, 8);
  });

  it("keep the addresses that MetalLB and kube-vip gave them, and lose k3s's only for one of ours", async () => {
    await stopControllers();
    await api.create('node', 'n1', { status: { addresses: [{ type: 'InternalIP', address: '192.0.2.12' }] } });
    const moved = [
      ['blue/a', '192.0.2.10', { 'metallb.universe.tf/address-pool': 'old-name' }, {}],
      ['red/b', '192.0.2.10', {}, { ports: ports(81) }],
      ['c', '192.0.2.14', { 'kube-vip.io/loadbalancerIPs': '192.0.2.14' }, { loadBalancerIP: '192.0.2.14' }],
      ['k3s', '192.0.2.12', { pools: 'later' }, {}],
    ];
    await api.create('service', 'new', service());
    for (const [name, vip, annotations, spec] of moved) {
      await api.create('service', name, service(annotations, spec));
      await setIngress(name, vip);
    }
    await restartController();
    await shows('new', '192.0.2.11');
    await converge();
    for (const [name, vip] of moved) await shows(name, vip);
    expect((await api.list('binding')).map(({ spec }) => spec.address)).to.deep.equal([
      '192.0.2.10',
      '192.0.2.11',
      '192.0.2.14',
    ]);
    await api.create('pool', 'later', { spec: { addresses: ['192.0.2.40'] } });
    await shows('k3s', '192.0.2.40');
  });

  it("keep another load balancer's address that is in no pool, and are told how to have Berth adopt or replace it", async () => {
    await stopControllers();
    const kept = await api.create('service', 'kept', service());
    await api.create('service', 'replaced', service());
    await api.create('service', 'own', service({ vip: '203.0.113.3/32' }));
    for (const [index, name] of ['kept', 'replaced', 'own'].entries()) await setIngress(name, `203.0.113.${index + 1}`);
    await restartController();
    expect(await api.eventOn(kept, 'ForeignAddress')).to.contain('add it to a VipPool to keep it');
    await shows('own', '192.0.2.10');
    await converge();
    expect([await api.vipsOf('kept'), await api.vipsOf('replaced')]).to.deep.equal([['203.0.113.1'], ['203.0.113.2']]);
    await api.annotate('service', 'replaced', { 'berth.dev/addresses': '192.0.2.15' });
    await shows('replaced', '192.0.2.15');
    await api.create('pool', 'theirs', { spec: { addresses: ['203.0.113.1'] } });
    expect((await api.claimWith('kept', 'Allocated', 'Allocated')).status.summary.addresses).to.equal('203.0.113.1');
  });

  it('keep the address behind a hostname when their claim is deleted by hand, and release it when they go', async () => {
    await serviceAt('first', '192.0.2.10');
    await api.create('service', 'web', service({ hostname: 'lb.example.com' }));
    await until('the hostname', async () => (await api.get('service', 'web')).status.loadBalancer.ingress[0].hostname);
    await api.delete('service', 'first');
    await freed('192.0.2.10');
    await api.delete('claim', 'web');
    expect((await api.claimWith('web', 'Allocated', 'Allocated')).status.summary.addresses).to.equal('192.0.2.11');
    await api.annotate('service', 'web', { 'berth.dev/addresses': '192.0.2.12' });
    await freed('192.0.2.11');
    await api.delete('service', 'web');
    await freed('192.0.2.12');
  });

  it("are a tenant's only way to a backend: node backends are refused, also by an edit", async () => {
    const spec = {
      listeners: [{ name: 'a', protocol: 'TCP', port: 80 }],
      backend: { nodes: { addresses: ['10.0.0.1'] } },
    };
    await api.create('claim', 'red/aim', { spec });
    const { status } = await api.claimWith('red/aim', 'Allocated', 'InvalidRequest');
    expect([status.addresses, status.backends]).to.deep.equal([undefined, undefined]);
    await api.create('claim', 'red/edit', { spec: {} });
    await api.claimWith('red/edit', 'Allocated', 'Allocated');
    await api.patch('claim', 'red/edit', { spec });
    expect((await api.claimWith('red/edit', 'Allocated', 'InvalidRequest')).status.backends).to.equal(undefined);
  });

  it("show an address that they own while the claim's status is refused, and keep it under the next leader", async () => {
    const [apiVersion, metadata] = ['admissionregistration.k8s.io/v1', { name: 'no-status' }];
    const rule = {
      apiGroups: ['berth.dev'],
      apiVersions: ['*'],
      operations: ['UPDATE'],
      resources: ['loadbalancerclaims/status'],
    };
    const refusal = { matchConstraints: { resourceRules: [rule] }, validations: [{ expression: 'false' }] };
    await apply(
      { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec: refusal },
      {
        apiVersion,
        kind: 'ValidatingAdmissionPolicyBinding',
        metadata,
        spec: { policyName: metadata.name, validationActions: ['Deny'] },
      },
    );
    try {
      await api.create('claim', 'probe', { spec: { pools: ['none'] } });
      await until('the refusal', async () => !(await succeeds(api.patch('claim', 'probe', { status: {} }, 'status'))));
      await api.create('service', 'web', service());
      await shows('web', '192.0.2.10');
      await api.create('service', 'sharer', service({ 'sharing-key': 'both' }));
      await shows('sharer', '192.0.2.11');
      await restartController();
      await api.create('service', 'other', service({ 'sharing-key': 'both' }, { ports: ports(81) }));
      await shows('other', '192.0.2.11');
      expect((await api.get('claim', 'web')).status).to.equal(undefined);
    } finally {
      await lab.kubectl('delete', 'validatingadmissionpolicybinding,validatingadmissionpolicy', metadata.name);
    }
    expect((await api.claimWith('web', 'Allocated', 'Allocated')).status.summary.addresses).to.equal('192.0.2.10');
    await api.claimWith('sharer', 'Allocated', 'Allocated');
  });

  it("get a pool's last address in the order of their age, under a new leader too", async () => {
    await api.patch('pool', 'lan', { spec: { addresses: ['192.0.2.10'] } });
    await serviceAt('first', '192.0.2.10');
    for (const name of ['older', 'newer']) {
      await api.create('service', name, service());
      await api.claimWith(name, 'Allocated', 'PoolExhausted');
      // Ages are in whole seconds.
      await sleep(1100);
    }
    await stopControllers();
    await api.patch('pool', 'lan', { spec: { addresses: ['192.0.2.10-192.0.2.11'] } });
    await restartController();
    await shows('older', '192.0.2.11');
  });

  it('cause no write once converged, nor does a restart', async () => {
    await api.patch('pool', 'lan', { spec: { addresses: ['192.0.2.10'] } });
    await serviceAt('b', '192.0.2.10', { 'sharing-key': 'k', typo: 'x' });
    await serviceAt('c', '192.0.2.10', { 'sharing-key': 'k' }, { ports: ports(81) });
    await api.create('service', 'a', service());
    await api.claimWith('a', 'Allocated', 'PoolExhausted');
    const since = await converge();
    await restartController();
    await sleep(4000);
    expect(since()).to.deep.equal([]);
  });
});
