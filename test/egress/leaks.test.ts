// Each part is late or gone in turn, on nodes that masquerade. A selected pod leaves from its VIP or not at all.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { api, BOTH, freshPod, lab, signalAgent, stopControllers, useCluster } from '../e2e/fixture.ts';
import { PARTNER } from '../e2e/partner.ts';
import { afterwards } from '../lab/afterwards.ts';
import { exposed, gameServer, service } from '../lab/clients/objects.ts';
import { ipv4Of, ipv6Of, NODES } from '../lab/cluster/network.ts';
import { inNode } from '../lab/cluster/node.ts';
import { until } from '../lab/shell.ts';
import { caller, logCalls, registrant } from './calls.ts';

const SELECTED = { labels: { app: 'caller' } };
const CALLERS = { ...BOTH, selector: SELECTED.labels };
const addressesOf = (node) => [ipv4Of(node), ipv6Of(node)];
const egressFrom = async (pod) => (await api.get('pod', pod)).metadata.annotations?.['berth.dev/egress-from'];

async function inForce(name = 'calls') {
  const { status } = await api.claimWith(name, 'Egress', 'EgressActive');
  return status.addresses.map(({ address }) => address);
}

async function startService(spec = CALLERS) {
  await api.create('service', 'calls', service({ egress: 'true' }, spec));
  return inForce();
}

const running = (pod) => until(`${pod} to run`, async () => (await api.get('pod', pod)).status.phase === 'Running');

const callersEnded = (node) =>
  until(
    `the callers of ${node} to end`,
    async () => !/seq 3000|unanswered/.test(await inNode(lab, node, ['ps', '-eww', '-o', 'args'])),
  );

async function stopAgent(node) {
  const pid = await signalAgent(node, 'SIGSTOP');
  afterwards(() => freshPod(node));
  return () => process.kill(pid, 'SIGCONT');
}

