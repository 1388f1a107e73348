import { expect } from 'chai';
import { readPod } from '../../../operator/api/requests/pod-request.ts';
import { networkStatusOf } from '../../../operator/api/requests/pod-result.ts';
import { isServed, readService } from '../../../operator/api/requests/service-request.ts';

const service = (annotations, spec = {}) => ({
  metadata: { name: 'web', annotations },
  spec: { type: 'LoadBalancer', ...spec },
});

describe("a Service's request", () => {
  for (const [annotations, spec, expected] of [
    [{ 'berth.dev/pools': ' a , b,a, ' }, {}, { pools: ['a', 'b'] }],
    [{ 'berth.dev/scheme': ' PUBLIC' }, {}, { scheme: 'Public' }],
    [{ 'berth.dev/source-ranges': '192.0.2.0/24' }, {}, { sourceRanges: ['192.0.2.0/24'] }],
    [{}, { loadBalancerIP: '192.0.2.1' }, { addresses: ['192.0.2.1'] }],
    [{ 'metallb.io/loadBalancerIPs': '192.0.2.1, 2001:db8::1' }, {}, { addresses: ['192.0.2.1', '2001:db8::1'] }],
    [
      { 'metallb.universe.tf/address-pool': 'a', 'metallb.universe.tf/allow-shared-ip': 'k' },
      {},
      { pools: ['a'], sharingKey: 'k' },
    ],
    [{ 'kube-vip.io/loadbalancerIPs': '192.0.2.1' }, { loadBalancerIP: '192.0.2.1' }, { addresses: ['192.0.2.1'] }],
    [
      { 'metallb.io/loadBalancerIPs': '192.0.2.1', 'berth.dev/addresses': '192.0.2.2' },
      {},
      { addresses: ['192.0.2.2'] },
    ],
    [{ 'berth.dev/vip': '192.0.2.9/32', 'berth.dev/node': 'n1' }, {}, { addresses: undefined, nodeName: undefined }],
    [
      { 'service.beta.kubernetes.io/load-balancer-source-ranges': '10.0.0.0/8, ' },
      {},
      { sourceRanges: ['10.0.0.0/8'] },
    ],
    [
      { 'service.beta.kubernetes.io/load-balancer-source-ranges': '10.0.0.0/8' },
      { loadBalancerSourceRanges: [' 10.1.0.0/16'] },
      { sourceRanges: ['10.1.0.0/16'] },
    ],
  ]) {
    it(`reads ${JSON.stringify({ ...annotations, ...spec })}`, () => {
      const request = readService(service(annotations, spec));
      expect(request.spec).to.deep.include(expected);
      expect(request.problems.toAnnotation()).to.equal(undefined);
    });
  }

  for (const [annotations, problem] of [
    [{ 'berth.dev/pool': 'a' }, /^warning: .*"berth.dev\/pool" is unknown.*berth.dev\/pools/],
    [{ 'berth.dev/scheme': 'outer\nspace' }, /^error: .*"outer\\nspace" is neither Internal nor Public$/],
    [
      { 'berth.dev/pools': Array.from({ length: 65 }, (_, index) => index).join() },
      /^error: .*65 entries; the limit is 64/,
    ],
    [{ 'berth.dev/sharing-key': 'k'.repeat(300) }, /^error: .*longer than 253/],
  ]) {
    it(`reports ${problem}`, () => expect(readService(service(annotations)).problems.toAnnotation()).to.match(problem));
  }

  for (const [key, meant] of [
    ['berth.io/addresses', 'berth.dev/addresses'],
    ['berth/pool', 'berth.dev/pools'],
    ['metallb.io/loadbalancerIPs', 'metallb.io/loadBalancerIPs'],
    ['metallb.universe.tf/loadBalancerIP', 'metallb.io/loadBalancerIPs'],
    ['kube-vip.io/loadBalancerIPs', 'kube-vip.io/loadbalancerIPs'],
    ['metallb.io/ip-allocated-from-pool'],
    ['example.com/addresses'],
  ]) {
    it(`takes ${key} for ${meant ?? 'nothing of its own'}`, () =>
      expect(readService(service({ [key]: 'x' })).problems.warnings).to.deep.equal(
        meant ? [`the annotation "${key}" is ignored; did you mean ${meant}?`] : [],
      ));
  }

  it('serves by class', () => {
    const served = (annotations, loadBalancerClass, unclassed) =>
      isServed(service(annotations, { loadBalancerClass }), { serveUnclassed: unclassed });
    expect([served({}, undefined, true), served({}, 'berth.dev/berth', false)]).to.deep.equal([true, true]);
    expect([
      served({}, undefined, false),
      served({}, 'example.com/lb', true),
      served({ 'kube-vip.io/ignore': 'True' }, undefined, true),
    ]).to.deep.equal([false, false, false]);
  });
});

