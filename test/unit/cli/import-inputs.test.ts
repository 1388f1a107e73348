// What people really have in their repositories, and that none of it is lost in silence.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect } from 'chai';
import { translateSources } from '../../../operator/cli/import/import.ts';
import { InputObject } from '../../../operator/cli/import/source.ts';
import { imported, objectsIn, sample } from './importing.ts';

const [METALLB, METALLB_BGP] = ['metallb', 'metallb-bgp'].map(sample);
const RANGE = { kind: 'ConfigMap', data: { 'range-global': '192.0.2.100-192.0.2.109' } };
const from = (origin, ...objects) => imported(origin, JSON.stringify(objects));
const daemonSet = (container, pod) => ({
  kind: 'DaemonSet',
  spec: { template: { spec: { containers: [container], ...pod } } },
});
const kubeVip = (args, pod) => daemonSet({ image: 'example.com/kube-vip:v1.2.3', args: ['manager', ...args] }, pod);

describe('every field of an import', () => {
  /** The path of each map in a document. Those whose keys are the user's have no unknown ones. */
  const mapsIn = (value, path = []) =>
    typeof value !== 'object' ||
    !value ||
    /^(metadata|matchLabels|data|bgp-communities|match-labels)$/.test(path.at(-1))
      ? []
      : [
          ...(Array.isArray(value) ? [] : [path]),
          ...Object.entries(value).flatMap(([key, inner]) => mapsIn(inner, [...path, key])),
        ];

  for (const name of ['metallb', 'metallb-bgp', 'metallb-old', 'kube-vip', 'kube-vip-bgp', 'cilium'])
    it(`is named in a note if it is added anywhere in ${name}.yaml`, () => {
      const documents = objectsIn(sample(name)).filter(Boolean);
      const places = mapsIn(documents);
      expect(places.length).to.be.at.least(documents.length);
      for (const path of places) {
        const edited = structuredClone(documents);
        path.reduce((value, key) => value[key], edited).novelty = 'x';
        const sources = edited.map((object) => new InputObject(object, () => name));
        const { notes } = translateSources(name.replace(/-(bgp|old)$/, ''), sources);
        expect(notes.join('\n'), path.join('.')).to.contain('novelty is left out');
      }
    });

  it('is accounted for in an object of any other kind, but for the plumbing of a manifest', async () => {
    const others = ['FRRConfiguration', 'Gadget', 'ClusterRole'].map((kind) => ({ kind, metadata: { name: 'x' } }));
    const extras = { kind: 'ConfigMap', metadata: { name: 'bgpextras' }, data: { extras: 'password hunter2' } };
    const { code, notes } = await from('metallb', ...objectsIn(METALLB), ...others, extras);
    expect([code, notes.length]).to.deep.equal([0, 3]);
    expect(notes.join('\n')).to.match(
      /FRRConfiguration x is left out[^]*Gadget x is left out[^]*bgpextras is left out/,
    );
  });
});

