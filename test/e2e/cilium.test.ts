// Berth's side of a cluster with Cilium. The nodes get Cilium's interface, ConfigMap and packet marks, and keep their own CNI.
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { askFrom } from '../lab/clients/traffic.ts';
import { NODES } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { agentsReport, api, BEHIND_N3, freshPod, lab, serve, useCluster } from './fixture.ts';

const CONFIG = 'kube-system/cilium-config';
const DEFAULTS = { 'kube-proxy-replacement': 'false', 'enable-ipv4-masquerade': 'true', 'routing-mode': 'tunnel' };

const expectMode = (name, mode, ipMode) =>
  until(`${name} to be ${mode}`, async () => {
    expect((await api.get('claim', name)).status.forwarding.mode).to.equal(mode);
    return (await api.get('service', name)).status.loadBalancer.ingress[0].ipMode === ipMode;
  });

describe('beside Cilium', () => {
  useCluster({});
  beforeEach(async () => {
    await api.create('configMap', CONFIG, { data: DEFAULTS });
    afterwards(() => api.delete('configMap', CONFIG).then(() => agentsReport('Cilium', false)));
    for (const node of NODES) {
      await lab.ip(node, 'link add cilium_host up type veth peer cilium_net');
      afterwards(() => lab.ip(node, 'link delete cilium_host'));
    }
  });

  it('forwards directly under its defaults, and keeps the rules for clients once it replaces kube-proxy', async () => {
    const vips = await serve('open', {}, BEHIND_N3, 'n1');
    await serve('annotated', { 'source-ranges': '192.0.2.0/24,2001:db8::/64' }, BEHIND_N3);
    await freshPod('n3');
    await expectMode('open', 'Direct', 'Proxy');
    const events = await api.list('event');
    expect(events.filter(({ message }) => message?.includes('Cilium'))).to.deep.equal([]);

    // The identity 0xbe01 of cluster 3 looks like a mark for handing over.
    const marking = 'chain in { type filter hook prerouting priority -400; iifname cni0 meta mark set 0xbe010f03; }';
    await lab.on('n2', ['nft', `table inet identities { ${marking}; }`]);
    afterwards(() => lab.on('n2', ['nft', 'delete table inet identities']));
    for (const vip of vips) expect((await askFrom(lab, 'pod/echo-n2', ['tcp', vip, 80])).pod).to.equal('echo-n3');

    await api.patch('configMap', CONFIG, {
      data: { 'kube-proxy-replacement': 'true', 'enable-bpf-masquerade': 'true' },
    });
    await expectMode('open', 'KubeProxy', 'VIP');
    await expectMode('annotated', 'NAT', 'Proxy');
    await api.patch('pool', 'lan', { spec: { deniedRanges: ['203.0.113.0/24'] } });
    await expectMode('open', 'NAT', 'Proxy');
  });
});
