import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { inParallel } from '../lab/clients/api.ts';
import { BUSYBOX_IMAGE } from '../lab/install/archives.ts';
import { writesOfBerth } from '../lab/cluster/audit.ts';
import { addressesOn, cut, FAR, mend, NODES, ownAddress, setSwitchRules } from '../lab/cluster/network.ts';
import { echoPod, exposed, gameServer } from '../lab/clients/objects.ts';
import { succeeds, until } from '../lab/shell.ts';
import { accepts, ask, askFrom, countUdpFlows, Flow, openUdpFlows } from '../lab/clients/traffic.ts';
import { api, BEHIND_N3, lab, onlyOn, recordMoves, serve, settleOn, signalAgent, useCluster } from './fixture.ts';

const CLIENT = (address) => ownAddress('client', address);
const endpointsOf = ({ metadata }) =>
  JSON.parse(metadata.annotations['berth.dev/endpoints']).map((each) => ({
    ...each,
    protocol: each.protocol.toLowerCase(),
  }));
const vipsOf = (endpoints) => [...new Set(endpoints.map(({ address }) => address))];
const marked = (name, ready) =>
  until(`${name} to be marked ${ready}`, async () => {
    const pod = await api.get('pod', name);
    return pod.metadata.labels['berth.dev/ready'] === String(ready) && pod;
  });

/** Starts an echo server, and returns its published endpoints. */
async function play(name, node, metadata = exposed('7777/TCPUDP'), spec = {}) {
  await api.create('pod', name, echoPod(node, metadata, spec));
  const pod = await marked(name, true);
  await until('the server to listen', () => ask('tcp', pod.status.podIP, 7779, 'up?', 200));
  return endpointsOf(pod);
}

/** Makes the client send an address's packets straight to a node, as the holder does. */
async function aimAt(vips, node) {
  await lab.ip('client', ...vips.map((vip) => `route add ${vip} via ${ownAddress(node, vip)}`));
  afterwards(() => lab.ip('client', ...vips.map((vip) => `route delete ${vip}`)));
}