describe('berth import, given', () => {
  const PEER = { address: '192.0.2.1', asn: 65_000, localAsn: 65_001 };

  it("kube-vip's flags, translates BGP", async () => {
    const flags = ['--services', '--bgp', '--localAS', '65001', '--bgppeers=192.0.2.1:65000::false', '--table'];
    const { pools, peers, notes } = await from('kube-vip', RANGE, kubeVip(flags));
    expect([pools.global.announce, peers]).to.deep.equal([['BGP'], { 'router-1': PEER }]);
    expect(notes.join()).to.contain('need none: --table');
  });

  it("HelmReleases of kube-vip and its cloud provider, reads their values over the chart's", async () => {
    const env = { bgp_enable: true, vip_arp: 'false', bgp_as: 65_001, bgp_peers: '192.0.2.1:65000::false' };
    const release = (values) => ({ kind: 'HelmRelease', spec: { interval: '5m', chart: { spec: {} }, values } });
    const { pools, peers, notes } = await from('kube-vip', release({ env }), release({ cm: { data: RANGE.data } }));
    expect([pools.global.announce, peers, notes]).to.deep.equal([['BGP'], { 'router-1': PEER }, []]);
  });

  it('a kube-vip Service with a fixed address outside the ranges, makes a pool for it, with no ConfigMap too', async () => {
    const services = ['192.0.2.100', '192.0.2.50', '192.0.2.51'].map((loadBalancerIP) => ({
      kind: 'Service',
      metadata: { name: 'web' },
      spec: { type: 'LoadBalancer', loadBalancerIP },
    }));
    const fixedIn = async (...objects) => (await from('kube-vip', ...objects)).pools['fixed-addresses'];
    expect(await fixedIn(RANGE, ...services)).to.deep.equal({
      addresses: ['192.0.2.50-192.0.2.51'],
      autoAssign: false,
    });
    expect((await fixedIn(...services)).addresses).to.deep.equal(['192.0.2.50-192.0.2.51', '192.0.2.100']);
  });

  it("a node affinity on kube-vip's DaemonSet, selects those nodes by their present label", async () => {
    const nodeSelectorTerms = ['master', 'control-plane'].map((role) => ({
      matchExpressions: [{ key: `node-role.kubernetes.io/${role}`, operator: 'Exists' }],
    }));
    const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
    const { pools, notes } = await from('kube-vip', RANGE, kubeVip(['--services', '--arp'], { affinity }));
    expect([pools.global.nodeSelector, notes]).to.deep.equal([nodeSelectorTerms[1], []]);
  });

  it("a nodeSelector and a class on MetalLB's speaker, keeps to those nodes and names the chart's value", async () => {
    const speaker = daemonSet(
      { image: 'example.com/metallb/speaker:v0.16.1', args: ['--port=7472', '--lb-class=example.com/old'] },
      { nodeSelector: { 'kubernetes.io/os': 'linux', lb: 'yes' } },
    );
    const { pools, peers, notes } = await from('metallb', ...objectsIn(METALLB), speaker);
    expect(pools.shop.nodeSelector).to.deep.equal({ matchLabels: { edge: 'yes', lb: 'yes' } });
    expect(peers.router.nodeSelector).to.deep.equal({ matchLabels: { lb: 'yes' } });
    expect(notes)
      .to.have.length(1)
      .and.match(/controller.otherClasses=\{example.com\/old}/);
  });

  it('a missing peer or BFDProfile, or a document with no kind, notes it and imports the rest', async () => {
    const edited = METALLB_BGP.replace('bfdProfile: fast', 'bfdProfile: slow').replace('[leaf]', '[loaf]');
    const { code, peers, notes } = await imported('metallb', `${edited}---\nreplicas: 1\n`);
    expect([code, peers.spine.bfd]).to.deep.equal([0, undefined]);
    expect(notes.join('\n')).to.match(/:19: there is no BFDProfile "slow"[^]*no BGPPeer "loaf"[^]*it has no kind/);
  });

  it('a keepaliveTime alone, derives the hold time as MetalLB does', async () => {
    const { peers, notes } = await imported(
      'metallb',
      METALLB_BGP.replace('holdTime: 1m30s\n  keepaliveTime: 0s', 'keepaliveTime: 30s'),
    );
    expect(peers.spine).to.include({ holdTime: '90s', keepaliveTime: '30s' });
    expect(notes.join()).not.to.contain('must be corrected');
  });

  it('an AS number in quotes in the old format, takes it', async () =>
    expect(
      (await imported('metallb', sample('metallb-old').replace(/my-asn: (\d+)/, 'my-asn: "$1"'))).peers.peer1,
    ).to.include({
      localAsn: 64_500,
    }));

  it('advertisements that berth adopt has edited, prints what it did before', async () => {
    const selectors =
      "  serviceSelectors: [{ matchExpressions: [{ key: berth.dev/adopt, operator: NotIn, values: ['true'] }] }]\n";
    const edited = METALLB.replace('  interfaces:', `${selectors}$&`).replace('[lan]', '[lan.adopted]');
    expect(await imported('metallb', edited)).to.deep.equal(await imported('metallb', METALLB));
  });

  for (const [what, input, command] of [
    ['Helm values', 'speaker:\n  frr: { enabled: true }\n', 'helm template'],
    ['an Argo CD Application', 'kind: Application\nmetadata: { name: metallb }\n', 'argocd app manifests'],
    ['a variable for an address', METALLB.replace('198.51.100.0/28', '${RANGE}'), 'flux envsubst'],
    ['a variable in a list', METALLB.replace('[eth1]', '[${LINK}]'), 'flux envsubst'],
    ['a variable for a name', METALLB.replace('[eth1]', "['${LINK}']"), 'flux envsubst'],
    ['a variable for a number', METALLB_BGP.replace(/myASN: \d+/, 'myASN: ${ASN}'), 'flux envsubst'],
  ])
    it(`${what}, says how to render it first`, async () => {
      const { code, notes } = await imported('metallb', input);
      expect(code).to.equal(1);
      expect(notes[0]).to.contain(`render it first, as with: ${command}`);
    });

  it('a folder, reads its manifests at any depth', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'berth-import-'));
    try {
      for (const name of ['base', '.git']) mkdirSync(join(folder, name));
      for (const name of ['base/pools.YML', '.git/old.yaml']) writeFileSync(join(folder, name), METALLB);
      writeFileSync(join(folder, 'README.md'), '```');
      expect(await imported('metallb', '', folder)).to.deep.equal(await imported('metallb', METALLB));
    } finally {
      rmSync(folder, { recursive: true });
    }
  });
});
