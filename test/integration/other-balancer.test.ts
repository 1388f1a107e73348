// Berth's defaults beside the traces of another load balancer. None is installed, so the tests write its statuses.
import { expect } from 'chai';
import { berth, diagnosed, explained } from '../lab/clients/cli.ts';
import { service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { freed } from './agents.ts';
import {
  api,
  converge,
  restartController,
  serviceAt,
  setIngress,
  shows,
  stopControllers,
  useController,
} from './fixture.ts';

const adopt = (name, value) => api.patch('service', name, { metadata: { labels: { 'berth.dev/adopt': value } } });
const versionOf = async (name) => (await api.get('service', name)).metadata.resourceVersion;

/** Creates Services that show the addresses from 203.0.113.1 on, before a controller sees them. */
async function theirs(services, ...flags) {
  await stopControllers();
  for (const [index, [name, object]] of Object.entries(services).entries()) {
    await api.create('service', name, object);
    await setIngress(name, `203.0.113.${index + 1}`);
  }
  const versions = await Promise.all(Object.keys(services).map(versionOf));
  await restartController(...flags);
  return versions;
}

describe('beside another load balancer', () => {
  useController();

  it('no default writes to a Service whose address Berth did not hand out, whatever it asks for', async () => {
    const services = {
      plain: service(),
      'kube-vip': service({ 'kube-vip.io/loadbalancerIPs': '203.0.113.2' }, { loadBalancerIP: '203.0.113.2' }),
      pooled: service({ 'metallb.io/address-pool': 'lan' }),
      shared: service({ 'metallb.io/allow-shared-ip': 'key' }),
      'dual-stack': service({}, { ipFamilyPolicy: 'PreferDualStack' }),
    };
    const versions = await theirs(services);
    for (const name in services)
      expect(await api.eventOn(await api.get('service', name), 'ForeignAddress'), name).to.contain('berth adopt');
    await converge();
    expect(await Promise.all(Object.keys(services).map(versionOf))).to.deep.equal(versions);
    expect(await api.list('binding')).to.deep.equal([]);
  });

  it('a new Service with no class waits for that one and says so, until none of its Services is left', async () => {
    await theirs({ old: service() });
    const created = await api.create('service', 'new', service());
    await serviceAt('ours', '192.0.2.10', {}, { loadBalancerClass: 'berth.dev/berth' });
    expect(await api.eventOn(created, 'OtherLoadBalancer')).to.contain('loadBalancerClass: berth.dev/berth');
    expect(await explained('svc/new')).to.include({ reason: 'OtherLoadBalancer' });
    expect((await diagnosed('Other balancers')).message).to.contain('because of default/old');
    expect((await berth(['adopt', 'svc/old', '--yes'])).code).to.equal(1);
    await api.delete('service', 'old');
    await shows('new', '192.0.2.11');
    expect((await api.get('service', 'new')).status.conditions).to.equal(undefined);
  });

  it('an adopted Service is served with its status as the other one writes it, and keeps that when it is handed back', async () => {
    await api.create('pool', 'old', {
      spec: { addresses: ['203.0.113.1'], autoAssign: false, serviceForwarding: 'KubeProxy' },
    });
    await theirs({ web: service({ 'kube-vip.io/ignore': 'true' }) }, '--serve-unclassed=false');
    const { status } = await api.get('service', 'web');
    await adopt('web', 'both');
    await until('the annotation', async () => (await api.get('service', 'web')).metadata.annotations['berth.dev/vip']);
    await converge();
    expect((await api.get('service', 'web')).status).to.deep.equal(status);
    await adopt('web', 'false');
    await freed('203.0.113.1');
    const after = await api.get('service', 'web');
    expect([after.status, after.metadata.annotations]).to.deep.equal([status, { 'kube-vip.io/ignore': 'true' }]);
    await restartController();
  });

  it("a tenant's label neither holds up the Services of others, nor keeps an address", async () => {
    await serviceAt('tenant', '192.0.2.10');
    await adopt('tenant', 'true');
    await serviceAt('other', '192.0.2.11');
    await adopt('tenant', 'false');
    await shows('tenant');
    await freed('192.0.2.10');
  });
});
