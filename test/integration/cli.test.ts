import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { parse } from 'yaml';
import { asData, berth, diagnosed, explained } from '../lab/clients/cli.ts';
import { kubeconfigFor } from '../lab/cluster/control-plane.ts';
import { echoPod, gameServer, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { report } from './agents.ts';
import { api, apply, lab, serviceAt, setIngress, stopControllers, useController } from './fixture.ts';

const refused = async (name, reason, annotations) => {
  await api.create('service', name, service(annotations));
  await api.claimWith(name, 'Allocated', reason);
};

/** A workload whose pods never start, as there is no node. */
async function withWorkload(kind, name, container, work) {
  const labels = { app: name };
  const template = { metadata: { labels }, spec: { containers: [{ name, ...container }] } };
  await apply({
    apiVersion: 'apps/v1',
    kind,
    metadata: { name },
    spec: { selector: { matchLabels: labels }, template },
  });
  await work().finally(() => lab.kubectl('delete', kind, name));
}

describe('berth explain', () => {
  useController(['192.0.2.10']);

  it('names an exhausted pool, and says why each other pool was passed over', async () => {
    await api.create('pool', 'spare', { spec: { addresses: ['192.0.2.20'], autoAssign: false } });
    await api.create('pool', 'six', { spec: { addresses: ['2001:db8::20'] } });
    await serviceAt('first', '192.0.2.10');
    await refused('second', 'PoolExhausted');
    const { code, name, reason, details, fix } = await explained('svc/second');
    expect([code, name, reason]).to.deep.equal([1, 'Pool', 'PoolExhausted']);
    expect(details).to.deep.equal([
      'pool lan has no free IPv4 address',
      'pool six has no IPv4 addresses',
      'pool spare must be asked for by name',
    ]);
    expect(fix).to.contain('Add addresses');

    const { stdout } = await berth(['explain', 'service', 'second']);
    expect(stdout).to.match(/^FAIL +Pool +PoolExhausted: no IPv4 address is free in pool lan/m);
    expect(stdout).not.to.contain('\u001b');
  });

  it('names a pool that is closed to the namespace', async () => {
    await api.patch('pool', 'lan', { spec: { namespaces: ['red'] } });
    await until('the edit', async () => (await api.get('pool', 'lan')).status?.observedGeneration === 2);
    await refused('blue/web', 'PoolNotAllowed');
    const { reason, message } = await explained('svc/web', '-n', 'blue');
    expect(reason).to.equal('PoolNotAllowed');
    expect(message).to.contain('pool lan is closed to namespace blue');
  });

  it('names the Service that has the requested address, and who uses an address', async () => {
    await serviceAt('first', '192.0.2.10');
    await refused('second', 'AddressInUse', { addresses: '192.0.2.10' });
    const { reason, message } = await explained('svc/second');
    expect(reason).to.equal('AddressInUse');
    expect(message).to.contain('default/first');
    expect((await explained('192.0.2.10')).steps[0].message).to.equal('default/first');
    expect((await explained('192.0.2.99')).message).to.equal('nobody: 192.0.2.99 is in no pool');
  });

  it('names why no node is eligible', async () => {
    await api.create('node', 'n1');
    await serviceAt('web', '192.0.2.10');
    await api.claimWith('web', 'Ready', 'NoEligibleNode');
    expect(await explained('svc/web')).to.deep.include({
      name: 'Node',
      reason: 'NoEligibleNode',
      details: ['n1 has no live agent'],
    });
    expect(await diagnosed('Agents')).to.include({ level: 'problem', code: 1 });
    expect((await berth(['move', '192.0.2.10', 'n1'])).stderr).to.equal(
      'berth: n1 has no live agent; 192.0.2.10 can be on no node\n',
    );
  });

  it('names a mistyped ClbIds, by its value or by its name', async () => {
    await api.create(
      'pod',
      'arena-0',
      echoPod('n1', gameServer('arena', { ClbIds: 'lna', PortProtocols: '7777/UDP' })),
    );
    await api.claimWith('arena-0.pod', 'Allocated', 'NoPool');
    const { message, details, fix } = await explained('pod/arena-0');
    expect(message).to.contain('there is no pool "lna"');
    expect(details).to.deep.equal(['pool lan was not asked for']);
    expect(fix).to.contain('ClbIds');

    await api.create('pod', 'arena-1', echoPod('n1', gameServer('arena', { ClbId: 'lan', PortProtocols: '7777/UDP' })));
    expect((await explained('pod/arena-1')).steps[0].details[0]).to.contain('"ClbId" is unknown');
  });

  it('names a rival controller', async () => {
    const web = await serviceAt('web', '192.0.2.10');
    for (let round = 0; round < 6; round++) await setIngress('web', '203.0.113.1').then(() => sleep(200));
    await api.eventOn(web, 'RivalController');
    await setIngress('web', '203.0.113.1');
    const { reason, message } = await explained('svc/web');
    expect(reason).to.equal('RivalController');
    expect(message).to.contain('shows 203.0.113.1, and not 192.0.2.10');
    expect((await diagnosed('Other balancers')).message).to.contain('default/web');
  });

  it('names a missing permission, and a controller that is away', async () => {
    expect(await diagnosed('Permissions')).to.include({ level: 'ok' });
    const role = JSON.parse(await lab.kubectl('get', 'clusterrole/berth-controller', '--output=json'));
    const grant = (rules) =>
      lab.kubectl('patch', 'clusterrole/berth-controller', '--type=merge', '-p', JSON.stringify({ rules }));
    await grant(
      role.rules.map((rule) => ({ ...rule, resources: rule.resources.filter((name) => name !== 'services/status') })),
    );
    try {
      await until('the role to apply', async () => (await diagnosed('Permissions')).level === 'problem');
      await api.create('service', 'web', service());
      await api.claimWith('web', 'Allocated', 'Allocated');
      expect(await explained('svc/web')).to.include({
        name: 'Permissions',
        message: 'berth-controller may not patch services/status',
      });
    } finally {
      await grant(role.rules);
    }
    await stopControllers();
    await api.create('service', 'late', service());
    expect(await explained('svc/late')).to.include({ name: 'Controller', level: 'problem' });
  });

  it("says when a Service is not Berth's, or does not exist", async () => {
    await api.create('service', 'theirs', service({}, { loadBalancerClass: 'example.com/other' }));
    expect((await explained('svc/theirs')).message).to.equal('default/theirs has the class "example.com/other"');
    expect(await berth(['explain', 'svc/nothing'])).to.deep.equal({
      code: 1,
      stdout: '',
      stderr: 'berth: services "nothing" not found in namespace default\n',
    });
  });

  it('works for a tenant with the view role, in the namespace of their context', async () => {
    await serviceAt('first', '192.0.2.10');
    await refused('blue/web', 'PoolExhausted');
    await lab.kubectl('create', 'serviceaccount', 'tenant', '--namespace=blue');
    await lab.kubectl(
      'create',
      'rolebinding',
      'tenant',
      '--clusterrole=view',
      '--serviceaccount=blue:tenant',
      '--namespace=blue',
    );
    const config = JSON.parse(kubeconfigFor(lab, await lab.kubectl('create', 'token', 'tenant', '--namespace=blue')));
    config.contexts.push({ name: 'blue', context: { ...config.contexts[0].context, namespace: 'blue' } });
    const file = join(lab.folder, 'tenant.kubeconfig');
    writeFileSync(file, JSON.stringify(config));

    const flags = [`--kubeconfig=${file}`, '--context=blue'];
    expect(await explained('svc/web', ...flags)).to.include({ reason: 'PoolExhausted' });
    expect((await berth(['status', ...flags])).stdout).to.match(
      /You may not read vippools[^]*claim blue\/web +PoolExhausted/,
    );
    expect(await diagnosed('Agents', ...flags)).to.include({ level: 'skipped', code: 0 });
    expect((await berth(['status', `--kubeconfig=${file}`, '--context=red'])).stderr).to.contain('no context "red"');
  });
});

describe('berth status', () => {
  useController(['192.0.2.10-192.0.2.13']);

  it('shows usage, and the addresses of one namespace or of all', async () => {
    await serviceAt('web', '192.0.2.10');
    await serviceAt('blue/web', '192.0.2.11');
    await until('the usage', async () => (await api.get('pool', 'lan')).status?.ipv4.used === '2');
    expect((await berth(['status'])).stdout).to.match(/^lan +IPv4 +\[#{10}\.{10}] 50% +2 +2/m);
    const shown = async (...flags) =>
      parse((await berth(['status', '-o', 'yaml', ...flags])).stdout).addresses.map(({ claims }) => claims[0]);
    expect(await shown('-n', 'blue')).to.deep.equal(['blue/web']);
    expect(await shown('-A')).to.deep.equal(['default/web', 'blue/web']);
  });
});

describe('berth doctor', () => {
  useController(['192.0.2.10']);

  for (const [title, kind, container, text] of [
    ["k3s's ServiceLB", 'DaemonSet', { image: 'rancher/klipper-lb:v0.4.9' }, '--disable=servicelb'],
    ['MetalLB', 'Deployment', { image: 'quay.io/metallb/controller:v0.16.1' }, 'migration.md'],
    [
      'kube-vip',
      'DaemonSet',
      { image: 'ghcr.io/kube-vip/kube-vip:v1.2.3', env: [{ name: 'svc_enable', value: 'true' }] },
      'migration.md',
    ],
    ['kube-vip', 'Deployment', { image: 'ghcr.io/kube-vip/kube-vip:v1.2.3', args: ['--services'] }, 'migration.md'],
  ]) {
    it(`finds ${title} at work as a ${kind}`, () =>
      withWorkload(kind, 'rival', container, async () => {
        const { level, message, fix } = await diagnosed('Other balancers');
        expect(level).to.equal('problem');
        expect(message).to.contain(`${title} runs as default/rival`);
        expect(fix).to.contain(text);
      }));
  }

  it('leaves alone a kube-vip that serves only the control plane', () =>
    withWorkload('DaemonSet', 'plane', { image: 'ghcr.io/kube-vip/kube-vip:v1.2.3' }, async () =>
      expect((await diagnosed('Other balancers')).message).not.to.contain('kube-vip'),
    ));

  it('finds a kruise-game that is too old', () =>
    withWorkload('Deployment', 'kruise', { image: 'example.com:5000/kruise-game-manager:v0.10.0' }, async () =>
      expect(await diagnosed('kruise-game')).to.include({
        level: 'warning',
        message: '0.10.0 is too old for spec.network',
      }),
    ));

  for (const [picker, node, setting] of [
    ['the kubelet', { status: { addresses: [{ type: 'InternalIP', address: '192.0.2.10' }] } }, '--node-ip'],
    ['Calico', { metadata: { annotations: { 'projectcalico.org/IPv4Address': '192.0.2.10/32' } } }, 'AUTODETECTION'],
    [
      'flannel',
      { metadata: { annotations: { 'flannel.alpha.coreos.com/public-ip': '192.0.2.10' } } },
      'node-public-ip',
    ],
  ]) {
    it(`finds a node where ${picker} has picked a VIP`, async () => {
      await serviceAt('web', '192.0.2.10');
      await api.create('node', 'n1', node);
      const { level, message, fix } = await diagnosed('Node addresses');
      expect([level, message]).to.deep.equal([
        'problem',
        `${picker} on n1 takes the VIP 192.0.2.10 for the node's own`,
      ]);
      expect(fix).to.contain(setting);
    });
  }

  it('names software that is too old, and no other', async () => {
    const nodeInfos = {
      n1: { kubeletVersion: 'v1.27.16+k3s1', kernelVersion: '5.15.0-91-generic' },
      n2: { kubeletVersion: 'v1.28.0', kernelVersion: '6.12.9-talos' },
    };
    for (const [node, nodeInfo] of Object.entries(nodeInfos)) await api.create('node', node, { status: { nodeInfo } });
    await report('n2', { hazards: { oldProxy: '2.4.22' } });
    expect((await diagnosed('Versions')).details.map((detail) => detail.split(',')[0])).to.deep.equal([
      'n1: Kubernetes is older than 1.28',
      'n1: Linux is older than 6.1',
      'n2: HAProxy is older than 2.6',
    ]);
  });

  const REPLACING = { 'kube-proxy-replacement': 'true' };
  for (const [version, data, settings] of [
    ['1.19.2', { 'kube-proxy-replacement': 'false' }, []],
    ['1.16.5', REPLACING, ['upgrade Cilium']],
    ['1.18.3', REPLACING, []],
    ['1.19.2', { ...REPLACING, 'default-lb-service-ipam': 'none' }, []],
    [
      '1.19.2',
      { ...REPLACING, 'enable-bpf-masquerade': 'true' },
      ['defaultLBServiceIPAM=none', 'bpf.masquerade=false'],
    ],
  ])
    it(`names the settings that Cilium ${version} needs with ${JSON.stringify(data)}`, () =>
      withWorkload(
        'DaemonSet',
        'cilium',
        { image: `quay.io/cilium/cilium:v${version}@sha256:${'0'.repeat(64)}` },
        async () => {
          await api.create('configMap', 'cilium-config', { data });
          const { checks } = await asData(['doctor']).finally(() => api.delete('configMap', 'cilium-config'));
          const fixes = checks.filter(({ name }) => name === 'Cilium').map(({ fix }) => fix);
          const wanted = ['agent.ciliumNamespace=default', settings].flat();
          expect(fixes).to.have.length(wanted.length);
          for (const [index, text] of wanted.entries()) expect(fixes[index]).to.contain(text);
        },
      ));

  for (const [version, value, level] of [
    ['1.40.0', 'PortPolicyNone=true', 'warning'],
    ['1.48.0', '', 'warning'],
    ['1.48.0', 'PlayerTracking=true&PortPolicyNone=true', 'ok'],
    ['1.49.0', '', 'ok'],
    ['1.49.0', 'PortPolicyNone=false', 'warning'],
  ])
    it(`gives Agones ${version} with the gates "${value}" the level ${level}`, () =>
      withWorkload(
        'Deployment',
        'agones',
        { image: `example.com/agones-controller:${version}`, env: [{ name: 'FEATURE_GATES', value }] },
        async () => expect(await diagnosed('Agones')).to.include({ level }),
      ));

  it('tries nothing live without agents, and refuses the flags of a live check without one', async () => {
    expect(await diagnosed('Live', '--live')).to.include({ level: 'problem', code: 1 });
    expect((await berth(['doctor', '--pool=lan'])).stderr).to.equal('berth: --pool and --timeout need --live\n');
  });
});

describe('berth import', () => {
  it("reads kube-vip's ConfigMap from the cluster, and prints pools that the API server takes", async () => {
    for (const name of ['kube-system/kubevip', 'kube-system/kube-vip-cloud-provider']) {
      await api.create('configMap', name, {
        data: { 'range-global': '192.0.2.10-192.0.2.19', 'cidr-lab': '0.0.0.0/32' },
      });
      const { stdout } = await berth(['import', 'kube-vip']).finally(() => api.delete('configMap', name));
      const applied = await lab.apply(stdout, '--dry-run=server');
      expect(applied).to.contain('vippool.berth.dev/global created').and.contain('vippool.berth.dev/lab created');
    }
    expect((await berth(['import', 'metallb'])).stderr).to.equal('berth: found no IPAddressPool in the cluster\n');
  });
});
