// Heartbeats on switches that limit, answer, filter and lose frames.
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import {
  agentsReport,
  api,
  BEHIND_N3,
  BOTH,
  evictedBy,
  expectOn,
  expectServedBy,
  freshPod,
  lab,
  onlyOn,
  recordMoves,
  serve,
  setForwarding,
  settleOn,
  signalAgent,
  useCluster,
} from '../e2e/fixture.ts';
import { placeStaticPods, PLANE } from '../e2e/plane.ts';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { diagnosed } from '../lab/clients/cli.ts';
import { service } from '../lab/clients/objects.ts';
import { accepts } from '../lab/clients/traffic.ts';
import { addBridge, addHost, cut, holdersOf, mend, NODES, plug, setSwitchRules } from '../lab/cluster/network.ts';
import {
  mostFromOneNode,
  mostInOneSecond,
  onlyArpFor,
  policeArp,
  probesFor,
  tapSwitch,
} from '../lab/cluster/switch.ts';
import { until } from '../lab/shell.ts';

const DIRECT = { forwarding: 'Direct' };
const NO_HEARTBEATS = 'tcp dport 9 drop';

describe('a switch that polices ARP at 15 frames a second', () => {
  useCluster();

  it("drops none from 50 direct Services in five idle minutes and a node's death, with the manual's setting", async function () {
    this.timeout(900_000);
    await api.patch(
      'pool',
      'lan',
      JSON.parse(/'(.*announcementsPerSecond.*)'/.exec(readFileSync('docs/failover.md', 'utf8'))[1]),
    );
    const [framesSince, dropped] = [await tapSwitch(lab), await policeArp(lab, 15)];
    await inParallel(50, (index) => api.create('service', `web-${index}`, service(DIRECT)));
    const vips = [];
    for (let index = 0; index < 50; index++)
      vips.push((await api.claimWith(`web-${index}`, 'Ready', 'Serving')).status.addresses[0].address);
    // The client asks for all MACs at once, as a router does after a restart.
    const allAnswer = () => Promise.all(vips.map((vip) => until(vip, () => accepts(vip, 80))));
    await allAnswer();
    await sleep(40_000);

    const [idleAt, moves] = [Date.now(), await recordMoves(vips)];
    await sleep(300_000);
    const idleRate = mostFromOneNode(framesSince(idleAt)) / 300;
    expect(idleRate).to.be.at.most(2);
    expect(moves()).to.deep.equal([]);

    const holders = await Promise.all(vips.map((vip) => holdersOf(lab, vip)));
    const moving = vips.filter((_, index) => holders[index][0] === 'n1');
    await allAnswer();
    const cutAt = Date.now();
    await cut(lab, 'n1');
    await allAnswer();
    const tookMs = Date.now() - cutAt;
    await sleep(40_000);
    await mend(lab, 'n1');
    for (const vip of moving) await until('one holder', async () => (await holdersOf(lab, vip)).length === 1);
    await sleep(5000);

    const most = mostInOneSecond(framesSince().filter(({ family }) => family === 'IPv4'));
    console.log(
      `idle: ${idleRate.toFixed(2)} a second; most: ${most}; ${moving.length} addresses moved in ${tookMs} ms`,
    );
    expect(moving.length).to.be.above(10);
    expect(await dropped()).to.equal(0);
    expect(most).to.be.at.most(15);
  });
});

describe('a switch that answers ARP for others', () => {
  useCluster();

  it('from its cache hides no dead holder or backend node, and keeps no released address from its next Service', async () => {
    await tapSwitch(lab, 'cache');
    const vips = await serve('web', DIRECT, BOTH, 'n1');
    await cut(lab, 'n1');
    await servedBy(vips, ['echo-n2', 'echo-n3']);
    await mend(lab, 'n1');
    await onlyOn(vips, 'n2');
    await settleOn(vips, 'n3');
    await api.delete('service', 'web');
    await onlyOn(vips);
    expect(await serve('next', { addresses: vips.join() })).to.deep.equal(vips);
  });

  it("with its own MAC keeps no free address from a Service, while another machine's address is left alone", async () => {
    const taken = '192.0.2.149';
    afterwards(await addHost(lab, 'other', [`${taken}/24`]));
    await tapSwitch(lab, 'proxy');
    await lab.on('other', ['busybox', 'ping', '-c1', '192.0.2.2']);
    const vips = await serve('web', {}, BEHIND_N3, 'n1');
    await cut(lab, 'n1');
    await expectServedBy(vips, 'n2');
    await mend(lab, 'n1');
    await api.create('service', 'late', service({ addresses: taken }));
    await api.claimWith('late', 'Ready', 'ForeignMAC');
    await sleep(5000);
    await expectOn([taken]);
  });
});

