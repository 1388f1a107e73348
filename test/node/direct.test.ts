// Direct Services with no cluster, so that each node can be given a view of its own. The backends are the hosts.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { ipv4Of, macOf, NODES, ownAddress } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { ask, askFrom, echoCommand, Flow } from '../lab/clients/traffic.ts';
import { flood } from './flood.ts';
import { lab, statusOf, useHost, VIPS } from './fixture.ts';

const vips = VIPS.map(({ text }) => text);
const enterBy = (node) => lab.ip('client', ...vips.map((vip) => `route replace ${vip} via ${ownAddress(node, vip)}`));

/** From each node's state: ready, or one of a backend's. */
const viewOf = (states) =>
  statusOf(
    80,
    Object.entries(states).flatMap(([node, state]) =>
      vips.map((vip) => ({
        address: ownAddress(node, vip),
        via: ownAddress(node, vip),
        node,
        state: state === 'Ready' ? undefined : state,
      })),
    ),
    {
      listeners: [{ name: 'main', protocol: 'TCPUDP', port: 80, targetPort: 7778 }],
      forwarding: { mode: 'Direct', seed: 7 },
    },
  );
const ALL = { n1: 'Ready', n2: 'Ready', n3: 'Ready' };

async function open(protocol, count = 20) {
  const flows = vips.flatMap((vip) => Array.from({ length: count }, () => new Flow(protocol, vip, 80)));
  afterwards(() => flows.forEach((flow) => flow.close()));
  const podsNow = async () => (await Promise.all(flows.map((flow) => flow.ask('hello', 10_000)))).map(({ pod }) => pod);
  return { flows, podsNow, pods: await podsNow() };
}

