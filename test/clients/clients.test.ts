// Who may connect: a pool's ranges, deny lists and limits, with real packets from several clients.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { BEHIND_WEB, expectIntact, openFlows, servedBy, startBackend } from '../e2e/backends.ts';
import {
  api,
  freshPod,
  lab,
  onlyOn,
  POOL,
  scrapeAgent,
  serve,
  settleOn,
  stopControllers,
  useCluster,
} from '../e2e/fixture.ts';
import { routedTo, routePool } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { berth, explained } from '../lab/clients/cli.ts';
import { samplesIn, sumOf } from '../lab/clients/metrics.ts';
import { echoPod, gameServer, ports, service } from '../lab/clients/objects.ts';
import { addClients, clientAt, openFrom, rangesOfClient } from '../lab/clients/sources.ts';
import { ask } from '../lab/clients/traffic.ts';
import { cut, mend, NODES, SUBNETS } from '../lab/cluster/network.ts';
import { succeeds, until } from '../lab/shell.ts';

const MODES = {
  Direct: {},
  NAT: { forwarding: 'NAT' },
  KubeProxy: { forwarding: 'KubeProxy' },
  Proxy: { 'stickiness-method': 'SourceBased' },
};
const [LIMIT, RATE] = [5, 4];
/** The numbers of the clients that each setting drops. Those below 200 are free for the limits. */
const DROPPED = { outsidePool: 230, byPool: 201, byFeed: 202, byClaim: 203 };
const WITHIN = [
  '198.18.0.0/25',
  '198.18.0.128/26',
  '198.18.0.192/27',
  '2001:db8:c000::/41',
  '2001:db8:c080::/42',
  '2001:db8:c0c0::/43',
];
const FEED = 'berth-system/feed';
const PROTOCOLS = ['tcp', 'udp'];

const feedOf = (ranges) => ({ data: { 'list.txt': `# a feed\n${ranges.join(' ; listed\n')}\n` } });
const total = async (name, labels) =>
  sumOf(samplesIn((await Promise.all(NODES.map(scrapeAgent))).join('\n')), name, labels);
const isServed = async (number, to, waitMs) => (await openFrom([clientAt(number, to.vip)], to, waitMs)).length === 1;
const allOf = (vips, port = 80) => vips.flatMap((vip) => PROTOCOLS.map((protocol) => ({ vip, port, protocol })));
/** An IPv6 client uses two of its addresses. */
const burst = (number, to, count = 12) =>
  openFrom(
    Array.from({ length: count }, (_, index) => clientAt(number, to.vip, 1 + (index % 2))),
    to,
  );

let nextClient;

async function restrictPool() {
  await api.create('configMap', FEED, feedOf(rangesOfClient(DROPPED.byFeed)));
  const spec = {
    sourceRanges: [...SUBNETS, ...WITHIN],
    deniedRanges: rangesOfClient(DROPPED.byPool),
    deniedRangesFrom: ['feed'],
  };
  await api.patch('pool', 'lan', { spec });
}

/** `counted` has the connection limit and the denied ranges, and `paced` the rate. Returns the clients that are at their limit. */
async function expectEverySetting({ counted, paced }) {
  const full = [];
  for (const to of counted) {
    const [what, number] = [JSON.stringify(to), nextClient++];
    await until(`an answer from ${what}`, () => isServed(nextClient++, to, 1500), 20_000);
    const served = await Promise.all(Object.values(DROPPED).map((each) => isServed(each, to, 300)));
    expect(served, what).to.deep.equal([false, false, false, false]);
    const flows = await burst(number, to);
    expect(flows.length, what).to.equal(LIMIT);
    full.push({ number, to, flows });
  }
  for (const to of paced) {
    const [what, number] = [JSON.stringify(to), nextClient++];
    await until(`an answer from ${what}`, () => isServed(nextClient++, to, 1500), 20_000);
    // One more is allowed if the burst takes a quarter of a second.
    expect((await burst(number, to)).length, what).to.be.within(RATE, RATE + 1);
    expect(await isServed(number, to), `${what} after a pause`).to.equal(true);
  }
  return full;
}

