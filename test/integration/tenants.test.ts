import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { echoPod, exposed, gameServer, ports, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { freed } from './agents.ts';
import { api, converge, restartController, serviceAt, shows, stopControllers, useController } from './fixture.ts';

const list = (length, item) => Array.from({ length }, (_, index) => item(index));
const allocated = (name, reason = 'Allocated') => api.claimWith(name, 'Allocated', reason);
const messageOf = ({ status }) => status.conditions.find(({ type }) => type === 'Allocated').message;
/** A status without what reports on the request. */
const inForce = ({ status }) => ({
  ...status,
  summary: { ...status.summary, reason: undefined },
  conditions: undefined,
  observedGeneration: undefined,
});
const annotationsOf = async (kind, name) => (await api.get(kind, name)).metadata.annotations;
const eventsOn = async ({ metadata }, reason) =>
  (await api.list('event')).filter((event) => event.involvedObject.uid === metadata.uid && event.reason === reason);

/** With its traffic cut, a pod is told its ports although no agent runs. */
async function start(name, listeners, annotations = {}) {
  const pod = await api.create('pod', name, echoPod('', exposed(listeners, { disabled: 'true', ...annotations })));
  await api.patch('pod', name, { status: { phase: 'Running', podIPs: [{ ip: '10.244.1.5' }] } }, 'status');
  return pod;
}
const told = (name) =>
  until(`the endpoints of ${name}`, async () => (await annotationsOf('pod', name))['berth.dev/endpoints']);

describe('a tenant', () => {
  useController();

  it("gets no more addresses and ports than the pool's limit, and loses none when that is lowered", async () => {
    await api.patch('pool', 'lan', { spec: { perNamespace: { addresses: 1, ports: 3 } } });
    await until('the edit', async () => (await api.get('pool', 'lan')).status.observedGeneration === 2);
    await serviceAt('first', '192.0.2.10', { 'sharing-key': 'k' });
    await serviceAt('sharer', '192.0.2.10', { 'sharing-key': 'k' }, { ports: ports(81) });
    await api.create('service', 'picked', service());
    await api.create('service', 'named', service({ addresses: '192.0.2.15' }));
    for (const name of ['picked', 'named']) await allocated(name, 'QuotaExceeded');
    await serviceAt('blue/web', '192.0.2.11');

    await Promise.all(['a', 'b', 'c'].map((name) => start(name, '7777,7778')));
    await converge();
    const pods = await api.list('claim', 'berth.dev/source=pod');
    expect(pods.map(({ status }) => status.summary.reason)).to.have.members([
      'Disabled',
      'QuotaExceeded',
      'QuotaExceeded',
    ]);
    await api.patch('pool', 'lan', { spec: { perNamespace: { addresses: 0, ports: 0 } } });
    await converge();
    await allocated('first');
    await allocated(pods.find(({ status }) => status.addresses).metadata.name);
  });

  it('gains no address by forging endpoints, while true ones bring lost claims back', async () => {
    await start('first', '7777');
    await allocated('first.pod');
    for (const host of [15, 16, 17]) {
      const endpoints = JSON.stringify([{ address: `192.0.2.${host}`, port: 20000, targetPort: 7777 }]);
      await start(`forged-${host}`, '7777', { endpoints });
      expect((await allocated(`forged-${host}.pod`)).status.summary.addresses).to.equal('192.0.2.10');
    }
    await api.patch('pool', 'lan', { spec: { podsPerAddress: 3 } });
    await until('the edit', async () => (await api.get('pool', 'lan')).status.observedGeneration === 2);
    await start('true', '7777');
    expect(await told('true')).to.contain('192.0.2.11');
    const { addresses, ports: held } = (await allocated('true.pod')).status.summary;
    await stopControllers();
    await api.delete('pod', 'forged-15');
    await api.delete('claim', 'true.pod');
    await api.delete('binding', '192.0.2.11');
    await api.patch('pool', 'lan', { spec: { podsPerAddress: 250 } });
    await restartController();
    expect((await allocated('true.pod')).status.summary).to.include({ addresses, ports: held });
  });

  it('changes only their own claim by switching its backend between a pod and a Service', async () => {
    const listeners = [{ name: 'a', protocol: 'TCP', port: 20500 }];
    const switchTo = (name, spec) =>
      api.patch('claim', name, {
        spec: { sharingKey: null, nodeName: null, ...spec, backend: { pod: null, service: null, ...spec.backend } },
      });
    await api.create('claim', 'red/first', { spec: { listeners, backend: { pod: 'x' } } });
    await allocated('red/first');
    await api.create('claim', 'blue/pod', {
      spec: { listeners: [{ name: 'a', protocol: 'TCP', targetPort: 1 }], backend: { pod: 'x' } },
    });
    await allocated('blue/pod');
    await api.create('claim', 'red/owner', {
      spec: { listeners, backend: { service: 'x' }, sharingKey: 'k', shareWith: ['blue'] },
    });
    await allocated('red/owner');
    await serviceAt('blue/web', '192.0.2.11', { 'sharing-key': 'k' });
    await converge();
    const others = () =>
      Promise.all(['blue/pod', 'blue/web'].map(async (name) => inForce(await api.get('claim', name))));
    const before = await others();
    const podsBinding = await api.get('binding', '192.0.2.10');

    await switchTo('red/first', { backend: { service: 'x' }, nodeName: 'elsewhere', pools: ['none'] });
    expect((await allocated('red/first', 'NoPool')).status.summary.addresses).to.equal('192.0.2.10');
    await switchTo('red/first', { backend: { service: 'x' }, pools: null });
    expect((await allocated('red/first')).status.summary.addresses).to.equal('192.0.2.12');
    await switchTo('red/owner', { backend: { pod: 'x' } });
    expect((await allocated('red/owner')).status.summary.addresses).to.equal('192.0.2.10');
    await converge();
    expect(await others()).to.deep.equal(before);
    expect(await api.get('binding', '192.0.2.10')).to.deep.equal(podsBinding);
  });

  it('changes nothing by an edit of a Service that is refused, and is told why', async () => {
    await serviceAt('web', '192.0.2.10', {}, { loadBalancerSourceRanges: ['10.0.0.0/8'] });
    const before = inForce(await allocated('web'));
    const ranges = list(4097, (index) => `11.${index >> 8}.${index & 255}.0/24`);
    for (const [annotations, loadBalancerSourceRanges, refusal] of [
      [{}, ranges, '4097 entries; the limit is 4096'],
      [{ 'berth.dev/addresses': '192.0.2.300', 'berth.dev/pin-node': 'n9' }, null, 'is not an address'],
      [{ 'berth.dev/sharing-key': `${'k'.repeat(252)}😀` }, null, 'longer than 253 characters'],
    ]) {
      await api.patch('service', 'web', {
        metadata: { annotations },
        spec: { loadBalancerSourceRanges, ports: ports(81) },
      });
      await until('the refusal', async () => messageOf(await allocated('web', 'InvalidRequest')).includes(refusal));
      expect(inForce(await api.get('claim', 'web'))).to.deep.equal(before);
    }
    await api.annotate('service', 'web', { 'berth.dev/sharing-key': null, 'berth.dev/addresses': null });
    expect((await allocated('web')).status.summary.ports).to.equal('81/TCP,81/UDP');
  });

  it('changes nothing by an edit of a hand-written claim that is refused', async () => {
    const listener = (name, port) => ({ name, protocol: 'TCP', port });
    const spec = {
      listeners: [listener('a', 80)],
      backend: { service: 'a' },
      sourceRanges: ['10.0.0.0/8'],
      forwarding: 'NAT',
    };
    await api.create('claim', 'own', { spec });
    const before = inForce(await allocated('own'));
    const listeners = [listener('a', 81), listener('b', 81)];
    await api.patch('claim', 'own', {
      spec: { listeners, backend: { service: 'b' }, sourceRanges: null, proxyProtocol: 'v2' },
    });
    expect(inForce(await allocated('own', 'InvalidRequest'))).to.deep.equal(before);
    await api.create('service', 'a', service({}, { externalTrafficPolicy: 'Local' }));
    await until(
      'the accepted backend to be followed',
      async () => (await api.get('claim', 'own')).status.forwarding.local,
    );
  });

  it('is refused a new Service with a sharing key of 252 letters and an emoji', async () => {
    const web = await api.create('service', 'web', service({ 'sharing-key': `${'k'.repeat(252)}😀` }));
    expect(await api.eventOn(web, 'InvalidRequest')).to.contain('an emoji counts as two');
  });

  it("cannot have kube-proxy take a sharer's port by making it the 2,049th", async () => {
    await serviceAt('blue/web', '192.0.2.10', { 'sharing-key': 'k', 'share-with': 'red' }, { ports: ports(9000) });
    await serviceAt('red/web', '192.0.2.10', { 'sharing-key': 'k' });
    const many = [...ports(...list(1024, (index) => index + 1)), ports(9000)[0]];
    await api.patch('service', 'red/web', { spec: { ports: many } });
    const claim = await allocated('red/web', 'InvalidRequest');
    expect(messageOf(claim)).to.match(/2049 entries.*9000\/TCP on 192.0.2.10 is taken/);
    expect(claim.status.summary.ports).to.equal('80/TCP,80/UDP');
    await until(
      'Berth to forward',
      async () => (await api.get('service', 'red/web')).status.loadBalancer.ingress[0].ipMode === 'Proxy',
    );
  });

  it('gets 1,024 ports for a pod if its annotations can hold them, and is told if not', async () => {
    await start('fits', '1-1024/UDP');
    expect(JSON.parse(await told('fits'))).to.have.length(1024);
    const large = await api.create(
      'pod',
      'large',
      echoPod('', gameServer('game', { PortProtocols: '1-1024/TCPUDP' }, 'Berth')),
    );
    expect(await api.eventOn(large, 'InvalidRequest')).to.match(/the limit is 224 KiB, which is about \d+ such ports/);
    const full = await start('full', '1-1024/UDP', { 'example.com/notes': 'x'.repeat(200_000) });
    expect(await api.eventOn(full, 'AnnotationsTooLarge')).to.contain('256 KiB');
  });

  it('gets a status for a Service with more backends than a claim can list, and none of them is in the record', async () => {
    await serviceAt('wide', '192.0.2.10', { 'proxy-protocol': 'v2' }, { selector: undefined, ports: [ports(80)[0]] });
    const { spec } = await api.get('binding', '192.0.2.10');
    for (let slice = 0; slice < 12; slice++) {
      await api.create('endpointSlice', `wide-${slice}`, {
        metadata: { labels: { 'kubernetes.io/service-name': 'wide' } },
        addressType: 'IPv4',
        ports: [{ name: 'tcp-80', port: 7777 }],
        endpoints: list(1000, (index) => ({ addresses: [`10.${slice}.${index >> 8}.${index & 255}`] })),
      });
    }
    await converge();
    expect((await api.get('claim', 'wide')).status.backends.length).to.be.within(5000, 11_999);
    expect((await api.get('binding', '192.0.2.10')).spec).to.deep.equal(spec);
    for (let slice = 0; slice < 12; slice++) await api.delete('endpointSlice', `wide-${slice}`);
  });

  it('is refused more proxied ports on one address than HAProxy can have, and large sharers go into pages', async () => {
    const annotations = { 'sharing-key': 'k', 'proxy-protocol': 'v2' };
    const tcpFrom = (first, count) => ({ ports: list(count, (index) => ports(first + index)[0]) });
    await serviceAt('first', '192.0.2.10', annotations, tcpFrom(1, 2048));
    await serviceAt('second', '192.0.2.10', annotations, tcpFrom(3000, 2048));
    await api.create('service', 'third', service(annotations, tcpFrom(6000, 1)));
    expect(messageOf(await allocated('third', 'InvalidRequest'))).to.contain(
      '4097 proxied TCP ports; the limit is 4096',
    );
    expect(await api.list('page')).to.have.length.above(0);
    await api.delete('service', 'second');
    await shows('third', '192.0.2.10');
  });

  it('is told when a Service has more externalIPs than count as taken', async () => {
    const externalIPs = list(257, (index) => `198.18.${index >> 7}.${index & 127}`);
    const plain = { type: 'ClusterIP', allocateLoadBalancerNodePorts: undefined, externalIPs };
    const created = await api.create('service', 'plain', service({}, plain));
    const event = await until('the Event', async () => (await eventsOn(created, 'IgnoredSetting'))[0]);
    expect(event.message).to.contain('only the first 256 externalIPs');
  });

  it("who keeps stripping Berth's annotations is backed off from, told once, and still served", async () => {
    const web = await serviceAt('web', '192.0.2.10');
    const pod = await start('game', '7777');
    await told('game');
    const since = await converge();
    for (let round = 0; round < 20; round++) {
      await api.annotate('service', 'web', { 'berth.dev/vip': null });
      await api.annotate('pod', 'game', { 'berth.dev/endpoints': null });
      await sleep(100);
    }
    for (const [object, kind] of [
      [web, 'services'],
      [pod, 'pods'],
    ]) {
      await api.eventOn(object, 'AnnotationsRemoved');
      expect(await eventsOn(object, 'AnnotationsRemoved')).to.have.length(1);
      expect(since().filter((write) => write.includes(`${kind}/status`)).length).to.be.within(3, 6);
    }
    await api.annotate('service', 'web', { 'berth.dev/addresses': '192.0.2.15' });
    await shows('web', '192.0.2.15');
  });
});

describe("somebody else's address", () => {
  useController();

  /** Reports as an agent would. */
  const report = (vip, status) => api.patch('binding', vip, { status }, 'status');
  const message = '02:00:00:00:00:01 already answers for it';
  const conditions = [
    { type: 'Ready', status: 'False', reason: 'ForeignMAC', message, lastTransitionTime: '2020-01-01T00:00:00Z' },
  ];

  it('is not handed out while a Service has it among its externalIPs', async () => {
    await api.create(
      'service',
      'red/plain',
      service({}, { type: 'ClusterIP', allocateLoadBalancerNodePorts: undefined, externalIPs: ['192.0.2.10'] }),
    );
    await serviceAt('web', '192.0.2.11');
    await api.create('service', 'named', service({ addresses: '192.0.2.10' }));
    expect(messageOf(await allocated('named', 'AddressInUse'))).to.contain('externalIPs');
    await api.delete('service', 'red/plain');
    await shows('named', '192.0.2.10');
  });

  it('is replaced unless it has been held, and the next leader knows of it and of the freed ones', async () => {
    const web = await serviceAt('web', '192.0.2.10');
    await report('192.0.2.10', { conditions, occupant: '02:00:00:00:00:01' });
    await shows('web', '192.0.2.11');
    expect(await api.eventOn(web, 'ForeignMAC')).to.contain('02:00:00:00:00:01');
    await report('192.0.2.11', { epoch: 0, conditions });
    await until(
      'the address to count as proven',
      async () => !(await api.get('claim', 'web')).status.addresses[0].picked,
    );
    await freed('192.0.2.10');
    await serviceAt('brief', '192.0.2.12');
    await api.delete('service', 'brief');
    await until('the lists', async () => {
      const { status } = await api.get('pool', 'lan');
      expect(status.occupied.map(({ address, mac }) => `${address} ${mac}`)).to.deep.equal([
        '192.0.2.10 02:00:00:00:00:01',
      ]);
      return expect([status.freed, status.ipv4.free]).to.deep.equal([['192.0.2.10', '192.0.2.12'], '8']);
    });
    await restartController();
    await serviceAt('new', '192.0.2.13');
    await shows('web', '192.0.2.11');
  });
});
