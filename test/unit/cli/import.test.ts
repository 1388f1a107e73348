import { expect } from 'chai';
import { imported, objectsIn, sample } from './importing.ts';

const [METALLB, METALLB_BGP, METALLB_OLD] = ['metallb', 'metallb-bgp', 'metallb-old'].map(sample);
const [KUBE_VIP, KUBE_VIP_BGP] = ['kube-vip', 'kube-vip-bgp'].map(sample);

describe('berth import metallb', () => {
  const POOLS = {
    lan: { addresses: ['192.0.2.100-192.0.2.149', '2001:db8::100/120'], avoidBuggyIPs: true },
    shop: {
      addresses: ['198.51.100.0/28'],
      autoAssign: false,
      priority: 5,
      namespaces: ['shop'],
      claimSelector: { matchExpressions: [{ key: 'tier', operator: 'In', values: ['web', 'api'] }] },
      nodeSelector: { matchLabels: { edge: 'yes' } },
      interface: 'eth1',
    },
  };
  const list = { apiVersion: 'v1', kind: 'List', items: objectsIn(METALLB) };

  for (const [form, input] of Object.entries({
    'several documents': `---\n${METALLB}---\n# nothing\n`,
    'CRLF and a BOM': `\ufeff${METALLB.replaceAll('\n', '\r\n')}`,
    "PowerShell's UTF-16": Buffer.from(`\ufeff${METALLB}`, 'utf16le'),
    'a List in JSON': JSON.stringify(list, undefined, '\t'),
    'a bare array': JSON.stringify(list.items),
  })) {
    it(`reads ${form}`, async () =>
      expect(await imported('metallb', input)).to.deep.equal({
        code: 0,
        pools: POOLS,
        peers: { router: { address: '192.0.2.1', asn: 64_501, localAsn: 64_500 } },
        notes: [],
      }));
  }

  it('names a pool whose name Kubernetes would refuse', async () => {
    const { notes } = await imported('metallb', METALLB.replace('name: shop', 'name: My Shop'));
    expect(notes.join('\n')).to.contain('"My Shop" must be renamed');
  });

  for (const [from, to, message] of [
    ['192.0.2.149', '192.0.2.49', /^8: "192.0.2.100 - 192.0.2.49" is not an address/],
    ['autoAssign: false', 'autoAssign: maybe', /^21: spec.autoAssign: .*expected boolean/],
    ['  avoidBuggyIPs', '\tavoidBuggyIPs', /^10: Tabs are not allowed/],
    ['apiVersion: ', 'apiVersion:\u00a0', /^1: this line has a no-break space/],
    ['apiVersion', '```yaml\napiVersion', /^1: this line is a Markdown fence/],
    ['kind: IPAddressPool', 'kind: ipaddresspool', /^2: kind: expected a kind/],
    ['name: shop', 'name: lan', /^15: a second pool is named lan/],
  ]) {
    it(`gives the line and the cause for ${JSON.stringify(to)}`, async () => {
      const { code, pools, notes } = await imported('metallb', METALLB.replace(from, to));
      expect([code, pools]).to.deep.equal([1, {}]);
      expect(notes[0].replace('berth: standard input:', '')).to.match(message);
    });
  }

  it('lists each field that it does not know, with its line, and goes on', async () => {
    const edited = METALLB.replace('avoidBuggyIPs', 'avoidBuggyIps').replace(
      '  interfaces:',
      '  preferredNodes: [n1]\n$&',
    );
    const { code, pools, notes } = await imported('metallb', edited);
    expect([code, pools.shop]).to.deep.equal([0, POOLS.shop]);
    expect(notes.join('\n')).to.match(/:10: spec.avoidBuggyIps is left out[^]*:47: spec.preferredNodes is left out/);
  });

  it('translates preferred nodes', async () => {
    const preferred = '  preferredNodeSelectors: [{ weight: 70, preference: { matchLabels: { edge: true } } }]\n$&';
    const { pools } = await imported('metallb', METALLB.replace('  interfaces:', preferred));
    expect(Object.values(pools).map((pool) => pool.preferredNodes)).to.deep.include([
      { weight: 70, selector: { matchLabels: { edge: 'true' } } },
    ]);
  });

  const config = objectsIn(METALLB_OLD.replace('65535:65282', "'$&'"))[0];
  const configMap = (text) => JSON.stringify({ kind: 'ConfigMap', data: { config: text } });
  for (const [form, input] of Object.entries({
    ConfigMap: configMap(METALLB_OLD),
    'bare file': METALLB_OLD,
    'Helm values': JSON.stringify({ configInline: config }),
    HelmRelease: JSON.stringify({ kind: 'HelmRelease', spec: { values: { configInline: config } } }),
  })) {
    it(`translates the old ${form}`, async () =>
      expect(await imported('metallb', input)).to.deep.equal({
        code: 0,
        pools: {
          lan: { addresses: ['192.0.2.100-192.0.2.149'], avoidBuggyIPs: true },
          routed: {
            addresses: ['203.0.113.0/24'],
            autoAssign: false,
            announce: ['BGP'],
            bgp: [{ aggregationLength: 24, localPref: 100, communities: ['65535:65282'] }],
          },
        },
        peers: {
          peer1: {
            address: '192.0.2.1',
            asn: 64_501,
            localAsn: 64_500,
            holdTime: '120s',
            nodeSelector: { matchLabels: { 'my-rack': 'a' } },
            bfd: { interval: '50ms' },
          },
        },
        notes: [],
      }));
  }

  it('points into an old configuration, and leaves one out that has been converted', async () => {
    const firstNote = async (input) => (await imported('metallb', input)).notes[0];
    expect(await firstNote(configMap(METALLB_OLD.replace('layer2', 'arp')))).to.contain(
      ':1, line 14 of config: spec.protocol',
    );
    expect(await firstNote('speaker: {}')).to.contain(':1: this document is left out, as it has no kind');
    const { pools, notes } = await imported('metallb', `${METALLB}---\n${configMap(METALLB_OLD)}`);
    expect([pools, notes.length]).to.deep.equal([POOLS, 1]);
  });

  it('names an object of a kind that it does not know', async () =>
    expect((await imported('metallb', METALLB.replace('IPAddressPool', 'IpAddressPool'))).notes[0]).to.contain(
      'IpAddressPool lan is left out',
    ));

  it('translates peers, BFD profiles, advertisements and communities, and prints no password', async () => {
    const { pools, peers, notes } = await imported('metallb', METALLB_BGP);
    expect(pools.routed).to.deep.equal({
      addresses: ['203.0.113.0/24'],
      announce: ['BGP'],
      bgp: [{ peers: ['leaf'], communities: ['65535:65282', '1:2:3'], localPref: 100 }, { aggregationLength: 24 }],
    });
    expect(peers).to.deep.equal({
      spine: {
        address: '198.51.100.1',
        asn: 64_501,
        localAsn: 64_500,
        nodeSelector: { matchLabels: { rack: 'a' } },
        multihop: 255,
        passwordSecret: 'spine-password',
        holdTime: '90s',
        bfd: { interval: '50ms', multiplier: 3 },
      },
      leaf: { interface: 'swp1', dynamicAsn: 'External', localAsn: 64_500 },
    });
    expect(notes.join('\n')).to.match(/echoMode is left out[^]*until the Secret spine-password/);
    for (const [from, to, message] of [
      ['[local,', '[lokal,', ':46: "lokal" is no community'],
      ['1m30s', '90', ':15: spec.holdTime'],
    ])
      expect((await imported('metallb', METALLB_BGP.replace(from, to))).notes[0]).to.contain(message);
  });

  it('never widens who may use a pool, and says what it left out', async () => {
    const edited = METALLB.replace('tier: api', 'team: api')
      .replace('[lan]', '[other]')
      .replace('[eth1]', '[eth1, eth2]');
    const { pools, notes } = await imported('metallb', edited);
    expect(pools.shop.claimSelector).to.deep.equal({ matchLabels: { tier: 'web' } });
    expect(pools.lan.announce).to.deep.equal([]);
    expect(notes.join('\n')).to.match(/lan: no advertisement[^]*only the first of 2 serviceSelectors[^]*eth1, eth2/);
  });
});