describe('the rules of a direct Service', () => {
  const [hosts, servers] = [{}, []];
  const show = (states, nodes = NODES, restart = false) => showStatus(viewOf(states), nodes, restart);
  async function showStatus(status, nodes, restart) {
    for (const node of nodes) hosts[node].send({ statuses: [status], restart });
    const answers = await Promise.all(nodes.map((node) => once(hosts[node], 'message')));
    expect(answers.map(([answer]) => answer)).to.deep.equal(nodes.map(() => ({})));
  }

  useHost();
  before(async () => {
    const macs = await Promise.all(NODES.map((node) => macOf(lab, node)));
    for (const node of NODES) {
      const [command, ...args] = lab.via(node, ['node', '--import=tsx', 'test/node/remote-host.ts', node, ...macs]);
      hosts[node] = spawn(command, args, { stdio: ['ignore', 'inherit', 'inherit', 'ipc'] });
      const named = ['unshare', '--uts', 'sh', '-c', `hostname ${node}; exec "$@"`, 'sh'];
      servers.push(lab.start(`direct-${node}`, node, [...named, ...echoCommand('serve')]));
      await until('an echo server', () => ask('udp', ipv4Of(node), 7779, 'up?', 300));
    }
  });
  beforeEach(() => enterBy('n1'));
  after(async () => {
    for (const host of Object.values(hosts)) host.disconnect();
    for (const pid of servers) process.kill(pid);
    for (const node of NODES) await lab.on(node, ['nft', 'flush ruleset']);
    await lab.ip('client', ...vips.map((vip) => `route delete ${vip}`));
  });

  it('send a flow to the same node, whichever it enters by', async () => {
    await show(ALL);
    const [tcp, udp] = [await open('tcp'), await open('udp')];
    for (const { pods } of [tcp, udp]) expect(new Set(pods).size).to.equal(3);
    for (const node of ['n2', 'n3']) {
      await enterBy(node);
      for (const { pods, podsNow } of [tcp, udp]) expect(await podsNow()).to.deep.equal(pods);
    }
  });

  it('keep every connection while the nodes learn of a change one by one', async () => {
    let before = { n2: 'Ready' };
    await show(before);
    const opened = [await open('tcp', 10)];
    for (const [states, order] of [
      [{ n2: 'Ready', n3: 'Ready' }, ['n1', 'n2', 'n3']],
      [ALL, ['n3', 'n2', 'n1']],
      [{ ...ALL, n2: 'Terminating' }, ['n2', 'n1', 'n3']],
      [{ n1: 'NotReady', n2: 'Terminating', n3: 'Ready' }, ['n3', 'n1', 'n2']],
    ]) {
      for (const node of order) {
        await show(states, [node]);
        for (const { pods, podsNow } of opened)
          expect(await podsNow(), JSON.stringify([before, states, node])).to.deep.equal(pods);
      }
      opened.push(await open('tcp', 10));
      expect([...new Set(opened.at(-1).pods)]).to.have.members(NODES.filter((node) => states[node] === 'Ready'));
      before = states;
    }
  });

  it('keep a UDP flow on its node when others are added, and when the rules are written anew', async () => {
    await show({ n2: 'Ready' });
    const { pods, podsNow } = await open('udp');
    await show(ALL);
    expect(await podsNow()).to.deep.equal(pods);
    await show(ALL, ['n1'], true);
    expect(await podsNow()).to.deep.equal(pods);
    expect(new Set((await open('udp')).pods).size).to.equal(3);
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

    for (const [title, meanwhile, firstPort] of [
      ['drains', { ...ALL, n2: 'Terminating' }, 21_000],
      ['has no pod for a while', { n1: 'Ready', n3: 'Ready' }, 22_000],
    ]) {
      it(`keep the new one, when that node ${title}`, async () => {
        await show(ALL);
        const old = await connectFrom(firstPort);
        expect(old.pods).to.include('n2');
        await old.close();
        await show(meanwhile);
        const { pods, podsNow } = await connectFrom(firstPort);
        expect(pods).not.to.include('n2');
        await show(ALL);
        expect(await podsNow()).to.deep.equal(pods);
      });
    }
  });

  it('pass on a connection that the entry node has tracked while it had no rules', async () => {
    await show({ n2: 'Ready' });
    const { flows, pods, podsNow } = await open('tcp', 2);
    // Without Berth's tables, n1 tracks the next packets and sends them to nobody.
    const tracking =
      'add table inet other; add chain inet other in { type filter hook prerouting priority 0; }; add rule inet other in ct state new accept';
    await lab.on('n1', ['nft', `flush ruleset; ${tracking}`]);
    await lab.ip('n1', ...vips.map((vip) => `neighbour replace ${vip} lladdr 02:00:00:00:00:99 dev eth0`));
    await Promise.all(flows.map((flow) => flow.ask('lost', 300).catch(() => undefined)));
    expect(await lab.on('n1', ['conntrack', '-L', '-p', 'tcp', '--dport', '80'])).to.contain('UNREPLIED');
    await lab.ip('n1', ...vips.map((vip) => `neighbour delete ${vip} dev eth0`));
    await show({ n2: 'Ready' }, ['n1'], true);
    expect(await podsNow()).to.deep.equal(pods);
  });

  it('reset a connection that no node has, but not at its first packet', async () => {
    await show(ALL);
    const { flows, pods } = await open('tcp');
    const orphans = flows.filter((_, index) => pods[index] === 'n3');
    await show({ n1: 'Ready', n2: 'Ready' }, ['n1', 'n2']);
    const asking = Promise.all(orphans.map((flow) => flow.ask('again', 20_000).catch(({ code }) => code)));
    await sleep(100);
    expect(orphans.filter(({ error }) => error)).to.deep.equal([]);
    expect(await asking).to.deep.equal(orphans.map(() => 'ECONNRESET'));
  });

  it('reset no connection whose node the others skip twice, each time for a moment', async () => {
    await show(ALL);
    const { pods, podsNow } = await open('tcp');
    for (let times = 0; times < 2; times++) {
      await show({ n1: 'Ready', n2: 'Ready' }, ['n1', 'n2']);
      const [now] = await Promise.all([podsNow(), sleep(20).then(() => show(ALL))]);
      expect(now).to.deep.equal(pods);
      await sleep(1100);
    }
  });

  describe('under a flood, for a packet that is in the table while that changes', () => {
    const elsewhere = [viewOf({ n2: 'Ready' }), viewOf({ n2: 'Ready', n3: 'NotReady' })];
    const closed = ['198.51.100.0/24', '203.0.113.0/24'].map((range) => ({
      ...viewOf({ n1: 'Ready' }),
      sourceRanges: [range],
    }));

    for (const [title, statuses, restart, times] of [
      ["translate no other node's flow, when its backends change", elsewhere, false, 600],
      ["translate no other node's flow, when the table is written anew", elsewhere, true, 200],
      ['admit no stranger, when the source ranges change', closed, false, 600],
    ]) {
      it(title, async () => {
        await showStatus(statuses[1], ['n1'], true);
        await lab.on('n1', ['conntrack', '-F']);
        await flood(vips[0], 80);
        for (let turn = 0; turn < times; turn++) {
          await showStatus(statuses[turn % 2], ['n1'], restart);
        }
        expect(await lab.on('n1', ['conntrack', '-L', '-p', 'udp', '--dport', '80', '--dst-nat'])).to.equal('');
      });
    }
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