describe('a switch that filters', () => {
  useCluster();

  it('heartbeats moves nothing for good, has doctor say so, and still sees a failover', async () => {
    const vips = await serve('web', DIRECT, BOTH, 'n1');
    expect((await diagnosed('Heartbeats')).level).to.equal('ok');
    await setSwitchRules(lab, NO_HEARTBEATS);
    await sleep(8000);
    await expectOn(vips, 'n1');
    await until('the warning', async () => /heartbeats to .*n1/.test((await diagnosed('Heartbeats')).message));
    await cut(lab, 'n1');
    await until('a successor', async () =>
      (await Promise.all(vips.map((vip) => holdersOf(lab, vip)))).every((nodes) => nodes.length > 1),
    );
    await mend(lab, 'n1');
    await setSwitchRules(lab);
    for (const vip of vips) await until('one holder', async () => (await holdersOf(lab, vip)).length === 1);
    await servedBy(vips, ECHOES);
  });

  it('IPv6 multicast delays no eviction', async () => {
    const vips = await serve('web', DIRECT, { ipFamilies: ['IPv6'] }, 'n1');
    await servedBy(vips, ECHOES);
    await setSwitchRules(lab, 'ether daddr & ff:ff:ff:00:00:00 == 33:33:ff:00:00:00 drop');
    await cut(lab, 'n3');
    for (const node of ['n1', 'n2']) await until(`${node} to evict n3`, async () => (await evictedBy(node)) === 1);
    await servedBy(vips, ['echo-n1', 'echo-n2']);
  });
});

describe('a fault of the network', () => {
  useCluster();

  it('moves nothing and evicts nobody while a standby loses 30% of its frames', async () => {
    const vips = await serve('web', DIRECT, BOTH, 'n1');
    const moves = await recordMoves(vips);
    await setSwitchRules(
      lab,
      ...['iifname', 'oifname'].map((side) => `${side} "n2-eth0" numgen random mod 100 < 30 drop`),
    );
    for (let checks = 0; checks < 90; checks++, await sleep(1000)) expect(await evictedBy('n1')).to.equal(0);
    expect(moves()).to.deep.equal([]);
  });

  const alike = { 'all frames': ['drop'], 'all but ARP': NODES.flatMap(onlyArpFor) };
  for (const [name, rules] of Object.entries(alike))
    it(`moves nothing and ends no connection when the switch drops ${name} for a while`, async () => {
      const vips = await serve('web', DIRECT, BOTH, 'n1');
      await servedBy(vips, ECHOES);
      const [flows, moves] = [await openFlows(vips, ['tcp'], 10), await recordMoves(vips)];
      for (const ms of [100, 300, 3000]) {
        await setSwitchRules(lab, ...rules);
        await sleep(ms);
        await setSwitchRules(lab);
        await sleep(2500);
      }
      expect(moves()).to.deep.equal([]);
      await expectIntact(flows);
    });
});

describe('a node that has answered heartbeats', () => {
  useCluster();

  it('gets no connection when it is back with no rules, although its watchers have restarted', async () => {
    const vips = await serve('web', DIRECT, BOTH, 'n1');
    await servedBy(vips, ECHOES);
    const stalled = await signalAgent('n3', 'SIGSTOP');
    afterwards(() => process.kill(stalled, 'SIGCONT'));
    await lab.on('n3', ['nft', 'delete table ip berth; delete table ip6 berth']);
    await Promise.all(['n1', 'n2'].map((node) => freshPod(node)));
    await servedBy(vips, ['echo-n1', 'echo-n2']);
    process.kill(stalled, 'SIGCONT');
    await servedBy(vips, ECHOES);
  });
});

describe('a link on which the nodes have no address', () => {
  useCluster();

  it('carries heartbeats too, which find a half-dead holder', async () => {
    await addBridge(lab, 'second');
    await plug(lab, 'client', 'eth1', 'second', ['203.0.113.1/24']);
    for (const node of NODES) await plug(lab, node, 'eth1', 'second', []);
    const links = ['client', ...NODES].map((host) => `link delete ${host}-eth1`);
    afterwards(() => lab.ip('switch', ...links, 'link delete second'));
    const spec = { addresses: ['203.0.113.100'], interface: 'eth1', prefixLength: 24, autoAssign: false };
    await api.create('pool', 'second', { spec });
    const vips = await serve('web', { pools: 'second' }, { selector: BEHIND_N3.selector }, 'n1');
    await agentsReport('eth1');
    await setSwitchRules(lab, 'oifname "n1-eth1" ether type ip drop');
    await expectServedBy(vips, 'n2', 'eth1');
    await onlyOn(vips, 'n2');
  });
});

describe("the control plane's static pods", () => {
  useCluster();

  it('cause little ARP, probe for no node, and replace a half-dead holder behind a switch that answers ARP', async () => {
    const framesSince = await tapSwitch(lab, 'cache');
    // As before there is a cluster.
    for (const node of PLANE.nodes) await setForwarding(node, false);
    await placeStaticPods();
    await sleep(8000);
    const idleAt = Date.now();
    await sleep(20_000);
    expect(mostFromOneNode(framesSince(idleAt)) / 20).to.be.within(0.3, 2);
    const [first] = await holdersOf(lab, PLANE.vip);
    await setSwitchRules(lab, ...onlyArpFor(first));
    await onlyOn([PLANE.vip], ...PLANE.nodes.filter((node) => node !== first));
    await sleep(5000);
    expect(probesFor(framesSince(), first)).to.deep.equal([]);
  });
});
