// DHCP pools on a whole cluster: dnsmasq serves the LAN, and Kea a second link.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { api, BEHIND_N3, lab, onlyOn, serve, settleOn, signalAgent, useCluster } from '../e2e/fixture.ts';
import { addSecondLink, DMZ } from '../e2e/second-link.ts';
import { afterwards } from '../lab/afterwards.ts';
import { explained } from '../lab/clients/cli.ts';
import { ask } from '../lab/clients/traffic.ts';
import { killApi, startApi } from '../lab/cluster/control-plane.ts';
import { Dnsmasq, Kea } from '../lab/cluster/dhcp.ts';
import { addHost, holdersOf } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';

const SERVERS = {
  dnsmasq: { Server: Dnsmasq, subnet: '192.0.2', bridge: 'lan' },
  kea: { Server: Kea, subnet: DMZ.IPv4, bridge: DMZ.bridge, link: DMZ.link },
};
const IPV4 = { selector: BEHIND_N3.selector };
const [OWN_NAMESPACE, MINUTE] = ['--namespace=berth-system', 60_000];

async function startPool(name, seconds) {
  const { Server, subnet, bridge, link } = SERVERS[name];
  afterwards(await addHost(lab, name, [`${subnet}.9/24`], bridge));
  const [server, scope] = [new Server(lab, name), { subnet, first: 160, last: 179, seconds }];
  afterwards(() => server.stop().then(() => server.forget()));
  await api.create('pool', name, { spec: { dhcp: {}, interface: link, autoAssign: false } });
  return { server: await server.start(scope), scope };
}

const answers = (vip) => until(`an answer from ${vip}`, () => ask('tcp', vip, 80));

describe('a DHCP pool', () => {
  useCluster();
  beforeEach(addSecondLink);

  it('says when a lease is in danger, ends or changes, and keeps one whose DhcpLease is deleted', async () => {
    const { server, scope } = await startPool('kea', 30);
    const [first] = await serve('web', {}, { ...IPV4, loadBalancerIP: '0.0.0.0' });
    const web = await api.get('service', 'web');
    expect(server.leases()).to.deep.equal({ [first]: 'web-default' });
    expect((await explained('svc/web')).steps.find(({ name }) => name === 'Lease').message).to.contain(
      `from ${DMZ.IPv4}.9`,
    );

    const [{ metadata, spec }] = await api.list('dhcpLease');
    await api.delete('dhcpLease', metadata.name);
    await until(
      'a new DhcpLease',
      async () => (await api.get('dhcpLease', metadata.name)).status.bound.address === first,
    );

    await server.stop();
    await server.start({ ...scope, reserved: { mac: spec.mac, address: `${DMZ.IPv4}.180` } });
    expect(await api.eventOn(web, 'LeaseEnded')).to.contain(`${first} has ended: the server ${DMZ.IPv4}.9 refuses it`);
    const second = await until('another address', async () => (await api.vipsOf('web')).find((vip) => vip !== first));
    await answers(second);
    expect(await holdersOf(lab, first)).to.deep.equal([]);

    await server.stop();
    expect(await api.eventOn(web, 'LeaseNotRenewed')).to.contain(`${second} keeps serving`);
    await until(
      'the address to go',
      async () => (await api.vipsOf('web')).length + (await holdersOf(lab, second)).length === 0,
    );
    const { status } = await api.claimWith('web', 'AddressKept', 'LeaseEnded');
    expect(JSON.stringify(status.conditions)).to.contain(`${second} has ended: it ran out`);

    await server.start(scope);
    await answers(await until('an address', async () => (await api.vipsOf('web'))[0]));
    await api.clear(['service']);
    await until('every lease to go', async () => expect(await api.list('dhcpLease')).to.deep.equal([]));
  });

  it('serves an address for just as long as its lease lasts, with no API server and an agent that restarts', async function () {
    this.timeout(10 * MINUTE);
    const { server } = await startPool('kea', 30);
    const [vip] = await serve('web', { pools: 'kea' }, IPV4);
    const [{ spec }] = await api.list('dhcpLease');
    const holder = spec.node === 'n2' ? 'n1' : 'n2';
    await settleOn([vip], holder);
    await killApi(lab);
    afterwards(() => startApi(lab));
    for (const node of [spec.node, holder]) await signalAgent(node, 'SIGKILL');
    await sleep(45_000);
    expect(Object.keys(server.leases())).to.deep.equal([vip]);
    await answers(vip);

    await server.stop();
    await sleep(10_000);
    expect(await holdersOf(lab, vip), 'while the lease lasts').to.have.length(1);
    await until('the lease to end', () => !(vip in server.leases()));
    await until('the address to go', async () => (await holdersOf(lab, vip)).length === 0, 10_000);
    await sleep(3000);
    await onlyOn([vip]);
  });

  it('keeps its addresses for ten minutes through a new leader, a failover and a restart of the server', async function () {
    this.timeout(20 * MINUTE);
    const names = Object.keys(SERVERS);
    const pools = await Promise.all(names.map((name) => startPool(name, 120)));
    const services = names.flatMap((pool) => ['a', 'b'].map((letter) => ({ pool, name: `${pool}-${letter}` })));
    const vips = (await Promise.all(services.map(({ name, pool }) => serve(name, { pools: pool }, IPV4)))).flat();
    const leases = () => Object.assign({}, ...pools.map(({ server }) => server.leases()));
    const expected = Object.fromEntries(services.map(({ name }, index) => [vips[index], `${name}-default`]));

    const plugN1 = (verb) =>
      lab.ip('switch', `link set n1-eth0 ${verb('lan')}`, `link set n1-${DMZ.link} ${verb(DMZ.bridge)}`);
    const events = [
      () =>
        lab.kubectl(
          'delete',
          'pods',
          OWN_NAMESPACE,
          '--selector=app.kubernetes.io/component=controller',
          '--wait=false',
        ),
      async () => {
        for (const vip of vips) await api.move(vip, 'n1');
        expect((await api.list('dhcpLease')).map(({ spec }) => spec.node)).to.include('n1');
        await plugN1(() => 'nomaster');
      },
      async () => {
        for (const vip of vips) await answers(vip);
        await plugN1((bridge) => `master ${bridge}`);
      },
      () =>
        Promise.all(
          pools.map(({ server, scope }) =>
            server
              .stop()
              .then(() => sleep(15_000))
              .then(() => server.start(scope)),
          ),
        ),
    ];
    const started = performance.now();
    for (let second = 0; second <= 600; second += 5) {
      await sleep(started + second * 1000 - performance.now());
      if (second % 130 === 10) await events.shift()?.();
      expect((await Promise.all(services.map(({ name }) => api.vipsOf(name)))).flat(), `at ${second} s`).to.deep.equal(
        vips,
      );
      expect(leases(), `at ${second} s`).to.deep.equal(expected);
    }
    expect(events).to.deep.equal([]);
    for (const vip of vips) await answers(vip);
    await api.clear(['service']);
    await until('the releases', () => expect(leases()).to.deep.equal({}), 20_000);
  });
});
