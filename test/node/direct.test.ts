import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { ask, askFrom, Flow } from '../lab/clients/traffic.ts';
import { fillConntrack } from '../lab/cluster/conntrack.ts';
import { NODES, setSwitchRules, switchCounters } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import {
  ALL,
  enterBy,
  open,
  passedOn,
  plan,
  setSysctls,
  show,
  showStatus,
  useDirectHosts,
  viewOf,
  vips,
} from './direct-hosts.ts';
import { lab } from './fixture.ts';
import { flood } from './flood.ts';
import { sendFragments } from './fragments.ts';

const CONNTRACK_SETTINGS = {
  "Linux's settings": { 'net.netfilter.nf_conntrack_tcp_loose': 1 },
  'no pickup of connections': { 'net.netfilter.nf_conntrack_tcp_loose': 0 },
  'liberal windows': { 'net.netfilter.nf_conntrack_tcp_be_liberal': 1 },
};

describe('the rules of a direct Service', () => {
  useDirectHosts();

  it('send a flow to the same node, whichever it enters by', async () => {
    await show(ALL);
    const [tcp, udp] = [await open('tcp'), await open('udp')];
    for (const { pods } of [tcp, udp]) expect(new Set(pods).size).to.equal(3);
    for (const node of ['n2', 'n3']) {
      await enterBy(node);
      for (const { pods, podsNow } of [tcp, udp]) expect(await podsNow()).to.deep.equal(pods);
    }
  });

  const CHANGES = [
    [{ n2: 'Ready', n3: 'Ready' }, ['n1', 'n2', 'n3']],
    [ALL, ['n3', 'n2', 'n1']],
    [{ ...ALL, n2: 'Terminating' }, ['n2', 'n1', 'n3']],
    [{ n1: 'Terminating', n2: 'Terminating', n3: 'Ready' }, ['n3', 'n1', 'n2']],
  ];
  for (const [title, tableOf, protocols] of [
    ['of a change one by one', (states) => plan(states), ['tcp', 'udp']],
    ['of the pods, and no controller changes the table', (_, first) => first, ['tcp', 'udp']],
    ['of the pods, and there is no table', () => undefined, ['tcp']],
  ]) {
    it(`keep every flow, and give new ones to ready pods, while the nodes learn ${title}`, async () => {
      const first = plan({ n2: 'Ready' });
      await showStatus(viewOf({ n2: 'Ready' }, tableOf({ n2: 'Ready' }, first)));
      const openAll = () => Promise.all(protocols.map((protocol) => open(protocol, 10)));
      const opened = await openAll();
      for (const [states, order] of CHANGES) {
        const view = viewOf(states, tableOf(states, first));
        for (const node of order) {
          await showStatus(view, [node]);
          opened.push(...(await openAll()));
          for (const { pods, podsNow } of opened)
            expect(await podsNow(), JSON.stringify([states, node])).to.deep.equal(pods);
        }
        for (const { pods } of await openAll())
          expect(NODES.filter((node) => states[node] === 'Ready')).to.include.members(pods);
      }
    });
  }

  it('hand a new connection over once, and find an old one, at a hop limit of 3', async () => {
    await setSysctls(['client'], { 'net.ipv4.ip_default_ttl': 3, 'net.ipv6.conf.eth0.hop_limit': 3 });
    await show({ n3: 'Ready' });
    const old = await open('tcp');
    await show({ n2: 'Ready', n3: 'Ready' });
    await show(ALL);
    const before = await passedOn();
    const { pods, podsNow } = await open('tcp');
    expect([await podsNow(), new Set(pods).size, await passedOn()]).to.deep.equal([pods, 3, before]);
    expect(await old.podsNow()).to.deep.equal(old.pods);
    expect(await passedOn()).to.be.above(before);
  });

  it('serve a client whose hop limit is one that a search uses', async () => {
    await show(ALL);
    for (const limit of [129, 162, 163, 170, 175, 176, 177, 255]) {
      await setSysctls(['client'], { 'net.ipv4.ip_default_ttl': limit, 'net.ipv6.conf.eth0.hop_limit': limit });
      for (const protocol of ['tcp', 'udp']) expect(new Set((await open(protocol)).pods).size, `${limit}`).to.equal(3);
    }
  });

  it('keep the connections of a pod that has left the endpoints, and still runs', async () => {
    await show({ n2: 'Ready' });
    const { pods, podsNow } = await open('tcp');
    await show({ n1: 'Ready', n3: 'Ready' });
    await enterBy('n3');
    expect(await podsNow()).to.deep.equal(pods);
  });

  it('keep every flow in place when pods are added, the rules are written anew and the entry changes', async () => {
    await show({ n2: 'Ready' });
    const opened = [await open('udp'), await open('tcp')];
    await show(ALL);
    opened.push(await open('udp'), await open('tcp'));
    for (const entry of NODES) {
      await show(ALL, NODES, { restart: true });
      await enterBy(entry);
      for (const { pods, podsNow } of opened) expect(await podsNow()).to.deep.equal(pods);
    }
    expect(new Set(opened[2].pods).size).to.equal(3);
  });

  it('keep the flows that the entry node translated before the Service was direct', async () => {
    await showStatus({
      ...viewOf({ n2: 'Ready' }),
      forwarding: { mode: 'NAT' },
      backends: viewOf({ n2: 'Ready' }).backends.map((each) => ({ ...each, via: undefined })),
    });
    const opened = [await open('udp'), await open('tcp')];
    await show({ n2: 'Ready', n3: 'Ready' });
    for (const { pods, podsNow } of opened) expect(await podsNow()).to.deep.equal(pods);
  });

  it("keep the flows that began at a backup after their slot's owner is back", async () => {
    await show(ALL);
    const before = await open('udp');
    await show(ALL, ['n1', 'n2'], { evicted: ['n3'] });
    const meanwhile = [await open('udp'), await open('tcp')];
    expect(meanwhile.flatMap(({ pods }) => pods)).not.to.include('n3');
    expect(await before.podsNow()).to.deep.equal(before.pods);
    await show(ALL);
    for (const { pods, podsNow } of meanwhile) expect(await podsNow()).to.deep.equal(pods);
  });

  it("keep serving other nodes' pods while the entry node's conntrack table is full", async () => {
    await show({ n2: 'Ready' });
    const opened = [await open('tcp'), await open('udp')];
    await show({ n2: 'Ready', n3: 'Ready' });
    await fillConntrack(lab, 'n1');
    for (const { pods, podsNow } of [...opened, await open('tcp'), await open('udp')])
      expect(await podsNow()).to.deep.equal(pods);
    // Nor does a search need the table.
    await show(ALL);
    expect(await opened[0].podsNow()).to.deep.equal(opened[0].pods);
  });

  it("keep each client's pod while pods are added and the entry changes, until it is not ready or the time is up", async () => {
    const clients = vips.flatMap((vip) =>
      Array.from({ length: 30 }, (_, index) => [
        vip,
        vip.includes(':') ? `2001:db8::1:${index}` : `192.0.2.${30 + index}`,
      ]),
    );
    await lab.ip('client', ...clients.map(([, address]) => `address add ${address} dev eth0 preferred_lft 0`));
    const podOf = ([vip, address]) => {
      const flow = new Flow('tcp', vip, 80, address);
      return flow.ask().then(({ pod }) => (flow.close(), pod));
    };
    const podsNow = () => Promise.all(clients.map(podOf));
    const showSticky = (states, affinitySeconds = 600, more = {}) =>
      showStatus(viewOf(states, plan(states), { affinity: true, affinitySeconds }), NODES, more);
    await showSticky({ n2: 'Ready', n3: 'Ready' });
    const pods = await podsNow();
    expect(new Set(pods).size).to.equal(2);
    await showSticky(ALL);
    await enterBy('n2');
    expect(await podsNow()).to.deep.equal(pods);
    await showSticky(ALL, 600, { restart: true });
    expect(await podsNow()).to.deep.equal(pods);

    await showSticky({ n1: 'NotReady', n2: 'NotReady', n3: 'Ready' });
    expect(new Set(await podsNow())).to.deep.equal(new Set(['n3']));
    await until(
      'n2 to forget its clients',
      async () => !(await lab.on('n2', ['nft', 'list ruleset'])).includes(' . 80 timeout'),
    );
    await showSticky(ALL, 1);
    expect(new Set(await podsNow())).to.deep.equal(new Set(['n3']));
    await sleep(1200);
    expect(new Set(await podsNow()).size).to.equal(3);
  });

  describe('with a port whose last connection was on another node', () => {
    async function podOf(socket) {
      socket.write('hello\n');
      return JSON.parse((await once(socket, 'data', { signal: AbortSignal.timeout(5000) }))[0]).pod;
    }
    async function connectFrom(firstPort) {
      const sockets = vips.flatMap((host, family) =>
        Array.from({ length: 30 }, (_, index) =>
          connect({ host, port: 80, localPort: firstPort + 100 * family + index }),
        ),
      );
      const close = () =>
        Promise.all(sockets.flatMap((socket) => (socket.closed ? [] : once(socket.resetAndDestroy(), 'close'))));
      afterwards(close);
      const podsNow = () => Promise.all(sockets.map(podOf));
      return { close, podsNow, pods: await podsNow() };
    }

    Object.entries(CONNTRACK_SETTINGS).forEach(([title, settings], index) => {
      it(`keep the new one, when that node gets the slot back, with ${title}`, async () => {
        await setSysctls(NODES, settings);
        await show(ALL);
        const old = await connectFrom(21_000 + 200 * index);
        expect(old.pods).to.include('n2');
        await old.close();
        await show({ ...ALL, n2: 'Terminating' });
        const { pods, podsNow } = await connectFrom(21_000 + 200 * index);
        expect(pods).not.to.include('n2');
        await show(ALL);
        expect(await podsNow()).to.deep.equal(pods);
      });
    });
  });

  it('pass on a connection that the entry node has tracked while it had no rules', async () => {
    await show({ n2: 'Ready' });
    const { flows, pods, podsNow } = await open('tcp', 2);
    // Without Berth's tables, n1 tracks the next packets and sends them to nobody.
    const tracking =
      'add table inet other; add chain inet other in { type filter hook prerouting priority 0; }; add rule inet other in ct state new accept';
    await showStatus(undefined, ['n1'], { restart: true });
    await lab.on('n1', ['nft', `flush ruleset; ${tracking}`]);
    await lab.ip('n1', ...vips.map((vip) => `neighbour replace ${vip} lladdr 02:00:00:00:00:99 dev eth0`));
    await Promise.all(flows.map((flow) => flow.ask('lost', 300).catch(() => undefined)));
    expect(await lab.on('n1', ['conntrack', '-L', '-p', 'tcp', '--dport', '80'])).to.contain('UNREPLIED');
    await lab.ip('n1', ...vips.map((vip) => `neighbour delete ${vip} dev eth0`));
    await show({ n2: 'Ready' }, ['n1'], { restart: true });
    expect(await podsNow()).to.deep.equal(pods);
  });

  for (const [title, settings] of Object.entries(CONNTRACK_SETTINGS)) {
    it(`reset a connection that no node has, but not at its first packet, with ${title}`, async () => {
      await setSysctls(NODES, settings);
      await show(ALL);
      const { flows, pods } = await open('tcp');
      const orphans = flows.filter((_, index) => pods[index] === 'n3');
      const rest = { n1: 'Ready', n2: 'Ready' };
      await showStatus(viewOf(rest, plan(rest, { hasEnded: () => true })), ['n1', 'n2']);
      const asking = Promise.all(orphans.map((flow) => flow.ask('again', 20_000).catch(({ code }) => code)));
      await sleep(100);
      expect(orphans.filter(({ error }) => error)).to.deep.equal([]);
      expect(await asking).to.deep.equal(orphans.map(() => 'ECONNRESET'));
    });
  }

  it('reset no connection whose node the others skip twice, each time for a moment', async () => {
    await show(ALL);
    const { pods, podsNow } = await open('tcp');
    for (let times = 0; times < 2; times++) {
      await show(ALL, ['n1', 'n2'], { evicted: ['n3'] });
      const [now] = await Promise.all([podsNow(), sleep(20).then(() => show(ALL))]);
      expect(now).to.deep.equal(pods);
      await sleep(1100);
    }
  });

  describe('under a flood, for a packet that is in the table while that changes', () => {
    const viewWith = (states) => viewOf(states, plan(states));
    const elsewhere = () =>
      ['NotReady', 'Terminating'].map((n3) => viewOf({ n1: 'Ready', n2: 'Ready', n3 }, plan({ n2: 'Ready' })));
    const closed = () =>
      [
        ['198.51.100.0/24', '2001:db8:1::/64'],
        ['203.0.113.0/24', '2001:db8:2::/64'],
      ].map((sourceRanges) => ({ ...viewWith({ n1: 'Ready' }), sourceRanges }));

    for (const [title, statusesOf, restart, times] of [
      ["translate no other node's flow, when its backends change", elsewhere, false, 400],
      ["translate no other node's flow, when the table is written anew", elsewhere, true, 30],
      ['admit no stranger, when the source ranges change', closed, false, 400],
    ]) {
      it(title, async () => {
        const statuses = statusesOf();
        await showStatus(statuses[1], ['n1'], { restart: true });
        await setSwitchRules(
          lab,
          ...['ip', 'ip6'].map((type) => `oifname "n1-eth0" ether type ${type} udp dport 80 counter`),
        );
        afterwards(() => setSwitchRules(lab));
        await flood(vips, 80);
        for (let turn = 0; turn < times; turn++) await showStatus(statuses[turn % 2], ['n1'], { restart });
        for (const packets of await switchCounters(lab)) expect(packets, 'the flood').to.be.above(times);
        for (const family of ['ipv4', 'ipv6'])
          expect(
            await lab.on('n1', ['conntrack', '-L', '-f', family, '-p', 'udp', '--dport', '80', '--dst-nat']),
          ).to.equal('');
      });
    }
  });

  it('pass the fragments of a datagram in any order', async () => {
    await show({ n2: 'Ready' });
    await show(ALL);
    for (const vip of vips)
      for (let count = 0; count < 8; count++)
        expect((await sendFragments('n1', vip, 80, count % 2 ? [0, 1, 2] : [2, 0, 1])).length).to.equal(3000);
  });

  it('pass fragments, and the ICMP errors that a small path MTU needs', async () => {
    await show(ALL);
    for (const vip of vips) {
      for (let count = 0; count < 8; count++)
        expect((await ask('udp', vip, 80, 'x'.repeat(4000))).length).to.equal(4000);
      const seen = new Set();
      for (let count = 0; count < 30 && seen.size < 3; count++) {
        const { pod, padding } = await askFrom(lab, 'far', ['tcp', vip, 80, 'large']);
        expect(padding).to.have.length(300_000);
        seen.add(pod);
      }
      expect(seen.size).to.equal(3);
    }
  });
});
