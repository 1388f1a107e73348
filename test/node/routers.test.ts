// One node's speaker against each router as it is installed, on n1.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { addBridge, cut, ipv4Of, ipv6Of, mend, plug, setSwitchRules, switchCounters } from '../lab/cluster/network.ts';
import { monitorRoutes } from '../lab/cluster/route-monitor.ts';
import { BirdRouter, Frr, ROUTERS } from '../lab/cluster/router.ts';
import { succeeds, until } from '../lab/shell.ts';
import { lab, useHost } from './fixture.ts';
import { OWN, ROUTED, Speaker } from './speaker.ts';

const ADDRESSES = [ipv4Of('n1'), ipv6Of('n1')];
const PEERS = ['four', 'six'];
const UP = { state: 'Established' };
const BFD = { multiplier: 5 };
const soon = (what, check) => until(what, check, 30_000);

async function startRouter(Kind, settings) {
  const router = Object.assign(new Kind(lab, 'n1'), settings);
  afterwards(() => router.stop());
  return router.accept(['192.0.2.0/24', '2001:db8::/64']);
}

async function speak(spec, peers = PEERS) {
  const speaker = await new Speaker().start();
  for (const name of peers) speaker.setPeer(name, { address: ADDRESSES[PEERS.indexOf(name)], ...spec });
  for (const address of ROUTED) speaker.announce(address);
  await speaker.startBird();
  return speaker;
}

const routed = (router, count, prefixes = ROUTED) =>
  soon(`${count} next hops`, async () => {
    for (const prefix of prefixes) expect(Object.keys(await router.nextHops(prefix)), prefix).to.have.length(count);
    return true;
  });

async function countFrames(...matches) {
  await setSwitchRules(lab, ...matches.map((match) => `${match} counter`));
  afterwards(() => setSwitchRules(lab));
  return () => switchCounters(lab);
}

const recordRoutes = () => monitorRoutes(lab, 'n1', ROUTED);

