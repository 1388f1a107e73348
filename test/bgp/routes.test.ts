// Which nodes send which routes, as Services, pods and pools change.
import { expect } from 'chai';
import { ECHOES, BEHIND_WEB, kill, openFlows, expectIntact, servedBy, startBackend } from '../e2e/backends.ts';
import { api, BOTH, freshPod, lab, onlyOn, serve, useCluster, POOL } from '../e2e/fixture.ts';
import { routedTo, routePool } from '../e2e/routing.ts';
import { stopAgentWithNode } from '../e2e/shutdown.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ports, service } from '../lab/clients/objects.ts';
import { askFrom } from '../lab/clients/traffic.ts';
import { firstProcessOf } from '../lab/clients/usage.ts';
import { ipv4Of, NODES } from '../lab/cluster/network.ts';
import { run, until } from '../lab/shell.ts';

const LOCAL = { ...BEHIND_WEB, externalTrafficPolicy: 'Local' };
const soon = (what, check) => until(what, check, 60_000);

async function forgetPathMtus(pod) {
  const pid = firstProcessOf((await api.get('pod', pod)).status.containerStatuses[0].containerID);
  for (const family of ['-4', '-6'])
    await run(['nsenter', `--net=/proc/${pid}/ns/net`, 'ip', family, 'route', 'flush', 'cache']);
}

