// What Auto does by itself, in a pool that gives only its addresses.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import { api, BOTH, freshPod, lab, serve, useCluster } from '../e2e/fixture.ts';
import { afterwards } from '../lab/afterwards.ts';
import { diagnosed, explained } from '../lab/clients/cli.ts';
import { service } from '../lab/clients/objects.ts';
import { ask } from '../lab/clients/traffic.ts';
import { ipv4Of, ipv6Of, NODES, ownAddress, podSubnetsOf, setSwitchRules } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';

const forwardingOf = async (name) => (await api.get('claim', name)).status.forwarding;
const inMode = (name, mode) => until(mode, async () => (await forwardingOf(name)).mode === mode);

/** A node may send from its own addresses and its pods'. The holder n1 may also send from the pool's. */
function sourceGuardOf(node) {
  const [ipv4, ipv6] = podSubnetsOf(node);
  const pool = node === 'n1' ? [', 192.0.2.96/27, 192.0.2.128/25', ', 2001:db8::100/120'] : ['', ''];
  return [
    `iifname "${node}-eth0" ip saddr != { ${ipv4Of(node)}, ${ipv4}${pool[0]} } drop`,
    `iifname "${node}-eth0" ip6 saddr != { ::, fe80::/10, ${ipv6Of(node)}, ${ipv6}${pool[1]} } drop`,
  ];
}

describe('the default mode', () => {
  useCluster({});

  it('is NAT on a switch that filters foreign sources, also after a restart, and Direct once the filter is gone', async () => {
    await setSwitchRules(lab, ...sourceGuardOf('n2'));
    await api.create('service', 'web', service({ 'pin-node': 'n1' }, BOTH));
    await inMode('web', 'NAT');
    // The other nodes have to find their filters while no Service is direct.
    await setSwitchRules(lab, ...NODES.flatMap(sourceGuardOf));
    expect((await forwardingOf('web')).reason).to.contain('drops frames with a foreign source address from eth0');
    const vips = await api.vipsOf('web');
    await servedBy(vips, ECHOES);
    await until('every node to know', async () =>
      expect((await diagnosed('Direct forwarding')).details).to.deep.equal(NODES.map((node) => `${node}: eth0`)),
    );
    await freshPod('n2');
    expect((await api.get('berthNode', 'n2')).status.kernel.filteredLinks).to.deep.equal(['eth0']);

    const flows = await openFlows(vips, ['tcp', 'udp'], 10);
    await setSwitchRules(lab);
    await inMode('web', 'Direct');
    await servedBy(vips, ECHOES);
    await expectIntact(flows);
  });

  it("keeps its connections when the holder's link and a pod's node's are renamed", async () => {
    const vips = await serve('web', {}, BOTH, 'n1');
    const flows = await openFlows(vips, ['tcp', 'udp'], 15);
    for (const node of ['n1', 'n2']) {
      await lab.ip(node, 'link set eth0 name uplink');
      afterwards(() => lab.ip(node, 'link set uplink name eth0'));
    }
    await servedBy(vips, ECHOES);
    await expectIntact(flows);
    for (const vip of vips) expect((await ask('tcp', vip, 80)).from).to.equal(ownAddress('client', vip));
  });

  it('stays Direct while half of the trials are lost', async () => {
    await setSwitchRules(lab, 'tcp sport 9644 numgen random mod 2 0 drop');
    await serve('web');
    await sleep(15_000);
    expect((await api.list('berthNode')).flatMap(({ status }) => status.kernel.filteredLinks ?? [])).to.deep.equal([]);
    expect((await forwardingOf('web')).mode).to.equal('Direct');
  });

  it("leaves a Service to kube-proxy while some node's pod network may bypass Berth", async () => {
    await lab.ip('n2', 'link add bpfin.cali type veth peer name bpfout.cali');
    const remove = () => lab.ip('n2', 'link delete bpfin.cali');
    afterwards(() => remove().catch(() => undefined));
    const vips = await serve('web');
    await inMode('web', 'KubeProxy');
    expect((await forwardingOf('web')).reason).to.contain("node n2 runs Calico's eBPF dataplane");
    await servedBy(vips, ECHOES);
    await remove();
    await inMode('web', 'Direct');
  });

  it('names a NetworkPolicy that admits the nodes and not the clients', async () => {
    await serve('web');
    const from = [{ ipBlock: { cidr: '192.0.2.8/29' } }];
    await api.create('networkPolicy', 'nodes-only', {
      spec: { podSelector: { matchLabels: { node: 'n2' } }, ingress: [{ from }] },
    });
    afterwards(() => api.delete('networkPolicy', 'nodes-only'));
    const message =
      'NetworkPolicy nodes-only admits the nodes to the pods, but only the clients in 192.0.2.8-192.0.2.15';
    expect(await api.eventOn(await api.get('service', 'web'), 'PolicyRefusesClients')).to.contain(message);
    expect((await explained('svc/web')).message).to.contain(message);
    await api.patch('service', 'web', { spec: { loadBalancerSourceRanges: ['192.0.2.10/32'] } });
    await until('no warning', async () => (await explained('svc/web')).name === 'Backends');
  });

  it("names a pod with a second interface on its clients' LAN", async () => {
    await serve('web');
    const annotate = (value) => api.annotate('pod', 'echo-n2', { 'k8s.v1.cni.cncf.io/network-status': value });
    afterwards(() => annotate(null));
    await annotate(
      JSON.stringify([
        { ips: ['10.244.2.9'], default: true },
        { interface: 'net1', ips: ['192.0.2.62'] },
      ]),
    );
    expect(await explained('svc/web'))
      .to.include({ reason: 'SecondInterface' })
      .and.to.have.property('message')
      .that.contains('echo-n2');
  });
});