describe("a game server's request", () => {
  const pod = (conf, type = 'Berth') => ({
    metadata: {
      name: 'game-0',
      annotations: {
        'game.kruise.io/network-type': type,
        'game.kruise.io/network-conf':
          typeof conf === 'string'
            ? conf
            : JSON.stringify(Object.entries(conf).map(([name, value]) => ({ name, value }))),
      },
    },
  });

  it('reads every form of port, and takes a repeated entry once', () => {
    const { spec, problems } = readPod(
      pod({ PortProtocols: '80/TCP, 7777/udp,8000/TCPUDP,9000,80,53/UDP,53/TCP,6000-6009/UDP,' }),
      true,
    );
    const lines = spec.listeners.map(({ targetPort, count = 1, protocol }) => `${targetPort}x${count}/${protocol}`);
    expect(lines).to.deep.equal([
      '80x1/TCP',
      '7777x1/UDP',
      '8000x1/TCPUDP',
      '9000x1/TCP',
      '53x1/TCPUDP',
      '6000x10/UDP',
    ]);
    expect(problems.errors).to.deep.equal([]);
  });

  it('reads pools, ranges and flags', () => {
    const request = readPod(
      pod({ ClbIds: 'a,b', PortProtocols: '1', MinPort: '500', MaxPort: '600', BlockPorts: '501, 502', Fixed: 'T' }),
      true,
    );
    expect(request.spec).to.deep.include({ pools: ['a', 'b'], portRange: { min: 500, max: 600, blocked: [501, 502] } });
    expect(request.fixed).to.equal(true);
  });

  for (const [conf, error] of [
    ['null', 'PortProtocols is missing'],
    ['{oops', 'not a JSON list'],
    [{ PortProtocols: '80/HTTP' }, '"80/HTTP" is not a port'],
    [{ PortProtocols: '70000' }, '"70000" is not a port'],
    [{ PortProtocols: '10-20,15' }, 'overlaps'],
    [{ PortProtocols: '1', MinPort: '9', MaxPort: '8' }, 'exceeds MaxPort'],
    [{ PortProtocols: '1', BlockPorts: '5,x' }, 'BlockPorts: "x"'],
    [{ PortProtocols: '1', Fixed: 'perhaps' }, 'neither true nor false'],
  ]) {
    it(`refuses ${JSON.stringify(conf)}`, () =>
      expect(readPod(pod(conf), true).problems.errors.join()).to.contain(error));
  }

  it("serves its own network types, and Tencent's unless that is switched off", () => {
    const served = ([type, tencent]) => !!readPod(pod({}, type), tencent);
    const cases = [
      ['CLB-Network', false],
      ['TencentCloud-CLB', true],
      ['TencentCloud-CLB', false],
      ['Kubernetes-HostPort', true],
    ];
    expect(cases.map(served)).to.deep.equal([true, true, false, false]);
  });

  it('lists each port and protocol in the same order inside and outside, under the published name', () => {
    const status = {
      addresses: [{ address: '2001:db8::100' }, { address: '192.0.2.100', publishAs: 'play.example.com' }],
      backends: [{ address: '10.244.1.5' }, { address: 'fd00::5' }],
      listeners: [
        { protocol: 'TCPUDP', port: 20001, targetPort: 7777 },
        { protocol: 'UDP', port: 20002, targetPort: 1, unconfirmed: true },
      ],
    };
    const ports = (port) => ['TCP', 'UDP'].map((protocol) => ({ name: '7777', protocol, port }));
    expect(networkStatusOf(status, 'Ready')).to.deep.equal({
      currentNetworkState: 'Ready',
      internalAddresses: [
        { ip: 'fd00::5', ports: ports(7777) },
        { ip: '10.244.1.5', ports: ports(7777) },
      ],
      externalAddresses: [
        { ip: '2001:db8::100', ports: ports(20001) },
        { ip: '', endPoint: 'play.example.com', ports: ports(20001) },
      ],
    });
  });
});
