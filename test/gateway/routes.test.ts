// TCPRoutes and UDPRoutes, with real packets.
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import { api, BOTH, freshPod, lab, settleOn, startEcho, stopControllers, useCluster } from '../e2e/fixture.ts';
import { routedTo, routePool } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { berth, explained } from '../lab/clients/cli.ts';
import { gateway, grantFrom, installGatewayCrds, route } from '../lab/clients/gateways.ts';
import { service } from '../lab/clients/objects.ts';
import { addClients, clientAt, openFrom, rangesOfClient } from '../lab/clients/sources.ts';
import { askFrom, Flow } from '../lab/clients/traffic.ts';
import { helm } from '../lab/cluster/cluster.ts';
import { cut, NODES, ownAddress } from '../lab/cluster/network.ts';
import { succeeds, until } from '../lab/shell.ts';

const [PROTOCOLS, ROUTES] = [
  ['tcp', 'udp'],
  ['tcpRoute', 'udpRoute'],
];
/** The pods of each Service, by their nodes. None is on n1, which tests cut off. */
const PODS = {
  stable: { 'stable-0': 'n2', 'stable-1': 'n3', 'stable-2': 'n3' },
  canary: { 'canary-0': 'n3' },
  'blue/far': { 'blue/far-0': 'n2' },
};
const [STABLE, CANARY] = [PODS.stable, PODS.canary].map(Object.keys);

async function startServices(...names) {
  for (const name of names) {
    const app = name.replace('/', '-');
    await Promise.all(Object.entries(PODS[name]).map(([pod, node]) => startEcho(pod, node, { app })));
    await api.create(
      'service',
      name,
      service({}, { ...BOTH, type: 'ClusterIP', allocateLoadBalancerNodePorts: undefined, selector: { app } }),
    );
  }
}

async function startGateway(weights, annotations) {
  afterwards(async () => {
    for (const kind of ['gateway', ...ROUTES]) await succeeds(api.delete(kind, 'edge'));
  });
  await api.create('gateway', 'edge', gateway({ 'ip-families': 'IPv4,IPv6', ...annotations }));
  for (const kind of ROUTES) await api.create(kind, 'edge', route('edge', weights));
  await api.claimWith('edge.gateway', 'Ready', 'Serving');
  return until('the Gateway to be Programmed', async () => {
    const { status } = await api.get('gateway', 'edge');
    return status.conditions.every((each) => each.status === 'True') && status.addresses.map(({ value }) => value);
  });
}

async function setWeights(weights) {
  for (const kind of ROUTES) await api.patch(kind, 'edge', route('edge', weights));
  await sleep(2500);
}

/** Each flow gets a port of its own. The kernel would use a refused flow's port again, and skip those in TIME-WAIT. */
let flowCount = 0;
const nextPort = () => 2000 + (flowCount++ % 30_000);

/** By Service, or `refused`, the part of that many new flows that it gets. */
async function sharesOf(protocol, vip, count) {
  const shares = {};
  await inParallel(count, async () => {
    const flow = new Flow(protocol, vip, 80, ownAddress('client', vip), nextPort());
    const name = await flow.ask('hello', 5000).then(
      ({ pod }) => pod.split('-')[0],
      (error) => (error.code === 'ECONNREFUSED' ? 'refused' : error.message),
    );
    flow.close();
    shares[name] = (shares[name] ?? 0) + 1 / count;
  });
  return shares;
}

/** With 10,000 flows, chance alone puts a share of a fifth 2% off, as one standard deviation. */
async function expectShares(protocol, vip, wanted, count = 10_000) {
  const shares = await sharesOf(protocol, vip, count);
  console.log(
    `      ${protocol} to ${vip}: ${Object.entries(shares)
      .map(([name, share]) => `${name} ${(100 * share).toFixed(1)}%`)
      .join(', ')}`,
  );
  expect(shares).to.have.all.keys(Object.keys(wanted));
  for (const [name, share] of Object.entries(wanted)) expect(shares[name], name).to.be.closeTo(share, share / 10);
}

