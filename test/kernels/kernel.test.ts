// Emulation is slow, so nothing here is timed.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards, undoAll } from '../lab/afterwards.ts';
import { parseAddress } from '../../operator/api/values/address.ts';
import { diagnosed } from '../lab/clients/cli.ts';
import { sumOf } from '../lab/clients/metrics.ts';
import { accepts, ask, Flow } from '../lab/clients/traffic.ts';
import { inGuest } from '../lab/cluster/guest.ts';
import { ipv4Of, ownAddress, SUBNETS } from '../lab/cluster/network.ts';
import { ASN, Frr } from '../lab/cluster/router.ts';
import { until } from '../lab/shell.ts';
import {
  api,
  holdersOf,
  keepLogs,
  lab,
  machine,
  modeOf,
  NODES,
  plugAll,
  PODS,
  publish,
  reports,
  restartAgents,
  scrapeAgents,
  serve,
  servedBy,
  setUp,
  startIn,
} from './fixture.ts';
import { cutOff } from './links.ts';

/** The kernel of Talos 1.7.0 has none of these. */
const NOT_ON_TALOS = [
  'nft_dup_ipv4',
  'nft_dup_ipv6',
  'nft_dup_netdev',
  'nft_fib',
  'nft_fib_ipv4',
  'nft_fib_ipv6',
  'nft_connlimit',
];
const withhold = (...modules) =>
  inGuest(`printf 'install %s /bin/false\\n' ${modules.join(' ')} >/etc/modprobe.d/withheld.conf`);
/** The server writes every address in the long form of IPv6. */
const addressIn = ({ from }) =>
  parseAddress(
    from.replace(/^(0000:){5}ffff:(..)(..):(..)(..)$/, (_, __, ...bytes) =>
      bytes
        .slice(0, 4)
        .map((byte) => parseInt(byte, 16))
        .join('.'),
    ),
  ).text;

async function expectServed(vips, { direct }) {
  for (const vip of vips) {
    for (const protocol of ['tcp', 'udp']) {
      const replies = await servedBy(vip, PODS, protocol);
      if (direct) expect([...new Set(replies.map(addressIn))]).to.deep.equal([ownAddress('client', vip)]);
    }
    expect(await accepts(vip, 10250, 1500), `the host's port on ${vip}`).to.equal(false);
  }
}

/** With `between`, something happens between the connections and the reading. */
async function expectCounted(claim, vips, between) {
  const read = async () => {
    const samples = await scrapeAgents();
    const sum = (name, more) => sumOf(samples, `berth_claim_${name}_total`, { claim, protocol: 'TCP', ...more });
    return [
      sum('connections'),
      sum('unanswered'),
      sum('drops', { reason: 'not_forwarded' }),
      sum('packets', { direction: 'out' }),
    ];
  };
  const before = await read();
  for (const vip of [...vips, ...vips]) await ask('tcp', vip, 80, 'hello', 20_000);
  await between?.();
  await until(
    'the counters',
    async () => {
      const [connections, unanswered, drops, replies] = (await read()).map((value, index) => value - before[index]);
      expect([connections, unanswered, drops]).to.deep.equal([4, 0, 0]);
      expect(replies).to.be.at.least(8);
      return true;
    },
    600_000,
  );
}

async function expectFailover(vips) {
  const mend = await cutOff('n1');
  for (const vip of vips) await servedBy(vip, ['pod-n2']);
  await mend();
  for (const vip of vips) {
    await until('one holder', async () => expect(await holdersOf(vip)).to.have.length(1));
    await servedBy(vip, PODS);
  }
}