describe('the routes of a pool', () => {
  useCluster();

  it('follow the endpoints under the policy Local, as host routes with weights beside an aggregate', async () => {
    const frr = await routePool({ bgp: [{ aggregationLength: 25, aggregationLengthV6: 120, weighted: true }] });
    const [plain] = await serve('plain');
    await routedTo(frr, ['203.0.113.0/25', '2001:db8:f::/120']);
    expect(await frr.paths(plain)).to.deep.equal({});

    await Promise.all([startBackend('one', 'n1'), startBackend('two', 'n2'), startBackend('three', 'n2')]);
    const vips = await serve('local', { 'sharing-key': 'a' }, LOCAL);
    await routedTo(frr, vips, ['n1', 'n2']);
    await soon('weights of 1 to 2', async () => {
      const weights = await frr.nextHops(vips[0]);
      return Math.round(weights[ipv4Of('n2')] / weights[ipv4Of('n1')]) === 2;
    });

    const sharer = { ...LOCAL, selector: { app: 'echo', node: 'n2' }, ports: ports(81) };
    expect(await serve('sharer', { 'sharing-key': 'a' }, sharer)).to.deep.equal(vips);
    await routedTo(frr, vips, ['n2']);
    await api.delete('service', 'sharer');
    await routedTo(frr, vips, ['n1', 'n2']);

    // A node whose last endpoint terminates withdraws, and serves what still arrives.
    await api.delete('pod', 'one');
    await routedTo(frr, vips, ['n2']);
    await lab.ip('client', `route add ${vips[0]} via ${ipv4Of('n1')} metric 1`);
    await servedBy([vips[0]], ['one']).finally(() => lab.ip('client', `route delete ${vips[0]} metric 1`));
    for (const name of ['two', 'three']) await kill(name);
    await routedTo(frr, vips, ['n1']);
    await kill('one');
    await routedTo(frr, vips, []);
    await api.claimWith('local', 'Ready', 'NoEndpoints');
  });

  it('change only where a Service comes or goes, and are withdrawn with its last endpoint', async () => {
    const frr = await routePool({ serviceForwarding: 'Auto' });
    const counters = async () =>
      Object.entries(await frr.neighbours()).map(([, each]) => [
        each.connectionsEstablished,
        each.messageStats.updatesRecv,
      ]);
    await routedTo(frr, await serve('first'));
    const before = await counters();
    const vips = await serve('second');
    await routedTo(frr, vips);
    await api.patch('service', 'second', { spec: { selector: { app: 'none' } } });
    await routedTo(frr, vips, []);
    await api.delete('service', 'second');
    await until('the addresses to be free', async () => (await api.list('binding')).length === 2);
    expect(await counters()).to.deep.equal(before.map(([sessions, updates]) => [sessions, updates + 2]));
  });

  for (const standbys of ['MED', 'Prepend']) {
    it(`prefer one node by ${standbys}, which can be moved`, async () => {
      const frr = await routePool({ bgp: [{ standbys }] });
      const [vip] = await serve('web', {}, {});
      for (const node of ['n2', 'n3']) {
        await api.move(vip, node);
        await routedTo(frr, [vip], [node]);
        expect(Object.keys(await frr.paths(vip))).to.have.length(3);
      }
    });
  }

  it('go to the peers and from the nodes that are selected, and a family with no peer is reported', async () => {
    const edge = { matchLabels: { 'kubernetes.io/hostname': 'n2' } };
    const frr = await routePool({
      bgp: [
        {
          peers: ['rack1-ipv4'],
          claimSelector: { matchLabels: { tier: 'edge' } },
          nodeSelector: edge,
          communities: ['65000:7'],
        },
      ],
    });
    await api.create('service', 'inner', service());
    expect((await api.claimWith('inner', 'Ready', 'NoBgpSession')).status.conditions.at(-1).message).to.contain(
      'no advertisement',
    );
    const { metadata, spec } = service({}, BOTH);
    await api.create('service', 'edge', { metadata: { ...metadata, labels: { tier: 'edge' } }, spec });
    const { status } = await api.claimWith('edge', 'Ready', 'NoBgpSession');
    const [four, six] = status.addresses.map(({ address }) => address);
    await routedTo(frr, [four], ['n2']);
    expect((await frr.paths(four))[ipv4Of('n2')].community.string).to.equal('65000:7');
    expect([await frr.paths(six), await frr.paths((await api.vipsOf('inner'))[0])]).to.deep.equal([{}, {}]);
    await soon('the family to be named', async () =>
      (await api.get('claim', 'edge')).status.conditions.at(-1).message.includes('has a BgpPeer for IPv6'),
    );
  });

  it('are withdrawn by a node that shuts down, before its agent ends, and come back with the node', async () => {
    const frr = await routePool();
    const vips = await serve('web');
    await routedTo(frr, vips);
    afterwards(() => freshPod('n2'));
    const resume = await stopAgentWithNode('n2');
    // Sooner than the routes of a dead agent lapse.
    await until('n2 to withdraw', async () => !(ipv4Of('n2') in (await frr.paths(vips[0]))), 15_000);
    await resume();
    await freshPod('n2');
    await routedTo(frr, vips, NODES);
  });

  it('bring every large reply to a client behind a small MTU, whichever node the router tells of that', async () => {
    const frr = await routePool();
    for (const forwarding of ['KubeProxy', 'NAT', 'Direct']) {
      const vips = await serve(forwarding.toLowerCase(), { forwarding });
      await routedTo(frr, vips);
      for (const pod of ECHOES) await forgetPathMtus(pod);
      for (const vip of vips) {
        for (let count = 0; count < 12; count++)
          expect((await askFrom(lab, 'far', ['tcp', vip, 80, 'large'])).padding, forwarding).to.have.length(300_000);
      }
    }
  });

  it('are added to a pool that is announced at layer 2, under its open connections', async () => {
    await api.patch('pool', 'lan', { spec: { serviceForwarding: 'Direct' } });
    const vips = await serve('web', {}, BOTH, 'n1');
    await servedBy(vips, ECHOES);
    const flows = await openFlows(vips, ['tcp']);
    const frr = await routePool({ addresses: POOL, announce: ['L2', 'BGP'] });
    await routedTo(frr, vips, NODES);
    await onlyOn(vips, 'n1');
    await expectIntact(flows);
    await api.patch('pool', 'lan', { spec: { announce: ['L2'] } });
    await routedTo(frr, vips, []);
    await expectIntact(flows);
    await api.peerWith('rack1-ipv4', 'Established');
  });
});