describe('a Gateway', () => {
  before(async () => {
    await installGatewayCrds(lab);
    // The chart now has the GatewayClass.
    await helm(lab, ['upgrade', 'berth', 'config/chart', '--reuse-values']);
    await api.create('namespace', 'blue');
  });
  useCluster({});

  it('shows each pod its client, and its connections outlive the holder, a change of weights and the agents', async () => {
    await startServices('stable', 'canary');
    const vips = await startGateway({ stable: 1, canary: 0 });
    expect((await api.get('claim', 'edge.gateway')).status.forwarding.mode).to.equal('Direct');
    await settleOn(vips, 'n1');
    await servedBy(vips, STABLE);
    const flows = await openFlows(vips, PROTOCOLS, 15);
    for (const { vip, replies } of flows) expect(replies[0].from).to.equal(ownAddress('client', vip));

    await setWeights({ stable: 1, canary: 1 });
    await servedBy(vips, [...CANARY, ...STABLE]);
    flows.push(...(await openFlows(vips, PROTOCOLS, 15)));
    await setWeights({ stable: 0, canary: 1 });
    await servedBy(vips, CANARY);
    await expectIntact(flows);
    await Promise.all(NODES.map((node) => freshPod(node)));
    await expectIntact(flows);
    for (const from of ['n2', 'pod/echo-n2'])
      expect((await askFrom(lab, from, ['tcp', vips[0], 80])).pod).to.equal(CANARY[0]);

    await cut(lab, 'n1');
    await servedBy(vips, CANARY);
    await expectIntact(flows);
  });

  for (const forwarding of ['Direct', 'NAT'])
    it(`shares new connections by weight under ${forwarding}, and refuses the share of a backend that is missing`, async () => {
      await startServices('stable', 'canary');
      const vips = await startGateway({ stable: 80, canary: 20 }, { forwarding });
      await servedBy(vips, [...CANARY, ...STABLE]);
      await expectShares('tcp', vips[0], { stable: 0.8, canary: 0.2 });
      await expectShares('udp', vips[1], { stable: 0.8, canary: 0.2 });
      await setWeights({ stable: 1, canary: 2, missing: 1 });
      await expectShares('tcp', vips[1], { stable: 0.25, canary: 0.5, refused: 0.25 });
    });

  for (const forwarding of ['Direct', 'NAT'])
    it(`reaches another namespace only while a ReferenceGrant allows it, under ${forwarding}`, async () => {
      await startServices('canary', 'blue/far');
      const vips = await startGateway({ canary: 1, 'blue/far': 1 }, { forwarding });
      expect(await sharesOf('tcp', vips[0], 100)).to.have.all.keys('canary', 'refused');
      await api.create('referenceGrant', 'blue/edge', grantFrom('default', 'far'));
      afterwards(() => succeeds(api.delete('referenceGrant', 'blue/edge')));
      await servedBy(vips, ['canary-0', 'far-0']);
      const flows = await openFlows(vips, PROTOCOLS, 15);
      const [guests, own] = ['far-0', 'canary-0'].map((name) => flows.filter(({ pod }) => pod === name));
      for (const flow of guests) flow.stream(50);
      await sleep(1000);

      const removedAt = performance.now();
      await api.delete('referenceGrant', 'blue/edge');
      await sleep(4000);
      const replies = guests.flatMap((flow) => flow.replies).filter(({ pod }) => pod === 'far-0');
      const lastMs = Math.round(Math.max(...replies.map(({ at }) => at)) - removedAt);
      console.log(`      the last reply came after ${lastMs} ms`);
      expect(lastMs).to.be.within(-1000, 2000);
      expect(await sharesOf('tcp', vips[0], 100)).to.have.all.keys('canary', 'refused');
      await expectIntact(own);
    });

  it('follows its pods while no controller runs, also by BGP', async () => {
    const router = await routePool();
    await startServices('stable', 'canary');
    const vips = await startGateway({ stable: 1, canary: 1 });
    await routedTo(router, vips);
    await servedBy(vips, [...CANARY, ...STABLE]);
    await stopControllers();
    await api.delete('pod', 'stable-0');
    await servedBy(vips, [...CANARY, ...STABLE.slice(1)]);
  });

  it('takes the rules for clients', async () => {
    await addClients(lab);
    await startServices('stable');
    const vips = await startGateway(
      { stable: 1 },
      { 'denied-ranges': rangesOfClient(2).join(), 'connection-limit': '3' },
    );
    for (const vip of vips) {
      const open = async (number) =>
        (
          await openFrom(
            Array.from({ length: 9 }, () => clientAt(number, vip)),
            { vip, port: 80, protocol: 'tcp' },
          )
        ).length;
      expect([await open(1), await open(2)]).to.deep.equal([3, 0]);
    }
  });

  it('is known to status, explain, top and trace', async () => {
    await startServices('stable', 'canary');
    const [vip] = await startGateway({ stable: 3, canary: 1, missing: 1 });
    await sleep(1500);
    const status = (await berth(['status'])).stdout;
    expect(status)
      .to.contain('default/edge.gateway')
      .and.match(/tcproute default\/edge +BackendNotFound/);
    expect(JSON.stringify((await explained('gateway/edge')).steps)).to.contain(
      '60% to default/stable, 20% to default/canary, 20% refused',
    );
    expect((await explained('pod/canary-0')).name).to.equal('gateway/edge');

    for (let times = 0; times < 8; times++) {
      const port = nextPort();
      const socket = connect({ host: vip, port: 80, localPort: port }, () => socket.write('hello\n'));
      const pod = await once(socket, 'data').then(
        ([reply]) => `sends it to ${JSON.parse(reply).pod} `,
        () => 'refuses it',
      );
      socket.destroy();
      expect(
        (await berth(['trace', 'gateway/edge', '--from', `${ownAddress('client', vip)}:${port}`, '--port', '80/TCP']))
          .stdout,
      ).to.contain(pod);
    }
    const traffic = sharesOf('tcp', vip, 3000);
    expect((await berth(['top', 'gateway/edge', '--once'])).stdout).to.match(/canary-0 +n3 /);
    await traffic;
  });
});
