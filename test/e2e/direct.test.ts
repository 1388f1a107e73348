import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { explained } from '../lab/clients/cli.ts';
import { ports, service } from '../lab/clients/objects.ts';
import { accepts, ask, askFrom } from '../lab/clients/traffic.ts';
import { killApi, startApi } from '../lab/cluster/control-plane.ts';
import { cut, FAR, ipv4Of, mend, NODES, ownAddress, setSwitchRules } from '../lab/cluster/network.ts';
import { until } from '../lab/shell.ts';
import { noteWatches } from '../soak/watch-recovery.ts';
import {
  BEHIND_WEB,
  ECHOES,
  expectIntact,
  fatesOf,
  kill,
  openFlows,
  podsIn,
  repliesOf,
  servedBy,
  startBackend,
} from './backends.ts';
import { api, BOTH, lab, recordMoves, scrapeAgent, serve, settleOn, useCluster } from './fixture.ts';

/** conntrack fails if there is nothing to delete. */
const forgetPort = 'for family in ipv4 ipv6; do conntrack -D -f $family -p tcp --dport 80; done >/dev/null; true';
const modeOf = async (name) => (await api.get('claim', name)).status.forwarding;
const metric = async (node, name) =>
  [...(await scrapeAgent(node)).matchAll(new RegExp(`^${name}\\S* (\\d+)`, 'gm'))].reduce(
    (sum, [, value]) => sum + Number(value),
    0,
  );

/** A dead node's connections are reset, its UDP flows go to other pods, and all others stay as they were. */
async function expectOnlyLossOf(pod, flows) {
  const lost = (protocol) => flows.filter((flow) => flow.pod === pod && flow.protocol === protocol);
  await expectIntact(flows.filter((flow) => flow.pod !== pod));
  expect(new Set(await fatesOf(lost('tcp')))).to.deep.equal(new Set(['ECONNRESET']));
  expect(await fatesOf(lost('udp'))).to.satisfy(
    (pods) => pods.length > 0 && pods.every((each) => ECHOES.includes(each) && each !== pod),
  );
}