describe('berth import kube-vip', () => {
  it('makes a pool of each range that kube-vip uses, and names what Berth lacks', async () => {
    const { pools, notes } = await imported('kube-vip', KUBE_VIP);
    expect(pools).to.deep.equal({
      global: { addresses: ['192.0.2.100-192.0.2.149', '2001:db8::10-2001:db8::14'], interface: 'eth1' },
      lab: { dhcp: {}, interface: 'eth1', priority: 0, namespaces: ['lab'] },
      dev: {
        addresses: ['192.0.2.208/29'],
        exclude: ['192.0.2.208', '192.0.2.215'],
        interface: 'eth1',
        priority: 0,
        namespaces: ['dev', 'test'],
      },
    });
    expect(notes.join('\n')).to.match(/search-order[^]*range-dev is left out/);
  });

  it("makes a pool for the Services that ask for DHCP, and tells of egress and of the control plane's address", async () => {
    const serviceOf = (name, loadBalancerIP, annotations) => ({
      kind: 'Service',
      metadata: { name, namespace: 'shop', annotations },
      spec: { type: 'LoadBalancer', loadBalancerIP },
    });
    const env = Object.entries({ cp_enable: 'true', address: '192.0.2.50' }).map(([name, value]) => ({ name, value }));
    const objects = [
      { kind: 'Pod', spec: { containers: [{ env }] } },
      serviceOf('leased', '0.0.0.0', { 'kube-vip.io/hwaddr': '02:00:00:00:00:01' }),
      serviceOf('ingress', '192.0.2.50', { 'kube-vip.io/egress': 'true' }),
    ];
    const { pools, notes } = await imported('kube-vip', JSON.stringify(objects));
    expect(pools).to.deep.equal({
      dhcp: { dhcp: {}, autoAssign: false },
      'fixed-addresses': { addresses: ['192.0.2.50'], autoAssign: false },
    });
    expect(notes.join('\n')).to.match(
      /leased: the DHCP[^]*hwaddr is ignored[^]*ingress: it shares 192.0.2.50[^]*egress keeps working/,
    );
  });

  it("skips .0 and .255 as kube-vip does, keeps a namespace's range out of the global one, and reads the DaemonSet", async () => {
    const variables = {
      vip_arp: 'true',
      svc_enable: 'true',
      vip_interface: 'eth2',
      cp_enable: 'true',
      address: '192.0.2.50',
      vip_leaseduration: '5',
      lb_enable: 'true',
    };
    const env = Object.entries(variables).map(([name, value]) => ({ name, value }));
    const objects = [
      { kind: 'ConfigMap', data: { 'cidr-global': '192.0.2.0/24', 'cidr-dev': '192.0.2.64/28' } },
      { kind: 'DaemonSet', spec: { template: { spec: { containers: [{ env }, { env: [{ name: 'OTHER' }] }] } } } },
    ];
    const { pools, notes } = await imported('kube-vip', JSON.stringify(objects));
    expect(pools).to.deep.equal({
      global: { addresses: ['192.0.2.0-192.0.2.63', '192.0.2.80-192.0.2.255'], avoidBuggyIPs: true, interface: 'eth2' },
      dev: { addresses: ['192.0.2.64/28'], interface: 'eth2', priority: 0, namespaces: ['dev'] },
    });
    expect(notes.join('\n')).to.match(
      /global leaves out[^]*control-plane --address 192.0.2.50 --ports 6443[^]*need none: lb_enable$/,
    );
  });

  it('translates the BGP settings of its DaemonSet, and prints no password', async () => {
    const { pools, peers, notes } = await imported('kube-vip', KUBE_VIP_BGP);
    const all = { localAsn: 64_500, sourceInterface: 'bond0', holdTime: '30s' };
    const bfd = { receiveInterval: '50ms', transmitInterval: '100ms', multiplier: 4 };
    expect(pools.global.announce).to.deep.equal(['BGP']);
    expect(peers).to.deep.equal({
      'router-1': { ...all, address: '192.0.2.1', asn: 64_501, passwordSecret: 'router-1-password' },
      'router-2': { ...all, address: '2001:db8::1', asn: 64_502, port: 1790, multihop: 255, bfd },
      'router-3': { ...all, interface: 'swp1', dynamicAsn: 'External' },
    });
    expect(notes.join('\n')).to.match(/router-1-password[^]*bgp_routerinterface is left out/);
    expect((await imported('kube-vip', KUBE_VIP_BGP.replace(':64501', ''))).notes[0]).to.contain(
      ':22: bgp_peers: peer 1 has no valid AS number',
    );
  });

  it('warns of pools that overlap, and refuses a file with no pool', async () => {
    expect((await imported('kube-vip', KUBE_VIP.replace('192.0.2.208/29', '192.0.2.208/28'))).notes.at(-1)).to.contain(
      'pool test must be corrected',
    );
    expect(await imported('kube-vip', METALLB)).to.include({ code: 1 });
  });
});
