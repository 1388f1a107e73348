// One node's sessions and routes, with FRR on n1 and GoBGP on n2. test/e2e/bgp.test.ts has a whole cluster's.
import { mkdirSync, readFileSync, rmdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { addBridge, ipv4Of, ipv6Of, plug } from '../lab/cluster/network.ts';
import { ASN, Daemons, Frr, GoBgp } from '../lab/cluster/router.ts';
import { run, until } from '../lab/shell.ts';
import { lab, nft, useHost } from './fixture.ts';
import { OWN, ROUTED, Speaker } from './speaker.ts';

const [V4, V6] = ROUTED;
const ROUTER = [ipv4Of('n1'), ipv6Of('n1')];
const UP = { state: 'Established' };
const BFD = { multiplier: 5 };
const soon = (what, check) => until(what, check, 30_000);

describe('the BGP speaker', () => {
  let frr, speaker;
  const sentBy = (prefix, ...speakers) =>
    soon(`paths for ${prefix}`, async () => expect(Object.keys(await frr.paths(prefix))).to.have.members(speakers));
  const pathOf = (prefix) => soon(`a path for ${prefix}`, async () => Object.values(await frr.paths(prefix))[0]);
  const counters = async (address = OWN[0]) => {
    const { connectionsEstablished, messageStats } = (await frr.neighbours())[address];
    return { sessions: connectionsEstablished, updates: messageStats.updatesRecv };
  };
  async function speak(peers, options) {
    speaker = await new Speaker().start(options);
    for (const [name, [spec, password]] of Object.entries(peers)) speaker.setPeer(name, spec, password);
    for (const address of ROUTED) speaker.announce(address);
    return speaker.startBird();
  }
  /** Gives FRR a neighbour of its own, whose counters outlast a session. */
  const addNeighbour = (address, ...settings) =>
    frr.bgp(...[`remote-as ${ASN.nodes}`, ...settings].map((line) => `neighbor ${address} ${line}`));
  async function addAddress(host, cidr, link = 'eth0') {
    await lab.ip(host, `address add ${cidr} dev ${link}`);
    afterwards(() => lab.ip(host, `address delete ${cidr} dev ${link}`));
  }

  useHost();
  beforeEach(async () => {
    frr = new Frr(lab, 'n1');
    afterwards(() => frr.stop());
    await frr.start(['192.0.2.0/24', '2001:db8::/64']);
  });

  it('gives each family its own session, takes no route, and passes none on', async () => {
    await frr.bgp('network 198.19.0.0/16');
    await speak({ four: [{ address: ROUTER[0], bfd: BFD }] });
    await speaker.reports('four', { ...UP, families: ['IPv4'], bfd: 'Up' });
    await sentBy(V4, OWN[0]);
    expect(await frr.paths(V6)).to.deep.equal({});

    // A peer that is added late gets what there is, and the other's session stays.
    const before = await counters();
    speaker.setPeer('six', { address: ROUTER[1], bfd: BFD });
    await speaker.reports('six', { ...UP, families: ['IPv6'], bfd: 'Up' });
    await soon('a next hop', async () => expect(await frr.nextHops(V6)).to.have.keys(OWN[1]));
    expect(await counters()).to.deep.equal(before);
    expect(await speaker.birdc('show', 'route', 'table', 'all'))
      .to.contain(V4)
      .and.not.to.contain('198.19.');
    expect(await run(['ip', 'route', 'show', 'proto', 'bird'])).to.equal('');

    for (const name of ['four', 'six']) speaker.setPeer(name, undefined);
    await soon('BIRD to listen on nothing', async () => expect(await run(['ss', '-Htuwlnp'])).not.to.contain('"bird"'));
  });

  it('sends one update for one more address among 1,000, and none when the agent or BIRD is replaced', async () => {
    await addNeighbour(OWN[0], 'bfd');
    await speak({ router: [{ address: ROUTER[0], bfd: BFD }] });
    const routes = [{ communities: ['65000:1'], med: 5 }];
    for (let index = 0; index < 999; index++) speaker.announce(`198.19.${index >> 8}.${index & 255}`, routes);
    const count = async () => (await frr.show('bgp ipv4 unicast summary')).peers[OWN[0]].pfxRcd;
    await soon('all routes', async () => (await count()) === 1000);
    await speaker.reports('router', { ...UP, bfd: 'Up' });
    await sleep(500);
    const before = await counters();
    speaker.announce('198.19.9.9', routes);
    await sentBy('198.19.9.9', OWN[0]);
    speaker.withdraw(V4);
    await sentBy(V4);
    speaker.stopAgent();
    await speaker.startAgent();
    await speaker.reports('router', UP);
    await sleep(500);
    expect(await counters()).to.deep.equal({ ...before, updates: before.updates + 2 });

    const monitor = lab.start('routes', 'n1', ['ip', 'monitor', 'route']);
    afterwards(() => process.kill(monitor));
    await speaker.birdc('graceful', 'restart');
    await speaker.reports('router', /BIRD does not answer/);
    await speaker.startBird();
    await speaker.reports('router', { ...UP, bfd: 'Up' });
    await soon('fresh routes', async () => !(await pathOf('198.19.9.9')).stale);
    expect([await count(), lab.logOf('routes')]).to.deep.equal([1000, '']);
  });

  it('neither guards nor announces an address before it has its claim', async () => {
    await speak({ router: [{ address: ROUTER[0] }] });
    speaker.announce('203.0.113.2');
    speaker.state.set('claims', '203.0.113.2', undefined);
    speaker.announce('203.0.113.3');
    await sentBy('203.0.113.3', OWN[0]);
    expect(await frr.paths('203.0.113.2')).to.deep.equal({});
    expect(await nft('list', 'set', 'ip', 'berth', 'vips')).not.to.contain('203.0.113.2');
    speaker.state.set('claims', 'late', { addresses: [{ address: '203.0.113.2' }] });
    await sentBy('203.0.113.2', OWN[0]);
  });

  it('withdraws its routes before the guard ends, when the agent dies', async () => {
    await speak({ router: [{ address: ROUTER[0] }] }, { lifetimeSeconds: 6 });
    await sentBy(V4, OWN[0]);
    speaker.stopAgent();
    await soon('the route to go', async () => !(await run(['ip', 'address', 'show', 'lo'])).includes('169.254.77.0'));
    expect(await nft('list', 'set', 'ip', 'berth', 'vips')).to.contain(V4);
    await sentBy(V4);
    expect((await frr.neighbours())[OWN[0]].bgpState).to.equal('Established');
  });

  it('lets its routes lapse while it cannot write them, and sends them again once it can', async () => {
    await speak({ router: [{ address: ROUTER[0] }] }, { lifetimeSeconds: 6 });
    await sentBy(V4, OWN[0]);
    const obstacle = join(speaker.bird.folder, 'next.conf');
    await soon('the last write to end', () => mkdirSync(obstacle) ?? true);
    speaker.announce('203.0.113.2');
    await speaker.reports('router', /cannot be written/);
    await sentBy(V4);
    rmdirSync(obstacle);
    for (const address of [V4, '203.0.113.2']) await sentBy(address, OWN[0]);
  });

  it('sends every attribute as FRR and GoBGP read it, by eBGP and iBGP', async () => {
    const gobgp = new GoBgp(lab, 'n2');
    afterwards(() => gobgp.stop());
    await gobgp.start(ASN.nodes, [{ 'neighbor-address': OWN[0], 'peer-as': ASN.nodes, 'auth-password': 'se cret#;' }]);
    const internal = { address: ipv4Of('n2'), asn: undefined, dynamicAsn: 'Internal', passwordSecret: 'any' };
    await speak({
      frr: [
        {
          address: ROUTER[0],
          asn: undefined,
          dynamicAsn: 'External',
          routerId: '10.9.9.9',
          holdTime: '6s',
          keepaliveTime: '1s',
        },
      ],
      gobgp: [{ ...internal, families: ['IPv4', 'IPv6'] }, 'se cret#;'],
    });
    const route = {
      communities: ['65000:100', 'large:1:2:3'],
      localPref: 200,
      med: 7,
      prepend: 2,
      origin: 'Incomplete',
    };
    speaker.announce(V4, [
      route,
      { communities: ['no-export'], peers: ['frr'] },
      { prefixLength: 24, peers: ['gobgp'] },
    ]);
    speaker.announce(V6, [{ ...route, weighted: true }], {
      routing: { nodes: [{ name: 'here', endpoints: 3 }], routes: [{ ...route, weighted: true }] },
    });
    await speaker.reports('gobgp', { ...UP, families: ['IPv4', 'IPv6'] });

    await soon('the attributes', async () => (await pathOf(V4)).metric === 7);
    const { aspath, community, largeCommunity, origin, peer } = await pathOf(V4);
    expect([aspath.string, community.string, largeCommunity.string, origin, peer.routerId]).to.deep.equal([
      '65001 65001 65001',
      '65000:100 no-export',
      '1:2:3',
      'incomplete',
      '10.9.9.9',
    ]);
    expect((await frr.neighbours())[OWN[0]].bgpTimerHoldTimeMsecs).to.equal(6000);
    expect(await frr.paths('203.0.113.0/24')).to.deep.equal({});

    const [four, six] = await soon('the routes at GoBGP', async () => {
      const both = [await gobgp.routes('ipv4'), await gobgp.routes('ipv6')];
      return both[1][`${V6}/128`] && both;
    });
    expect(four).to.have.keys(`${V4}/32`, '203.0.113.0/24');
    expect(four[`${V4}/32`]).to.deep.equal({
      1: { value: 2 },
      2: { as_paths: [] },
      3: { nexthop: OWN[0] },
      4: { metric: 7 },
      5: { value: 200 },
      8: { communities: [65_000 * 65_536 + 100] },
      32: { value: [{ ASN: 1, LocalData1: 2, LocalData2: 3 }] },
    });
    expect(six[`${V6}/128`][14].nexthop).to.equal(OWN[1]);
    expect(six[`${V6}/128`][16].value[0]).to.include({ subtype: 4, asn: ASN.nodes, bandwidth: 375_000 });
  });

  it('resets only the session whose password changes, and starts none without its password', async () => {
    await addNeighbour(OWN[0], 'password first');
    const signed = { address: ROUTER[0], passwordSecret: 'any' };
    await speak({ signed: [signed], plain: [{ address: ROUTER[1] }] });
    await speaker.reports('signed', /no usable password/);
    await speaker.reports('plain', UP);
    await sentBy(V6, OWN[1]);
    const before = await counters(OWN[1]);
    speaker.setPeer('signed', signed, 'first');
    await speaker.reports('signed', UP);
    speaker.setPeer('signed', signed, 'second');
    await speaker.reports('signed', { state: 'Down' });
    await addNeighbour(OWN[0], 'password second');
    await speaker.reports('signed', UP);
    expect((await counters(OWN[1])).sessions).to.equal(before.sessions);
    const holders = (await run(['grep', '-rl', 'second', speaker.folder, '--devices=skip'])).split('\n');
    expect(holders.map((file) => statSync(file).mode & 0o777)).to.deep.equal([0o600, 0o600]);
  });

  it('finds an unnumbered router, and sends both families from a node with no IPv4', async () => {
    await addBridge(lab, 'fabric');
    for (const host of ['client', 'n1']) await plug(lab, host, 'up0', 'fabric', []);
    afterwards(() => lab.ip('switch', ...['client-up0', 'n1-up0', 'fabric'].map((link) => `link delete ${link}`)));
    await frr.bgp(
      'neighbor up0 interface remote-as external',
      'neighbor up0 bfd',
      'address-family ipv6 unicast',
      'neighbor up0 activate',
    );
    await speak({ leaf: [{ interface: 'up0', bfd: BFD }] }, { addresses: [OWN[1]] });
    await speaker.reports('leaf', { ...UP, families: ['IPv4', 'IPv6'], bfd: 'Up' });
    for (const address of ROUTED)
      await soon('a next hop', async () => expect(Object.keys(await frr.nextHops(address))[0]).to.match(/^fe80::/));
    expect((await pathOf(V4)).peer.routerId).not.to.be.oneOf([OWN[0], '0.0.0.0']);
    expect(await lab.on('n1', ['ip', '-6', 'route', 'show', 'proto', 'ra'])).to.equal('');

    const [{ addr_info: addresses }] = JSON.parse(await lab.on('n1', ['ip', '-json', 'address', 'show', 'up0']));
    speaker.setPeer('leaf', undefined);
    speaker.setPeer('named', { interface: 'up0', address: addresses[0].local });
    await speaker.reports('named', { ...UP, families: ['IPv4', 'IPv6'] });
  });

  it('reaches a router over several hops, and says why a session or its BFD is down', async () => {
    await addAddress('n1', '198.19.0.1/32', 'lo');
    await lab.ip('client', `route add 198.19.0.1 via ${ROUTER[0]}`);
    afterwards(() => lab.ip('client', 'route delete 198.19.0.1'));
    await addNeighbour(OWN[0], 'ebgp-multihop 3', 'update-source 198.19.0.1', 'bfd');
    await speak({
      far: [{ address: '198.19.0.1', multihop: 3, bfd: BFD }],
      odd: [
        {
          address: ipv4Of('cp'),
          port: 1790,
          vrf: 'red',
          holdTime: '0s',
          gracefulRestart: false,
          bfd: { passive: true },
        },
      ],
      near: [{ address: '198.19.0.2' }],
      refusing: [{ address: ipv4Of('n3') }],
      twin: [{ address: ipv4Of('n3') }],
      wrong: [{ address: ROUTER[1], asn: 64_999 }],
    });
    await speaker.reports('odd', /no answer/);
    await speaker.reports('near', /on no subnet of the node; set multihop/);
    await speaker.reports('refusing', /Connection refused/);
    await speaker.reports('twin', /BgpPeer refusing has the same session/);
    await speaker.reports('wrong', /Bad peer AS/);
    await speaker.reports('far', { ...UP, bfd: 'Up' });
    await sentBy(V4, OWN[0]);
  });

  it("leaves another program's session and BFD alone, takes over once that has gone, and gives way when it returns", async () => {
    const other = new Daemons(lab, 'client', 'other');
    afterwards(() => other.stop());
    const session = `local ${OWN[0]} as ${ASN.nodes}; neighbor ${ROUTER[0]} as ${ASN.router}; connect delay time 1; error wait time 1, 2; bfd on;`;
    const config = `router id 10.0.0.1; protocol device {} protocol bfd { interface "*" { multiplier 30; }; } protocol bgp { ${session} ipv4 { import none; export none; }; }`;
    writeFileSync(join(other.folder, 'bird.conf'), config);
    await addNeighbour(OWN[0], 'bfd');
    other.launch('/usr/sbin/bird', '-f', '-c', 'bird.conf', '-s', 'bird.ctl');
    const hasBfd = async () => (await frr.show('bfd peers')).find(({ peer }) => peer === OWN[0])?.status === 'up';
    // FRR resets a session once as its BFD comes up.
    const isSteady = async () => (await hasBfd()) && (await frr.neighbours())[OWN[0]].bgpTimerUpMsec >= 2000;
    await soon("the other program's session", isSteady);
    const before = await counters();

    await addAddress('client', '192.0.2.3/24');
    await speak({
      same: [{ address: ROUTER[0], bfd: BFD }],
      second: [{ address: ROUTER[0], sourceAddress: '192.0.2.3', bfd: BFD }],
      third: [{ address: ipv4Of('n3'), bfd: BFD }],
    });
    await speaker.reports('same', /another program has a session from 192.0.2.2/);
    await speaker.reports('second', { ...UP, bfd: 'Up' });
    await speaker.reports('third', { bfd: 'Unavailable' });
    await sentBy(V4, '192.0.2.3');
    expect([await hasBfd(), (await counters()).sessions]).to.deep.equal([true, before.sessions]);

    await other.stop();
    await speaker.reports('same', { ...UP, bfd: 'Up' });
    await speaker.reports('second', { bfd: 'Unavailable' });
    await soon('the route', async () => OWN[0] in (await frr.paths(V4)));

    // FRR takes a second connection for a restart, and ends the first.
    writeFileSync(join(other.folder, 'bird.conf'), config.replace('bfd on;', ''));
    other.launch('/usr/sbin/bird', '-f', '-c', 'bird.conf', '-s', 'bird.ctl');
    await speaker.reports('same', /another program has a session/);
  });

  it("has its session beside a static agent's with another router", async () => {
    const second = new Frr(lab, 'n2');
    afterwards(() => second.stop());
    await second.start(['192.0.2.0/24']);
    await speak({ four: [{ address: ROUTER[0] }] });
    await speaker.reports('four', UP);
    // Its BIRD stays. Two agents in one process would take all of Node.js's threads.
    speaker.stopAgent();
    const other = await new Speaker().start({ isStatic: true });
    other.setPeer('second', { address: ipv4Of('n2') });
    await other.startBird();
    await other.reports('second', UP);
  });

  it("shares the traffic with another load balancer's speaker", async () => {
    const old = new GoBgp(lab, 'n2');
    afterwards(() => old.stop());
    await old.start(ASN.nodes, [{ 'neighbor-address': ROUTER[0], 'peer-as': ASN.router }]);
    await old.run('/usr/bin/gobgp', 'global', 'rib', 'add', `${V4}/32`, 'origin', 'igp', 'med', '0');
    await addNeighbour(ipv4Of('n2'), 'timers connect 1');
    await speak({ router: [{ address: ROUTER[0] }] });
    await soon('both next hops', async () => expect(await frr.nextHops(V4)).to.have.keys(OWN[0], ipv4Of('n2')));
  });

  it('is not held up by a BIRD that hangs, which then catches up', async () => {
    const pid = await speak({ router: [{ address: ROUTER[0] }] });
    await sentBy(V4, OWN[0]);
    process.kill(pid, 'SIGSTOP');
    speaker.withdraw(V4);
    speaker.announce('203.0.113.2');
    await soon('the guard to follow', async () =>
      expect(await nft('list', 'set', 'ip', 'berth', 'vips'))
        .to.contain('203.0.113.2')
        .and.not.to.contain(`${V4} `),
    );
    await speaker.reports('router', /BIRD does not answer/);
    await soon('a new file', () => !readFileSync(join(speaker.bird.folder, 'bird.conf'), 'utf8').includes(`${V4}/32`));
    process.kill(pid, 'SIGCONT');
    await sentBy('203.0.113.2', OWN[0]);
    await sentBy(V4);
  });
});