async function expectThroughFaults(claims, { keepsCounts }) {
  const vips = [...new Set([...claims.counted, ...claims.paced].map(({ vip }) => vip))];
  await settleOn(vips, 'n1');
  const full = await expectEverySetting(claims);
  const expectStillFull = async () => {
    for (const { number, to, flows } of full) {
      for (const flow of flows) await until('an open flow', () => flow.ask('again', 500), 10_000);
      expect(await isServed(number, to, 300), JSON.stringify(to)).to.equal(false);
    }
  };

  await Promise.all(NODES.map((node) => freshPod(node)));
  await sleep(2000);
  await onlyOn(vips, 'n1');
  await expectStillFull();
  await expectEverySetting(claims);

  await cut(lab, 'n1');
  for (const vip of vips) await until('a successor', async () => (await api.get('binding', vip)).status.node !== 'n1');
  if (keepsCounts) await expectStillFull();
  await expectEverySetting(claims);
  await mend(lab, 'n1');
}

describe('who may connect', () => {
  useCluster({});
  beforeEach(async () => {
    nextClient = 1;
    afterwards(() => succeeds(api.delete('configMap', FEED)));
    await addClients(lab);
    await Promise.all(['n2', 'n3'].map((node) => startBackend(`web-${node}`, node)));
  });

  const denied = rangesOfClient(DROPPED.byClaim).join();

  for (const [mode, annotations] of Object.entries(MODES))
    it(`each setting holds for a Service under ${mode}, through a restart of the agents and a failover`, async () => {
      await restrictPool();
      const counted = await serve(
        'counted',
        { ...annotations, 'denied-ranges': denied, 'connection-limit': `${LIMIT}` },
        BEHIND_WEB,
      );
      const paced = await serve('paced', { ...annotations, 'connection-rate': `${RATE}` }, BEHIND_WEB);
      expect((await api.get('claim', 'counted')).status.forwarding.mode).to.equal(mode);
      await expectThroughFaults({ counted: allOf(counted), paced: allOf(paced) }, { keepsCounts: mode === 'Direct' });
    });

  for (const podForwarding of ['Direct', 'NAT'])
    it(`each setting holds for a game server under ${podForwarding}, through the same`, async () => {
      await restrictPool();
      await api.patch('pool', 'lan', { spec: { podForwarding } });
      const confs = {
        counted: { DeniedRanges: denied, ConnectionLimit: `${LIMIT}` },
        paced: { ConnectionRate: `${RATE}` },
      };
      const claims = {};
      for (const [name, conf] of Object.entries(confs)) {
        await api.create(
          'pod',
          name,
          echoPod('n3', gameServer(name, { PortProtocols: '7777/TCPUDP', ...conf }, 'Berth')),
        );
        const { status } = await api.claimWith(`${name}.pod`, 'Ready', 'Serving');
        expect([status.forwarding.mode, status.addresses.length]).to.deep.equal([podForwarding, 2]);
        await until('the pod', async () => ask('udp', (await api.get('pod', name)).status.podIP, 7779, 'up?', 200));
        claims[name] = allOf(
          status.addresses.map(({ address }) => address),
          status.listeners[0].port,
        );
      }
      await expectThroughFaults(claims, { keepsCounts: podForwarding === 'Direct' });
    });

  it('a direct Service counts a client once, whichever nodes a router sends it to, and frees the place of a closed connection', async () => {
    const router = await routePool();
    const vips = await serve('web', { 'connection-limit': `${LIMIT}` }, BEHIND_WEB);
    await routedTo(router, vips);
    for (const vip of vips) {
      const [number, to] = [nextClient++, { vip, port: 80, protocol: 'tcp' }];
      const flows = await burst(number, to, 30);
      expect(flows).to.have.length(LIMIT);
      flows[0].close();
      await until('a free place', () => isServed(number, to), 5000);
      expect(await isServed(number, to)).to.equal(false);
    }
  });

  it('setting a limit, and removing it, breaks no direct connection', async () => {
    const vips = await serve('web', {}, BEHIND_WEB);
    await servedBy(vips, ['web-n2', 'web-n3']);
    const flows = [];
    for (const limit of ['1000', null]) {
      flows.push(...(await openFlows(vips, PROTOCOLS)));
      await api.annotate('service', 'web', { 'berth.dev/connection-limit': limit });
      await until(
        'the other hash',
        async () => !!(await api.claimWith('web', 'Ready', 'Serving')).status.forwarding.byClient === !!limit,
      );
      await sleep(2500);
      await expectIntact(flows);
    }
  });

  it("a newly denied client's open connections stop within a second, and no other's", async () => {
    await api.create('configMap', FEED, feedOf([]));
    await api.patch('pool', 'lan', { spec: { deniedRangesFrom: ['feed'] } });
    const all = [];
    for (const [mode, annotations] of Object.entries(MODES))
      all.push(...allOf(await serve(mode.toLowerCase(), annotations, BEHIND_WEB)));
    const streamsOf = async (number) =>
      (await Promise.all(all.map((to) => openFrom([clientAt(number, to.vip)], to, 5000))))
        .flat()
        .map((flow) => (flow.replies.pop(), flow.stream(50)));
    const bystanders = await streamsOf(nextClient++);
    const ways = {
      deniedRanges: (ranges) => api.patch('pool', 'lan', { spec: { deniedRanges: ranges } }),
      'a ConfigMap': (ranges) => api.patch('configMap', FEED, feedOf(ranges)),
      'the annotation': (ranges) =>
        Promise.all(
          Object.keys(MODES).map((mode) =>
            api.annotate('service', mode.toLowerCase(), { 'berth.dev/denied-ranges': ranges.join() }),
          ),
        ),
    };
    for (const [way, deny] of Object.entries(ways)) {
      const number = nextClient++;
      const flows = await streamsOf(number);
      expect(flows).to.have.length(all.length);
      await sleep(500);
      const deniedAt = performance.now();
      await deny(rangesOfClient(number));
      await sleep(2500);
      const lastMs = Math.round(Math.max(...flows.map(({ replies }) => replies.at(-1).at)) - deniedAt);
      console.log(`      by ${way}: the last reply came after ${lastMs} ms`);
      expect(lastMs, way).to.be.below(1000);
      for (const flow of flows) flow.close();
    }
    expect(await Promise.all(bystanders.map((flow) => flow.stop()))).to.deep.equal(all.map(() => 0));
  });

  it("a tenant cannot widen a pool's ranges", async () => {
    await api.patch('pool', 'lan', { spec: { addresses: [POOL[0]], sourceRanges: [...SUBNETS, ...WITHIN] } });
    await api.create('pool', 'open', { spec: { addresses: ['192.0.2.200'], autoAssign: false } });
    const [anybody, { selector }] = ['0.0.0.0/0', BEHIND_WEB];
    const wide = { 'source-ranges': anybody, 'service.beta.kubernetes.io/load-balancer-source-ranges': anybody };
    const [shared] = await serve('owner', { ...wide, 'sharing-key': 'k' }, { selector });
    const [byField] = await serve(
      'field',
      { forwarding: 'KubeProxy' },
      { selector, loadBalancerSourceRanges: [anybody], allocateLoadBalancerNodePorts: true },
    );
    await serve('sharer', { ...wide, 'sharing-key': 'k', forwarding: 'NAT' }, { selector, ports: ports(81) });
    const listeners = [{ name: 'tcp-80', protocol: 'TCP', port: 82, targetPort: 80 }];
    await api.create('claim', 'by-hand', {
      spec: { sharingKey: 'k', sourceRanges: [anybody], listeners, backend: { service: 'owner' } },
    });
    await api.claimWith('by-hand', 'Ready', 'Serving');
    // A Service that names a full pool keeps the address that it has.
    await api.create('service', 'filler', service({ pools: 'open' }));
    await api.claimWith('filler', 'Ready', 'Serving');
    await api.annotate('service', 'field', { 'berth.dev/pools': 'open' });
    await api.annotate('service', 'sharer', { 'berth.dev/source-ranges': 'all', 'berth.dev/connection-limit': 'none' });
    await api.create('service', 'outside', { spec: { selector, ports: ports(83), externalIPs: [shared] } });
    await api.claimWith('sharer', 'Allocated', 'InvalidRequest');
    await sleep(2000);

    const open = [80, 81, 82].map((port) => ({ vip: shared, port })).concat({ vip: byField, port: 80 });
    const { nodePort } = (await api.get('service', 'field')).spec.ports[0];
    const expectNoWider = async () => {
      for (const to of open)
        expect(await isServed(1, { ...to, protocol: 'tcp' }, 3000), JSON.stringify(to)).to.equal(true);
      const tries = [...open, { vip: shared, port: 83 }, { vip: byField, port: nodePort }];
      const served = await Promise.all(tries.map((to) => isServed(DROPPED.outsidePool, { ...to, protocol: 'tcp' })));
      expect(served).not.to.include(true);
    };
    await expectNoWider();
    await api.patch('pool', 'lan', { spec: { sourceRanges: [anybody, 'oops'] } });
    await api.eventOn(await api.get('pool', 'lan'), 'InvalidPool');
    await sleep(1000);
    await expectNoWider();
    await api.delete('pool', 'lan');
    await sleep(2000);
    await expectNoWider();
  });

  it('an agent that starts with no controller has every list', async () => {
    await restrictPool();
    const vips = await serve('web', {}, BEHIND_WEB);
    await stopControllers();
    for (const node of NODES) await lab.on(node, ['nft', 'flush chain ip berth admit']);
    await Promise.all(NODES.map((node) => freshPod(node)));
    for (const to of allOf(vips)) {
      await until('an answer', () => isServed(1, to));
      expect(await Promise.all([DROPPED.byFeed, DROPPED.outsidePool].map((each) => isServed(each, to)))).to.deep.equal([
        false,
        false,
      ]);
    }
  });

  it('trace and explain name the rule that drops a client, and each drop is counted by its reason', async () => {
    await restrictPool();
    const vips = await serve('traced', { 'denied-ranges': denied, 'connection-limit': `${LIMIT}` }, BEHIND_WEB, 'n1');
    await serve('paced', { 'connection-rate': `${RATE}` }, BEHIND_WEB);
    const trace = async (number, vip, name = 'traced') =>
      (await berth(['trace', `svc/${name}`, '--from', clientAt(number, vip)])).stdout.replace(/\s+/g, ' ');
    for (const [index, vip] of vips.entries()) {
      const to = { vip, port: 80, protocol: 'udp' };
      await Promise.all(Object.values(DROPPED).map((each) => isServed(each, to, 300)));
      await burst(1, to);
      expect(await trace(DROPPED.byFeed, vip)).to.contain(
        `${rangesOfClient(DROPPED.byFeed)[index]} is in ConfigMap feed of pool lan`,
      );
      expect(await trace(DROPPED.byPool, vip)).to.contain('is in deniedRanges of pool lan');
      expect(await trace(DROPPED.byClaim, vip)).to.contain("is in the claim's denied ranges");
      expect(await trace(DROPPED.outsidePool, vip)).to.contain('pool lan admits at most');
      expect(await trace(1, vip)).to.contain(`for the connection limit of ${LIMIT}`);
      expect(await trace(2, vip))
        .to.match(/sends it to web-/)
        .and.not.contain('dropped');
    }
    const drops = (reason) => total('berth_claim_drops_total', { claim: 'traced', reason });
    expect(await Promise.all(['source_range', 'denied', 'limit'].map(drops))).to.deep.equal([2, 6, 2 * (12 - LIMIT)]);
    expect(await total('berth_guard_drops_total', { reason: 'limit' })).to.be.at.least(2 * (12 - LIMIT));
    const text = JSON.stringify((await explained('svc/traced')).steps);
    for (const part of [
      'pool lan denies ConfigMap feed',
      `${LIMIT} open connections`,
      'the deny lists dropped 6 packets, from 198.18.0.201',
      'the limits dropped 14',
    ])
      expect(text).to.contain(part);
    const [vip] = await api.vipsOf('paced');
    await burst(3, { vip, port: 80, protocol: 'udp' });
    expect(await trace(3, vip, 'paced')).to.contain(`for the connection rate of ${RATE} a second`);
  });
});
