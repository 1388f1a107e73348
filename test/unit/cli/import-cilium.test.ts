import { expect } from 'chai';
import { imported, objectsIn, sample } from './importing.ts';

const CILIUM = sample('cilium');
const [POOL] = objectsIn(CILIUM);
const withPool = (...objects) => imported('cilium', JSON.stringify([POOL, ...objects]));

describe('berth import cilium', () => {
  it('translates a pool, a layer-2 policy and the resources for BGP', async () =>
    expect(await imported('cilium', CILIUM)).to.deep.equal({
      code: 0,
      pools: {
        shop: {
          addresses: ['203.0.113.0/28', '203.0.113.100-203.0.113.120'],
          exclude: ['203.0.113.0', '203.0.113.15'],
          claimSelector: { matchLabels: { tier: 'web' } },
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'shop' } },
          interface: 'eth1',
          announce: ['L2', 'BGP'],
          bgp: [
            {
              peers: ['leaf'],
              claimSelector: { matchLabels: { routed: 'yes' } },
              communities: ['64500:99', '64501:1', '65535:65281'],
              localPref: 150,
            },
          ],
        },
      },
      peers: {
        leaf: {
          address: '192.0.2.1',
          asn: 64_501,
          localAsn: 64_500,
          nodeSelector: { matchLabels: { rack: 'a' } },
          multihop: 4,
          families: ['IPv4'],
          holdTime: '9s',
          keepaliveTime: '3s',
          restartTime: '15s',
        },
      },
      notes: [],
    }));

  it('translates a CiliumBGPPeeringPolicy, and says that the routes to pods stay with Cilium', async () => {
    const neighbors = [{ peerAddress: '192.0.2.1/32', peerASN: 64_501, authSecretRef: 'md5' }];
    const virtualRouters = [{ localASN: 64_500, exportPodCIDR: true, serviceSelector: {}, neighbors }];
    const policy = { kind: 'CiliumBGPPeeringPolicy', metadata: { name: 'old' }, spec: { virtualRouters } };
    const { pools, peers, notes } = await withPool(policy);
    expect(pools.shop).to.deep.include({ announce: ['BGP'], bgp: [{ peers: ['old-1-1'] }] });
    expect(peers['old-1-1']).to.include({ address: '192.0.2.1', asn: 64_501, passwordSecret: 'md5' });
    expect(notes.join('\n')).to.match(/routes for PodCIDR are left out[^]*the Secret md5/);
  });

  it('hands out nothing new from a disabled pool, and announces nothing that Cilium does not', async () => {
    const { pools, notes } = await imported(
      'cilium',
      JSON.stringify({ ...POOL, spec: { ...POOL.spec, disabled: true } }),
    );
    expect(pools.shop).to.deep.include({ exclude: pools.shop.addresses, announce: [] });
    expect(notes.join()).to.contain('no policy or advertisement announces it');
  });

  it("names a pattern of interfaces, and Cilium's class and annotations on a Service", async () => {
    const spec = { loadBalancerIPs: true, interfaces: ['^eth[0-9]+'] };
    const { pools, notes } = await withPool(
      { kind: 'CiliumL2AnnouncementPolicy', metadata: { name: 'lan' }, spec },
      {
        kind: 'Service',
        metadata: { name: 'web', annotations: { 'lbipam.cilium.io/ips': '203.0.113.1' } },
        spec: { type: 'LoadBalancer', loadBalancerClass: 'io.cilium/l2-announcer' },
      },
    );
    expect(pools.shop.interface).to.equal(undefined);
    expect(notes.join('\n')).to.match(
      /otherClasses=\{io.cilium\/l2-announcer}[^]*set berth.dev\/addresses[^]*eth\[0-9]/,
    );
  });
});