describe('egress, with parts that are late or gone', () => {
  let calls;
  useCluster({});
  beforeEach(async () => {
    for (const node of NODES) await callersEnded(node);
    calls = await logCalls();
  });

  const callsOf = (pod) => calls.filter((call) => call.pod === pod);
  /** Waits for more calls of a pod, and checks where all its calls have come from. */
  async function expectOnlyFrom(pod, addresses) {
    const before = callsOf(pod).length;
    await until(`calls of ${pod}`, () => callsOf(pod).length >= before + 6, 60_000);
    expect([...new Set(callsOf(pod).map(({ from }) => from))], pod).to.have.members(addresses);
  }

  it('holds for six new pods that connect at once, and for a pod whose sandbox is made anew', async () => {
    const vips = await startService();
    const pods = [...NODES, ...NODES].map((node, index) => [`caller-${index}`, caller(node, SELECTED)]);
    await Promise.all(pods.map(([name, pod]) => api.create('pod', name, pod)));
    await Promise.all(pods.map(([name]) => expectOnlyFrom(name, vips)));
    await until('the annotation', async () => expect(await egressFrom('caller-0')).to.equal(vips.join()));

    const [podIP] = await api.podAddresses('caller-0');
    const filter = 'labels."io.kubernetes.pod.name"==caller-0,labels."io.cri-containerd.kind"==sandbox';
    await inNode(lab, 'n1', [
      'sh',
      '-c',
      `ctr -n k8s.io tasks kill --signal KILL $(ctr -n k8s.io containers list -q '${filter}')`,
    ]);
    await until('another address', async () => ((await api.get('pod', 'caller-0')).status.podIP ?? podIP) !== podIP);
    await expectOnlyFrom('caller-0', vips);
    await until('the annotation', async () => expect(await egressFrom('caller-0')).to.equal(vips.join()));
  });

  it('holds for a pod that is deleted by force, until its end', async () => {
    const vips = await startService();
    await api.create('pod', 'caller', caller('n2', SELECTED, { terminationGracePeriodSeconds: 30, pause: 0.05 }));
    await expectOnlyFrom('caller', vips);
    await lab.kubectl('delete', 'pod/caller', '--force', '--grace-period=0');
    await callersEnded('n2');
    expect([...new Set(callsOf('caller').map(({ from }) => from))]).to.have.members(vips);
  });

  it('holds a pod back while its Service has no address, and while no controller runs', async () => {
    const startControllers = await stopControllers();
    await api.create('service', 'calls', service({ egress: 'true', pools: 'later' }, CALLERS));
    await api.create('pod', 'caller', caller('n2', SELECTED));
    await api.create('pod', 'other', caller('n2', {}));
    await running('caller');
    await expectOnlyFrom('other', addressesOf('n2'));
    await startControllers();
    const { status } = await api.claimWith('calls', 'Egress', 'EgressUnavailable');
    expect(status.conditions.find(({ type }) => type === 'Egress').message).to.contain(
      'dropped, as the claim has no address',
    );
    expect(callsOf('caller')).to.deep.equal([]);
    await api.annotate('service', 'calls', { 'berth.dev/pools': null });
    await expectOnlyFrom('caller', await inForce());
  });

  for (const [part, stop] of [
    ['controller', stopControllers],
    ['agent', () => stopAgent('n2')],
  ])
    it(`does not pass to another pod with the same address while no ${part} runs`, async () => {
      const vips = await startService();
      await api.create('pod', 'caller', caller('n2', SELECTED));
      await expectOnlyFrom('caller', vips);
      const [podIP] = await api.podAddresses('caller');
      const start = await stop();
      await api.delete('pod', 'caller');
      const folder = '/var/lib/cni/networks/*';
      await until('the address to be free', () =>
        inNode(lab, 'n2', ['sh', '-c', `! ls ${folder}/${podIP}`]).then(() => true),
      );
      const previous = podIP.replace(/\d+$/, (last) => last - 1);
      await inNode(lab, 'n2', ['sh', '-c', `printf ${previous} | tee ${folder}/last_reserved_ip.0`]);
      await api.create('pod', 'other', caller('n2', {}));
      await expectOnlyFrom('other', addressesOf('n2'));
      expect((await api.podAddresses('other'))[0]).to.equal(podIP);
      await start();
    });

  it('says so of a pod that starts while its agent is gone', async () => {
    const vips = await startService();
    const startAgent = await stopAgent('n2');
    await api.create('pod', 'caller', caller('n2', SELECTED));
    const { status } = await api.claimWith('calls', 'Egress', 'EgressUnavailable');
    expect(status.conditions.find(({ type }) => type === 'Egress').message).to.contain('n2 has not confirmed caller');
    expect(await egressFrom('caller')).to.equal(undefined);
    startAgent();
    await until('the annotation', () => egressFrom('caller'));
    await sleep(500);
    calls.length = 0;
    await expectOnlyFrom('caller', vips);
    await inForce();
  });

  it('holds through a replacement of the agent, which the annotation outlasts', async () => {
    const vips = await startService();
    await api.create('pod', 'caller', caller('n2', SELECTED, { pause: 0.05 }));
    await until('the annotation', () => egressFrom('caller'));
    await running('caller');
    const { resourceVersion } = (await api.get('pod', 'caller')).metadata;
    await freshPod('n2');
    await expectOnlyFrom('caller', vips);
    expect((await api.get('pod', 'caller')).metadata.resourceVersion).to.equal(resourceVersion);
  });

  it('takes the annotation off the pods, also if no controller saw egress end', async () => {
    await startService();
    await api.create('pod', 'caller', caller('n2', SELECTED));
    await until('the annotation', () => egressFrom('caller'));
    const startControllers = await stopControllers();
    await api.annotate('service', 'calls', { 'berth.dev/egress': null });
    await startControllers();
    await until('it to go', async () => !(await egressFrom('caller')), 60_000);
    expect((await api.get('pod', 'caller')).metadata.labels).to.not.have.property('berth.dev/has-egress');
    await until('a call from the node', () => calls.some(({ from }) => from === ipv4Of('n2')));
  });

  it('costs other pods at most one retransmission, even beside a selected pod that never gets an address', async () => {
    await startService();
    const volumes = [{ name: 'missing', configMap: { name: 'missing' } }];
    const stuck = caller('n2', SELECTED, { volumes });
    stuck.spec.containers[0].volumeMounts = [{ name: 'missing', mountPath: '/missing' }];
    await api.create('pod', 'stuck', stuck);
    await until('the hold', async () =>
      (await lab.on('n2', ['nft', 'list map ip berth egress_holds'])).includes('jump'),
    );
    const others = Array.from({ length: 6 }, (_, index) => `other-${index}`);
    await Promise.all(others.map((name) => api.create('pod', name, caller('n2', {}, { hosts: [PARTNER[0]] }))));
    for (const name of others) {
      await expectOnlyFrom(name, [ipv4Of('n2')]);
      expect(Number(callsOf(name)[1].said), name).to.be.at.most(1);
    }
  });

  it("leaves from the Service's own UDP port for as long as one pod serves it", async () => {
    const ports = [{ name: 'sip', protocol: 'UDP', port: 5060, targetPort: 'main' }];
    const [vip] = await startService({ selector: SELECTED.labels, ports });
    await api.move(vip, 'n1');
    await api.create('pod', 'first', registrant('n2', SELECTED, 15_060));
    await until('an answer', () => callsOf('first').at(-1)?.said === 'answered', 60_000);
    for (const call of callsOf('first')) expect(call).to.include({ from: vip, port: 5060 });

    await api.create('pod', 'second', registrant('n3', SELECTED, 15_060));
    await until('an answer to the second pod', () => callsOf('second').at(-1)?.said === 'answered', 60_000);
    await until('both to give up the port', () =>
      ['first', 'second'].every((pod) => callsOf(pod).at(-1).port !== 5060),
    );
    expect([...new Set(calls.map(({ from }) => from))]).to.deep.equal([vip]);
  });

  for (const [kind, metadata] of [
    ['an exposed pod', exposed('7777/UDP', { egress: 'true' })],
    ['a game server', gameServer('game', { PortProtocols: '7777/UDP', Egress: 'true' }, 'Berth')],
  ])
    it(`shows ${kind} to a server list at its published address and port`, async () => {
      await Promise.all(NODES.map((node) => api.create('pod', `game-${node}`, registrant(node, metadata, 7777))));
      for (const pod of NODES.map((node) => `game-${node}`)) {
        await until(`an answer to ${pod}`, () => callsOf(pod).at(-1)?.said === 'answered', 60_000);
        const { addresses, listeners } = (await api.claimWith(`${pod}.pod`, 'Egress', 'EgressActive')).status;
        for (const call of callsOf(pod))
          expect(call).to.include({ from: addresses[0].address, port: listeners[0].port });
        await until('the annotation', async () =>
          expect(await egressFrom(pod)).to.equal(addresses.map(({ address }) => address).join()),
        );
      }
    });

  it("has an exposed pod's other connections leave from its published address", async () => {
    await api.create('pod', 'game', caller('n2', exposed('7777/UDP', { egress: 'true' }), { hosts: [PARTNER[0]] }));
    await expectOnlyFrom('game', await inForce('game.pod'));
  });
});