describe('the BGP speaker, with routers as they are installed', () => {
  useHost();

  for (const [name, Kind] of Object.entries(ROUTERS))
    it(`has ${name} take each route once, drop a dead node's without graceful restart, and hear of the outage`, async () => {
      const [router, changes] = [await startRouter(Kind), recordRoutes()];
      // Only BFD can end the session within the test's patience, where the router has it.
      const spec = router.hasBfd ? { bfd: BFD, holdTime: '90s' } : { holdTime: '3s' };
      const speaker = await speak(spec);
      for (const peer of PEERS) await speaker.reports(peer, { ...UP, bfd: router.hasBfd ? 'Up' : undefined });
      await routed(router, 1);
      expect(changes().join()).to.not.contain('Deleted');

      afterwards(() => mend(lab, 'client'));
      await cut(lab, 'client');
      await until('the routes to go', async () => !Object.keys(await router.nextHops(ROUTED[0]))[0], 15_000);
      await speaker.reports('four', { state: 'Down' });
      await sleep(2000);
      await mend(lab, 'client');
      const mendedAt = Date.now();
      const { outage, cause, flaps, upSince } = await speaker.reports('four', UP);
      expect(outage.seconds).to.be.at.least(2);
      expect([cause, flaps]).to.deep.equal([undefined, 1]);
      expect(Date.parse(upSince)).to.be.within(mendedAt - 2000, Date.now());
      await routed(router, 1);
      speaker.withdraw(ROUTED[0]);
      await routed(router, 0, [ROUTED[0]]);
    });

  it('keeps its routes on FRR while BIRD is replaced, and on another router if the BgpPeer asks for that', async () => {
    for (const [Kind, gracefulRestart] of [
      [Frr, undefined],
      [BirdRouter, true],
    ]) {
      const router = await startRouter(Kind);
      const speaker = await speak({ bfd: BFD, gracefulRestart });
      for (const peer of PEERS) await speaker.reports(peer, { ...UP, bfd: 'Up' });
      await routed(router, 1);
      const changes = recordRoutes();
      await speaker.birdc('graceful', 'restart');
      await speaker.reports('four', /BIRD does not answer/);
      speaker.stopAgent();
      await speaker.startAgent();
      await speaker.startBird();
      for (const peer of PEERS) await speaker.reports(peer, { ...UP, bfd: 'Up', outage: undefined });
      await routed(router, 1);
      expect(changes().join(), Kind.name).to.not.contain('Deleted');
      speaker.stopAgent();
      await Promise.all([speaker.bird.stop(), router.stop()]);
    }
  });

  it('has a session and BFD with a router that takes only a TTL of 255', async () => {
    const frr = await startRouter(Frr);
    await frr.bgp('neighbor nodes ttl-security hops 1');
    const speaker = await speak({ bfd: BFD });
    await speaker.reports('four', /ttlSecurity/);
    for (const [index, peer] of PEERS.entries()) {
      speaker.setPeer(peer, { address: ADDRESSES[index], bfd: BFD, ttlSecurity: true });
      await speaker.reports(peer, { ...UP, bfd: 'Up' });
    }
    await routed(frr, 1);
  });

  it('sends BFD from the ports of RFC 5881, also before it has any address', async () => {
    await startRouter(Frr);
    const sysctl = (range) => lab.on('client', ['sysctl', '-qw', `net.ipv4.ip_local_port_range=${range}`]);
    afterwards(() => sysctl('32768 60999'));
    await sysctl('32768 40000');
    const counts = await countFrames(
      ...['< 49152', '>= 49152'].map((ports) => `iifname "client-eth0" udp dport 3784 udp sport ${ports}`),
    );
    const speaker = await new Speaker().start();
    for (const [index, peer] of PEERS.entries()) speaker.setPeer(peer, { address: ADDRESSES[index], bfd: BFD });
    await speaker.startBird();
    for (const peer of PEERS) await speaker.reports(peer, { ...UP, bfd: 'Up' });
    const [low, high] = await counts();
    expect([low, high > 0]).to.deep.equal([0, true]);
  });

  it('says so when a router takes no IPv4 route with an IPv6 next hop', async () => {
    await addBridge(lab, 'fabric');
    for (const [index, host] of ['n1', 'client'].entries())
      await plug(lab, host, 'up0', 'fabric', [`2001:db8:0:0:1::${index + 1}/80`]);
    afterwards(() => lab.ip('switch', ...['client-up0', 'n1-up0', 'fabric'].map((link) => `link delete ${link}`)));
    const router = await startRouter(BirdRouter);
    const speaker = await new Speaker().start({ addresses: [OWN[1]] });
    speaker.setPeer('six', { address: '2001:db8:0:0:1::1', interface: 'up0', families: ['IPv4', 'IPv6'] });
    for (const address of ROUTED) speaker.announce(address);
    await speaker.startBird();
    expect((await speaker.reports('six', { ...UP, families: ['IPv6'] })).cause).to.contain('RFC 8950');
    await routed(router, 1, [ROUTED[1]]);
    await routed(router, 0, [ROUTED[0]]);
  });

  it('is sent a packet for an unused address of an aggregate just once', async () => {
    const router = await startRouter(Frr);
    const speaker = await speak({});
    const [aggregates, unused] = [
      ['203.0.113.0/24', '2001:db8:f::/64'],
      ['203.0.113.9', '2001:db8:f::9'],
    ];
    for (const [index, address] of ROUTED.entries()) {
      speaker.announce(address, [{ prefixLength: [24, 64][index] }]);
      await lab.ip('client', `route add default via ${ADDRESSES[index]}`);
      afterwards(() => lab.ip('client', `route delete default via ${ADDRESSES[index]}`));
    }
    await routed(router, 1, aggregates);
    const counts = await countFrames(
      `oifname "client-eth0" ip daddr ${unused[0]}`,
      `oifname "client-eth0" ip6 daddr ${unused[1]}`,
    );
    for (const address of unused) await succeeds(lab.on('n1', ['busybox', 'ping', '-c1', '-W1', address]));
    expect(await counts()).to.deep.equal([1, 1]);
  });

  it('is the oldest BIRD that the manual names', async () => {
    const router = await startRouter(BirdRouter);
    const [, release] = /BIRD (\d+\.\d+)/.exec(await router.birdc('show', 'status'));
    for (const page of ['README.md', 'docs/install.md'])
      expect(readFileSync(page, 'utf8')).to.contain(`BIRD ${release} `);
  });
});