describe("a pod's own ports", () => {
  useCluster();

  it("[basic] lead to that pod on each node, over TCP and UDP, with the client's address and large messages", async () => {
    const servers = await Promise.all(
      NODES.map((node) =>
        play(`game-${node}`, node, gameServer('game', { ClbIds: 'lan', PortProtocols: '7777/TCPUDP,7778-7779/UDP' })),
      ),
    );
    const vips = vipsOf(servers.flat());
    expect(vips).to.deep.equal(['192.0.2.100', '2001:db8::100']);
    await settleOn(vips, 'n1');
    for (const node of NODES) {
      const pod = `game-${node}`;
      const network = JSON.parse((await api.get('pod', pod)).metadata.annotations['game.kruise.io/network-status']);
      expect(network.currentNetworkState).to.equal('Ready');
      expect((await api.get('claim', `${pod}.pod`)).status.forwarding.mode).to.equal('Direct');
      for (const { ip, ports } of network.externalAddresses) {
        expect(ports.map(({ name, protocol }) => `${name}/${protocol}`)).to.deep.equal([
          '7777/TCP',
          '7777/UDP',
          '7778/UDP',
          '7779/UDP',
        ]);
        for (const { protocol, port } of ports)
          expect(await ask(protocol.toLowerCase(), ip, port)).to.include({ pod, from: CLIENT(ip) });
        // Where an overlay lowers the pod's MTU, the first datagram only teaches the client that.
        const large = () => ask('udp', ip, ports[0].port, 'x'.repeat(4000));
        expect(await (process.env.CNI ? large().catch(large) : large())).to.include({ pod, length: 4000 });
        const far = await askFrom(lab, 'far', ['tcp', ip, ports[0].port, 'large']);
        expect([far.pod, far.from, far.padding.length]).to.deep.equal([
          pod,
          ip.includes(':') ? FAR.IPv6 : FAR.IPv4,
          300_000,
        ]);
        expect(await accepts(ip, ports[2].port), 'TCP on a UDP port').to.equal(false);
      }
    }
    expect(await lab.kubectl('get', 'services', '--output=name')).to.equal('service/kubernetes');
  });

  it('are reached from every node, from other pods and from the pod itself', async () => {
    const endpoints = await play('game', 'n2');
    await settleOn(vipsOf(endpoints), 'n1');
    for (const where of [...NODES, 'pod/echo-n1', 'pod/echo-n2', 'pod/echo-n3', 'pod/game']) {
      const replies = await Promise.all(
        endpoints.map(({ protocol, address, port }) => askFrom(lab, where, [protocol, address, port])),
      );
      expect(
        replies.map(({ pod }) => pod),
        where,
      ).to.deep.equal(['game', 'game', 'game', 'game']);
    }
  });

  it('[basic] carry the same TCP connection and UDP flow on when the holder is cut off, and no pod object is rewritten', async () => {
    const endpoints = await play('game', 'n3');
    const vips = vipsOf(endpoints);
    await settleOn(vips, 'n1');
    const flows = endpoints.map(({ protocol, address, port }) => new Flow(protocol, address, port));
    afterwards(() => flows.forEach((flow) => flow.close()));
    for (const flow of flows) await flow.ask();
    const writes = writesOfBerth(lab).length;

    await cut(lab, 'n1');
    const carryOn = () =>
      Promise.all(flows.map((flow) => until('the flow to carry on', () => flow.ask('again', 500), 20_000)));
    expect((await carryOn()).map(({ pod, from }) => [pod, from])).to.deep.equal(
      endpoints.map(({ address }) => ['game', CLIENT(address)]),
    );
    await sleep(1000);
    await mend(lab, 'n1');
    for (const vip of vips) await api.heldBy(vip, 'n2');
    await settleOn(vips, 'n3');
    await carryOn();
    expect(flows.map(({ error }) => error)).to.deep.equal(flows.map(() => undefined));
    expect(
      writesOfBerth(lab)
        .slice(writes)
        .filter((write) => /pods|loadbalancerclaims/.test(write)),
    ).to.deep.equal([]);
  });

  it('go through NAT where the pool says so', async () => {
    await api.patch('pool', 'lan', { spec: { podForwarding: 'NAT' } });
    const endpoints = await play('game', 'n2');
    await settleOn(vipsOf(endpoints), 'n1');
    expect((await api.get('claim', 'game.pod')).status.forwarding).to.deep.equal({
      mode: 'NAT',
      reason: 'pool lan has podForwarding: NAT',
    });
    for (const { protocol, address, port } of endpoints) {
      const { pod, from } = await ask(protocol, address, port);
      expect(pod).to.equal('game');
      expect(from).to.be.oneOf((await addressesOn(lab, 'n1')).filter((own) => own !== address));
    }
  });

  it('answer the first packet that is sent the moment the pod says Ready, 100 times out of 100', async () => {
    const stop = new AbortController();
    afterwards(() => stop.abort());
    const pods = await api.follow('pod', stop.signal);
    const outcomes = new Map();
    pods.onChange((_, pod) => {
      if (pod?.metadata.labels['berth.dev/ready'] !== 'true' || outcomes.has(pod.metadata.name)) return;
      // The kernel repeats a SYN only after a second, so this is the first packet's fate.
      outcomes.set(
        pod.metadata.name,
        Promise.all(endpointsOf(pod).map(({ address, port }) => accepts(address, port, 950))),
      );
    });
    // On a busy machine the server may start after the port is Ready. The hook holds back the pod's address until it listens.
    const listens = ['sh', '-c', 'until grep -q :1F90 /proc/net/tcp6; do usleep 10000; done'];
    const lifecycle = { postStart: { exec: { command: listens } } };
    const containers = [{ name: 'web', image: BUSYBOX_IMAGE, command: ['httpd', '-f', '-p', '8080'], lifecycle }];
    await inParallel(
      100,
      async (index) => {
        await api.create('pod', `quick-${index}`, echoPod(NODES[index % 3], exposed('8080'), { containers }));
        await until('Ready', () => outcomes.has(`quick-${index}`));
        await outcomes.get(`quick-${index}`);
        await api.delete('pod', `quick-${index}`);
      },
      6,
    );
    expect((await Promise.all(outcomes.values())).filter(([ipv4, ipv6]) => ipv4 && ipv6)).to.have.length(100);
  });

  for (const place of ['the holder', "the pod's node"]) {
    it(`are cut by disabling and by source ranges, open flows included, on ${place}`, async () => {
      const endpoints = await play('game', 'n2');
      await settleOn(vipsOf(endpoints), 'n1');
      if (place !== 'the holder') await aimAt(vipsOf(endpoints), 'n2');
      for (const annotation of [
        { 'berth.dev/disabled': 'True' },
        { 'berth.dev/source-ranges': '198.51.100.0/24, 2001:db8:1::/64' },
      ]) {
        const flows = endpoints.map(({ protocol, address, port }) => new Flow(protocol, address, port));
        for (const flow of flows) await until('an answer', () => flow.ask('up?', 300));
        await api.annotate('pod', 'game', annotation);
        const answered = () => Promise.all(flows.map((flow) => succeeds(flow.ask('cut?', 700))));
        await until('the cut', async () => !(await answered()).includes(true));
        const disabled = 'berth.dev/disabled' in annotation;
        expect(endpointsOf(await marked('game', !disabled))).to.deep.equal(endpoints);
        for (const { protocol, address, port } of endpoints)
          expect(await succeeds(askFrom(lab, 'far', [protocol, address, port], disabled ? 500 : 5000))).to.equal(
            !disabled,
          );
        flows.forEach((flow) => flow.close());
        await api.annotate('pod', 'game', { [Object.keys(annotation)[0]]: null });
      }
    });
  }

  it('stay fixed when a StatefulSet recreates the pod, and a steady UDP sender reaches each new one', async () => {
    const template = (node) =>
      echoPod(node, {
        ...exposed('7777/UDP', { fixed: 'true' }),
        labels: { 'berth.dev/expose': 'true', app: 'fixed' },
      });
    const apply = (node, replicas = 1) => {
      const spec = {
        replicas,
        serviceName: 'fixed',
        selector: { matchLabels: { app: 'fixed' } },
        template: template(node),
      };
      return lab.apply(
        JSON.stringify({ apiVersion: 'apps/v1', kind: 'StatefulSet', metadata: { name: 'fixed' }, spec }),
      );
    };
    afterwards(() => lab.kubectl('delete', 'statefulset', 'fixed'));
    await apply('n2');
    const endpoints = endpointsOf(await marked('fixed-0', true));
    await settleOn(vipsOf(endpoints), 'n1');
    const flows = endpoints.map(({ address, port }) => new Flow('udp', address, port).stream());
    afterwards(() => flows.forEach((flow) => flow.close()));
    for (const node of ['n2', 'n1', 'n3']) {
      const [old] = await api.podAddresses('fixed-0');
      await until('the server to listen', () => ask('udp', old, 7779, 'up?', 200));
      await apply(node, 0);
      await api.claimWith('fixed-0.pod', 'Ready', 'NoEndpoints');
      // The old server outlives its object by a moment, and must not answer in the new one's place.
      await succeeds(ask('udp', old, 7779, 'exit', 100));
      await apply(node);
      expect(endpointsOf(await marked('fixed-0', true))).to.deep.equal(endpoints);
      const since = performance.now();
      await until(`the flows to reach the pod on ${node}`, () =>
        flows.every(({ replies }) => replies.at(-1)?.at > since),
      );
    }
  });

  it('lose their flows when a busy UDP pod is deleted, and nobody else notices', async () => {
    const others = await serve('web', {}, BEHIND_N3, 'n1');
    const [{ address, port }] = await play('busy', 'n1', exposed('7777/UDP'));
    await settleOn([address], 'n1');
    await openUdpFlows(address, port, 5000);
    const flowsLeft = () => countUdpFlows(lab, 'n1', address, port);
    expect(await flowsLeft()).to.be.above(4000);
    const moves = await recordMoves(others);
    const flows = others.map((vip) => new Flow('udp', vip, 80).stream());
    await api.delete('pod', 'busy');
    await serve('new', { 'pin-node': 'n1' });
    await until('the flows to go', async () => (await flowsLeft()) === 0, 20_000);
    expect([await Promise.all(flows.map((flow) => flow.stop())), moves()]).to.deep.equal([[0, 0], []]);
  });

  it('serve a terminating pod until it is gone', async () => {
    const endpoints = await play('game', 'n2', exposed('7777/UDP'), { terminationGracePeriodSeconds: 5 });
    await api.delete('pod', 'game');
    await sleep(1000);
    expect((await ask('udp', endpoints[0].address, endpoints[0].port)).pod).to.equal('game');
    await onlyOn(vipsOf(endpoints));
  });

  it('never bounce between two nodes that disagree about the pod', async () => {
    await play('other', 'n3');
    const endpoints = await play('game', 'n2', exposed('7777/UDP'));
    await settleOn(vipsOf(endpoints), 'n1');
    // The holder goes on handing packets to n2, which has heard that the pod is gone.
    const stalled = await signalAgent('n1', 'SIGSTOP');
    afterwards(() => process.kill(stalled, 'SIGCONT'));
    await api.delete('pod', 'game');
    const [{ port }] = endpoints;
    await until(
      'n2 to know',
      async () => !(await lab.on('n2', ['nft', 'list', 'set', 'ip6', 'berth', 'listeners'])).includes(`udp . ${port}`),
    );
    await setSwitchRules(lab, `udp dport ${port} counter`);
    for (const { address } of endpoints)
      expect(await succeeds(ask('udp', address, port, 'hello', 500))).to.equal(false);
    // For each family: from the client to the holder, and from the holder to n2.
    expect(await lab.on('switch', ['nft', 'list', 'ruleset'])).to.contain('packets 4 ');
  });
});