describe(`Linux ${machine.version}x on ${machine.arch}`, () => {
  before(async () => {
    expect(await inGuest('uname -r')).to.satisfy(
      (name) => name.startsWith(machine.version) && name.endsWith(machine.arch),
    );
    await withhold(...NOT_ON_TALOS, 'nft_fwd_netdev');
    await setUp();
    await restartAgents();
    await reports();
    expect(await accepts(ipv4Of('n1'), 10250, 5000), "the host's own port").to.equal(true);
  });
  after(keepLogs);
  afterEach(async () => {
    await undoAll();
    await api.clear(['service', 'endpointSlice', 'bgpPeer']);
  });

  it('[arm64] falls back to NAT without the module for fwd, and forwards directly once it has that, with no dup and no fib', async () => {
    const vips = await serve('web', {});
    expect(await modeOf('web')).to.include({ mode: 'NAT' });
    expect((await modeOf('web')).reason).to.contain('nftables has no fwd');
    expect(await diagnosed('Direct forwarding')).to.include({ level: 'warning' });
    await expectServed(vips, { direct: false });

    await withhold(...NOT_ON_TALOS);
    await restartAgents();
    await reports(({ kernel }) => expect(kernel).to.have.all.keys('dup'));
    expect(await inGuest('cat /proc/modules'))
      .to.contain('xt_addrtype')
      .and.not.contain('nft_fib');
    await until('the mode', async () => (await modeOf('web')).mode === 'Direct');
    await until('the client to be seen', () => expectServed(vips, { direct: true }).then(() => true));
    for (const vip of vips) {
      for (let count = 0; count < 4; count++)
        expect((await ask('udp', vip, 80, 'x'.repeat(3000), 5000)).text, 'a datagram in fragments').to.have.length(
          3000,
        );
    }
    await expectFailover(vips);
  });

  it('keeps the connections and the clients of a pod when another is added, with no dup', async () => {
    const vips = await serve('sticky', {}, { nodes: ['n2'], spec: { sessionAffinity: 'ClientIP' } });
    const plain = await serve('plain', {}, { nodes: ['n2'] });
    // The server reads its line only once the client sends it.
    const flows = plain.flatMap((vip) => Array.from({ length: 6 }, () => new Flow('tcp', vip, 80)));
    afterwards(() => flows.forEach((flow) => flow.close()));
    for (const vip of vips) await servedBy(vip, ['pod-n2']);
    for (const name of ['sticky', 'plain']) await publish(name, NODES);
    for (const vip of plain) await servedBy(vip, PODS);
    for (const flow of flows) expect((await flow.ask('hello', 30_000)).pod).to.equal('pod-n2');
    for (const vip of vips) expect((await ask('tcp', vip, 80, 'hello', 30_000)).pod).to.equal('pod-n2');
  });

  it('forwards SCTP', async () => {
    const vips = await serve('sctp', { forwarding: 'Auto' }, { protocols: ['SCTP'] });
    expect(await modeOf('sctp')).to.include({ mode: 'NAT' });
    for (const vip of vips) {
      const [target, seen] = [vip.includes(':') ? `SCTP6:[${vip}]` : `SCTP4:${vip}`, new Set()];
      await until(`both pods to answer on ${vip}`, async () => {
        const reply = await inGuest(
          `(echo hello; sleep 2) | socat - ${target}:80,connect-timeout=5,bind=${vip.includes(':') ? '[2001:db8::9]' : '192.0.2.9'}`,
        );
        return seen.add(JSON.parse(reply).pod).size === PODS.length;
      });
    }
  });

  it('announces by BGP', async () => {
    const frr = await new Frr(lab, 'client').start(SUBNETS);
    afterwards(() => frr.stop());
    await api.create('pool', 'routed', {
      spec: { addresses: ['203.0.113.0/25', '2001:db8:f::/120'], announce: ['BGP'], autoAssign: false },
    });
    afterwards(() => api.delete('pool', 'routed'));
    for (const [name, address] of Object.entries({ ipv4: '192.0.2.2', ipv6: '2001:db8::2' }))
      await api.create('bgpPeer', name, { spec: { address, asn: ASN.router, localAsn: ASN.nodes } });
    for (const node of NODES) {
      await until("BIRD's configuration", () => inGuest(`test -r /run/${node}/bgp/bird.conf`));
      afterwards(
        await startIn(node, `bird-${node}`, `sh -c 'cd /run/${node}/bgp && exec bird -f -c bird.conf -s bird.ctl'`),
      );
    }
    const vips = await serve('routed', { pools: 'routed', forwarding: 'Direct' }, { isRouted: true });
    for (const vip of vips) await until('two next hops', async () => Object.keys(await frr.nextHops(vip)).length === 2);
    await expectServed(vips, { direct: true });
  });

  for (const kind of ['vlan', 'bridge', 'active-backup', 'balance-alb']) {
    it(`serves and fails over on a link of the kind ${kind}`, async () => {
      await plugAll(kind);
      await reports(({ links }) =>
        expect(links.find(({ name }) => name === 'lan0').otherMacs ?? []).to.have.length(
          Number(kind === 'balance-alb'),
        ),
      );
      const vips = await serve('direct', { forwarding: 'Direct' });
      await expectServed(vips, { direct: true });
      await expectServed(await serve('nat', { forwarding: 'NAT' }), { direct: false });
      if (kind === 'active-backup' || kind === 'balance-alb') {
        const active = await inGuest('ip netns exec n1 cat /sys/class/net/lan0/bonding/active_slave');
        await inGuest(`ip link set n1-${active.at(-1)} down`);
        await expectServed(vips, { direct: true });
        await inGuest(`ip link set n1-${active.at(-1)} up`);
        // Long enough for a stranger to be reported.
        await sleep(15_000);
        for (const vip of vips) expect(await holdersOf(vip), vip).to.deep.equal(['n1']);
        expect(JSON.stringify(await api.list('binding'))).not.to.match(/ForeignMAC|Contested/);
      }
      if (kind === 'bridge') {
        // The kernel then bridges a translated packet, and never back to the port that it came by. So only Direct works.
        await inGuest(
          ...NODES.map((node) => `ip -n ${node} link set lan0 type bridge nf_call_iptables 1 nf_call_ip6tables 1`),
        );
        await expectServed(vips, { direct: true });
      }
      await expectFailover(vips);
      expect((await diagnosed('Heartbeats')).level).to.equal('ok');
    });
  }

  it('works beside kube-proxy in IPVS mode, and doctor asks for strict ARP', async () => {
    await plugAll('plain');
    await reports();
    const flags =
      '--kubeconfig=/tmp/kubeconfig --proxy-mode=ipvs --cluster-cidr=10.244.0.0/16,fd00:244::/48 --conntrack-max-per-core=0';
    const start = (more) =>
      Promise.all(
        NODES.map((node) =>
          startIn(node, `kube-proxy-${node}`, `kube-proxy ${flags} --hostname-override=${node} ${more}`),
        ),
      );
    const arpIs = (level) =>
      until(`the check of ARP to be ${level}`, async () => (await diagnosed('ARP')).level === level);
    await inGuest('modprobe -a ip_vs ip_vs_rr dummy');
    const loose = await start('');
    await arpIs('problem');
    for (const stop of loose) await stop();
    (await start('--ipvs-strict-arp')).forEach(afterwards);
    await arpIs('ok');

    const vips = await serve('ipvs', { forwarding: 'KubeProxy' });
    await expectServed(vips, { direct: false });
    expect(await inGuest('ip -n n2 address show kube-ipvs0')).to.contain(vips[0]);
    await expectCounted('ipvs', vips);
    const direct = await serve('direct', { forwarding: 'Direct' });
    await expectServed(direct, { direct: true });
    await expectCounted('direct', direct, restartAgents);
    await expectFailover(direct);
    for (const vip of vips) await servedBy(vip, PODS);
  });
});
