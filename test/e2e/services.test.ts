import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { writesOfBerth } from '../lab/cluster/audit.ts';
import { explained } from '../lab/clients/cli.ts';
import { addressesOn, holdersOf, macOf, NODES } from '../lab/cluster/network.ts';
import { ports, service } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { ask, Flow, keepProbing } from '../lab/clients/traffic.ts';
import { api, BOTH, expectOn, lab, onlyOn, recordMoves, serve, useCluster } from './fixture.ts';

describe('a Service', () => {
  useCluster();

  it('[basic] is reached through an IPv4 and an IPv6 VIP, which leave the interface with it', async () => {
    const vips = await serve('web');
    expect(vips).to.deep.equal(['192.0.2.100', '2001:db8::100']);
    for (const vip of vips) {
      for (const protocol of ['tcp', 'udp']) expect((await ask(protocol, vip, 80)).pod).to.match(/^echo-n\d$/);
      await expectOn([vip], (await api.get('binding', vip)).status.node);
    }
    const [holder] = await holdersOf(lab, vips[0]);
    const { metadata, status } = await api.get('service', 'web');
    expect(metadata.annotations).to.deep.equal({
      'berth.dev/claim': 'web',
      'berth.dev/vip': '192.0.2.100/32,2001:db8::100/128',
      'berth.dev/node': holder,
    });
    const shown = ['TCP', 'UDP'].map((protocol) => ({ port: 80, protocol }));
    expect(status.loadBalancer.ingress).to.deep.equal(vips.map((ip) => ({ ip, ipMode: 'VIP', ports: shown })));
    const [head, row] = (await lab.kubectl('get', 'loadbalancerclaims')).split('\n').map((line) => line.split(/\s+/));
    expect(head).to.deep.equal(['NAME', 'ADDRESS', 'PORTS', 'POOL', 'NODE', 'READY', 'REASON', 'AGE']);
    expect(row.slice(0, -1)).to.deep.equal(['web', vips.join(), '80/TCP,80/UDP', 'lan', holder, 'True', 'Serving']);

    await api.delete('service', 'web');
    await onlyOn(vips);
  });

  it('causes no write but Lease renewals and no change of rules once it has converged', async () => {
    await serve('web');
    await sleep(1500);
    // A table, chain, set or rule that is written again gets a new handle.
    const tablesOf = (node) =>
      ['ip', 'ip6', 'inet'].map((family) =>
        lab.on(node, ['nft', '--stateless', '--handle', 'list', 'table', family, 'berth']),
      );
    const handles = async () => (await Promise.all(NODES.flatMap(tablesOf))).join('\n').match(/.* # handle \d+/g);
    const [writes, tables] = [writesOfBerth(lab).length, await handles()];
    await sleep(11_000);
    expect(
      writesOfBerth(lab)
        .slice(writes)
        .filter((write) => !write.includes(' leases ')),
    ).to.deep.equal([]);
    expect(await handles())
      .to.deep.equal(tables)
      .and.to.have.length.above(100);
  });

  it("keeps a requested prefix on the interface, brings no route, and is never the node's source address", async () => {
    const routes = (node) => Promise.all(['-4', '-6'].map((family) => lab.on(node, ['ip', family, 'route'])));
    const before = await routes('n1');
    const vips = await serve('web', { addresses: '192.0.2.120/24, 2001:DB8::120/64', 'pin-node': 'n1' });
    expect(await api.vipsOf('web')).to.deep.equal(['192.0.2.120', '2001:db8::120']);
    expect(await lab.on('n1', ['ip', 'address', 'show', 'eth0']))
      .to.contain('192.0.2.120/24')
      .and.to.contain('2001:db8::120/64');
    expect(await routes('n1')).to.deep.equal(before);
    expect(await lab.on('n1', ['ip', 'route', 'get', '192.0.2.2'])).to.contain('src 192.0.2.11');
    expect(await lab.on('n1', ['ip', 'route', 'get', '2001:db8::121'])).to.contain('src 2001:db8::11');

    await api.delete('service', 'web');
    await onlyOn(vips);
    expect(await addressesOn(lab, 'n1')).to.include.members(['192.0.2.11', '2001:db8::11']);
  });

  it("may lie on no node's subnet, and removing one such address removes no other", async () => {
    await api.create('pool', 'far', {
      spec: { addresses: ['203.0.113.1-203.0.113.2'], prefixLength: 24, autoAssign: false },
    });
    await lab.ip('client', 'route add 203.0.113.0/24 dev eth0');
    afterwards(() => lab.ip('client', 'route delete 203.0.113.0/24'));
    const wish = { pools: 'far', 'pin-node': 'n2' };
    const [[first], [second]] = [await serve('a', wish, {}), await serve('b', wish, {})];
    await api.delete('service', 'a');
    await onlyOn([first]);
    await expectOn([second], 'n2');
  });

  it('does not interrupt a sharer when the other one goes', async () => {
    const vips = await serve('a', { 'sharing-key': 'k' });
    expect(await serve('b', { 'sharing-key': 'k' }, { ...BOTH, ports: ports(81) })).to.deep.equal(vips);
    const moves = await recordMoves(vips);
    afterwards(await keepProbing(lab, vips));
    const flow = new Flow('udp', vips[0], 81).stream();
    await api.delete('service', 'a');
    await until('b to own the address', async () => (await api.get('binding', vips[0])).spec.owner.name === 'b');
    await sleep(1000);
    expect([await flow.stop(), moves()]).to.deep.equal([0, []]);
  });

  it("keeps a sharer's own ports working when it adds the other's, and leaves that port with the other", async () => {
    const behind = (node, ...numbers) => ({ selector: { app: 'echo', node }, ports: ports(...numbers) });
    const [vip] = await serve('a', { 'sharing-key': 'k' }, behind('n1', 80));
    await serve('b', { 'sharing-key': 'k' }, behind('n2', 81));
    await api.patch('service', 'b', { spec: behind('n2', 81, 80) });
    await api.claimWith('b', 'Allocated', 'PortConflict');
    await api.claimWith('b', 'Ready', 'Serving');
    await sleep(2500);
    expect([(await ask('tcp', vip, 80)).pod, (await ask('tcp', vip, 81)).pod]).to.deep.equal(['echo-n1', 'echo-n2']);
  });

  it('of any type is served through a hand-written claim', async () => {
    await api.create(
      'service',
      'inner',
      service({}, { ...BOTH, type: 'ClusterIP', allocateLoadBalancerNodePorts: undefined }),
    );
    const listeners = [{ name: 'main', protocol: 'TCPUDP', port: 8080, targetPort: 80 }];
    await api.create('claim', 'outer', { spec: { ...BOTH, listeners, backend: { service: 'inner' } } });
    for (const { address } of (await api.claimWith('outer', 'Ready', 'Serving')).status.addresses) {
      for (const protocol of ['tcp', 'udp']) {
        const pods = new Set();
        await until(
          'every backend to answer',
          async () => pods.add((await ask(protocol, address, 8080)).pod).size === 3,
        );
      }
    }
  });

  it('leaves an address to a stranger, reports the MAC, and takes it once the stranger is gone', async () => {
    const vips = ['192.0.2.100', '2001:db8::100'];
    const edit = (verb) => lab.ip('cp', ...vips.map((vip) => `address ${verb} ${vip} dev eth0`));
    await edit('add');
    afterwards(() => edit('delete').catch(() => undefined));
    await api.create('service', 'web', service({ addresses: vips.join() }, BOTH));
    const { status } = await api.claimWith('web', 'Ready', 'ForeignMAC');
    expect(status.conditions[1].message).to.contain(await macOf(lab, 'cp'));
    const { name, reason, message } = await explained('svc/web');
    expect([name, reason, message]).to.deep.equal(['Interface', 'ForeignMAC', status.conditions[1].message]);
    await sleep(3000);
    await expectOn(vips);
    await edit('delete');
    await api.claimWith('web', 'Ready', 'Serving');
  });
});