describe('a direct Service, in a pool that gives only its addresses', () => {
  useCluster({});
  // The tests share an address, and what a node remembers of an earlier one's connections would delay a reset.
  beforeEach(() => Promise.all(NODES.map((node) => lab.on(node, ['sh', '-c', forgetPort]))));

  it("[basic] shows pods the client, shares equally under the policy Local, and answers from the pod's node", async () => {
    await Promise.all(Object.entries({ a: 'n2', b: 'n3', c: 'n3' }).map((each) => startBackend(...each)));
    const vips = await serve('web', {}, { ...BEHIND_WEB, externalTrafficPolicy: 'Local' }, 'n1');
    expect((await modeOf('web')).mode).to.equal('Direct');
    await servedBy(vips, ['a', 'b', 'c']);
    await setSwitchRules(lab, 'iifname "n1-eth0" meta l4proto { tcp, udp } th sport 80 drop');
    for (const vip of vips) {
      for (const protocol of ['tcp', 'udp']) {
        const replies = await repliesOf(protocol, vip, 900);
        expect([...new Set(replies.map(({ from }) => from))]).to.deep.equal([ownAddress('client', vip)]);
        // Five standard deviations.
        for (const pod of ['a', 'b', 'c'])
          expect(replies.filter((reply) => reply.pod === pod).length).to.be.within(225, 375);
      }
      const large = () => ask('udp', vip, 80, 'x'.repeat(4000));
      // Where an overlay lowers the pods' MTU, the first datagram only teaches the client that.
      expect((await (process.env.CNI ? large().catch(large) : large())).length).to.equal(4000);
      const far = await askFrom(lab, 'far', ['tcp', vip, 80, 'large']);
      expect([far.from, far.padding.length]).to.deep.equal([vip.includes(':') ? FAR.IPv6 : FAR.IPv4, 300_000]);
    }
    expect(await metric('n3', 'berth_connections_total')).to.be.above(1000);
  });

  it('[basic] keeps every connection to a living pod when the address moves, and when the holder dies', async () => {
    const vips = await serve('web', {}, BOTH, 'n3');
    await servedBy(vips, ECHOES);
    const flows = await openFlows(vips, ['tcp', 'udp']);
    await settleOn(vips, 'n1');
    await expectIntact(flows);

    await cut(lab, 'n1');
    await servedBy(vips, ['echo-n2', 'echo-n3']);
    await expectOnlyLossOf('echo-n1', flows);
    const backends = await until('the verdict', async () => {
      const step = await explained('svc/web');
      return step.details.some((line) => line.includes('n2, n3')) && step;
    });
    expect(backends).to.deep.include({
      level: 'warning',
      details: ['n1: 1 Ready; thought dead by n2, n3', 'n2: 1 Ready', 'n3: 1 Ready'],
    });
    expect([await metric('n2', 'berth_nodes_evicted'), await metric('n1', 'berth_nodes_evicted')]).to.deep.equal([
      1, 0,
    ]);
    await mend(lab, 'n1');
    await servedBy(vips, ECHOES);
  });

  it('[basic] avoids a backend node that dies while there is no API server, as NAT does', async () => {
    const caughtUp = await noteWatches();
    const [direct, nat] = [await serve('web', {}), await serve('nat', { forwarding: 'NAT' })];
    await settleOn([...direct, ...nat], 'n1');
    await servedBy([...direct, ...nat], ECHOES);
    const flows = await openFlows(direct, ['tcp', 'udp']);
    await killApi(lab);
    try {
      await cut(lab, 'n3');
      await servedBy([...direct, ...nat], ['echo-n1', 'echo-n2']);
      await expectOnlyLossOf('echo-n3', flows);
    } finally {
      await mend(lab, 'n3');
      await startApi(lab);
      await caughtUp();
    }
  });

  it('loses no connection to a node that is evicted for a moment', async () => {
    const vips = await serve('web', {}, BOTH, 'n1');
    await servedBy(vips, ECHOES);
    const flows = await openFlows(vips, ['tcp', 'udp']);
    const before = await metric('n1', 'berth_evictions_total');
    for (const flow of flows) flow.stream(100);
    for (let times = 0; times < 2; times++) {
      // The switch ends this by itself, so a slow test cannot prolong it.
      await lab.on('switch', ['sh', '-c', 'ip link set n3-eth0 nomaster; sleep 0.8; ip link set n3-eth0 master lan']);
      await sleep(2500);
    }
    expect(await metric('n1', 'berth_evictions_total')).to.be.above(before);
    await expectIntact(flows);
    for (const { replies, pod } of flows) expect(podsIn(replies)).to.deep.equal([pod]);
  });

  it('[basic] breaks no connection and moves no address while pods come and terminate', async () => {
    await startBackend('old', 'n1');
    const vips = await serve('web', {}, { ...BEHIND_WEB, externalTrafficPolicy: 'Local' }, 'n1');
    const moves = await recordMoves(vips);
    await servedBy(vips, ['old']);
    const flows = await openFlows(vips, ['tcp', 'udp'], 10);
    await Promise.all([startBackend('new', 'n2'), startBackend('newer', 'n3')]);
    await servedBy(vips, ['new', 'newer', 'old']);
    flows.push(...(await openFlows(vips, ['tcp', 'udp'], 20)));
    await expectIntact(flows);

    for (const pod of ['old', 'new']) await api.delete('pod', pod);
    await servedBy(vips, ['newer']);
    await expectIntact(flows);
    for (const pod of ['old', 'new']) await kill(pod);
    await api.delete('pod', 'newer');
    await until('only a terminating pod', async () =>
      (await api.get('claim', 'web')).status.backends.every(
        ({ node, state }) => node === 'n3' && state === 'Terminating',
      ),
    );
    await servedBy(vips, ['newer']);
    await expectIntact(flows.filter(({ pod }) => pod === 'newer'));
    expect(moves()).to.deep.equal([]);
  });

  it('is reached from every node and from pods, which the backend sees as they are', async () => {
    await startBackend('only', 'n2');
    const vips = await serve('web', {}, BEHIND_WEB, 'n1');
    await servedBy(vips, ['only']);
    for (const where of [...NODES, ...[...ECHOES, 'only'].map((pod) => `pod/${pod}`)]) {
      const questions = vips.flatMap((vip) => ['tcp', 'udp'].map((protocol) => [protocol, vip, 80]));
      const replies = await Promise.all(questions.map((question) => askFrom(lab, where, question)));
      expect(podsIn(replies), where).to.deep.equal(['only']);
      if (!where.startsWith('pod/echo')) continue;
      const own = await api.podAddresses(where.slice('pod/'.length));
      expect([...new Set(replies.map(({ from }) => from))], where).to.deep.equal(own);
    }
  });

  it('shares its address, and reaches named ports, host networks and endpoints with no selector', async () => {
    const { containers } = (await api.get('pod', 'echo-n1')).spec;
    const named = (containerPort) => ({ containers: [{ ...containers[0], ports: [{ name: 'echo', containerPort }] }] });
    await Promise.all([
      startBackend('host', 'n2', { hostNetwork: true, ...named(7778) }),
      startBackend('pod', 'n3', named(7779)),
    ]);
    const shared = { 'sharing-key': 'both' };
    const vips = await serve(
      'web',
      shared,
      { ...BEHIND_WEB, ports: [{ name: 'tcp', port: 80, targetPort: 'echo' }] },
      'n1',
    );
    await api.create('endpointSlice', 'listed', {
      metadata: { labels: { 'kubernetes.io/service-name': 'listed' } },
      addressType: 'IPv4',
      ports: [{ name: 'udp-80', protocol: 'UDP', port: 7777 }],
      endpoints: [{ addresses: [(await api.get('pod', 'echo-n2')).status.podIP], nodeName: 'n2' }],
    });
    await api.create('service', 'listed', service(shared, { selector: undefined, ports: ports(80).slice(1) }));
    const { status } = await api.claimWith('listed', 'Ready', 'Serving');
    expect([status.addresses[0].address, status.forwarding.mode]).to.deep.equal([vips[0], 'Direct']);

    // A pod on the host's network has its node's name.
    await servedBy(vips, ['n2', 'pod'], { protocols: ['tcp'] });
    await servedBy([vips[0]], ['echo-n2'], { protocols: ['udp'] });
    for (const vip of vips)
      for (const { from } of await repliesOf('tcp', vip, 20)) expect(from).to.equal(ownAddress('client', vip));
  });

  it('falls back under Auto and is refused under Direct, with the cause, and keeps its address', async () => {
    const [vip] = await serve('web', {}, {});
    await api.create('endpointSlice', 'outside', {
      metadata: { labels: { 'kubernetes.io/service-name': 'web' } },
      addressType: 'IPv4',
      ports: [{ name: 'tcp-80', port: 7777 }],
      endpoints: [{ addresses: [ipv4Of('cp')] }],
    });
    const cause = `endpoint ${ipv4Of('cp')} names no node`;
    await until('NAT', async () => expect(await modeOf('web')).to.deep.equal({ mode: 'NAT', reason: cause }));
    expect((await explained('svc/web')).steps.find(({ name }) => name === 'Ports').message).to.contain(
      `NAT (${cause})`,
    );

    await api.annotate('service', 'web', { 'berth.dev/forwarding': 'direct' });
    await api.claimWith('web', 'Ready', 'DirectUnavailable');
    expect(await api.eventOn(await api.get('service', 'web'), 'DirectUnavailable')).to.contain(cause);
    expect(await explained('svc/web')).to.include({ code: 1, reason: 'DirectUnavailable' });
    await until('an answer', () => accepts(vip, 80));

    await api.delete('endpointSlice', 'outside');
    await api.claimWith('web', 'Ready', 'Serving');
    await api.annotate('service', 'web', { 'berth.dev/forwarding': 'Fastest' });
    const refused = await api.claimWith('web', 'Allocated', 'InvalidRequest');
    expect([refused.status.forwarding.mode, await api.vipsOf('web')]).to.deep.equal(['Direct', [vip]]);
  });

  it('changes its mode on the same address, and keeps the connections that kube-proxy has', async () => {
    const vips = await serve('web', { forwarding: 'KubeProxy' }, BOTH, 'n1');
    const moves = await recordMoves(vips);
    const flows = await openFlows(vips, ['tcp'], 10);
    for (const mode of ['Direct', 'NAT', 'KubeProxy']) {
      await api.annotate('service', 'web', { 'berth.dev/forwarding': mode });
      await until(mode, async () => (await modeOf('web')).mode === mode);
      await api.claimWith('web', 'Ready', 'Serving');
      await servedBy(vips, ECHOES);
      await expectIntact(flows);
    }
    expect([await api.vipsOf('web'), moves()]).to.deep.equal([vips, []]);
  });
});
