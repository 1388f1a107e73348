import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { Kinds } from '../../operator/api/kinds.ts';
import { afterwards } from '../lab/afterwards.ts';
import { Api } from '../lab/clients/api.ts';
import { berth } from '../lab/clients/cli.ts';
import { kubeconfigFor } from '../lab/cluster/control-plane.ts';
import { ipv4Of, NODES } from '../lab/cluster/network.ts';
import { inNode } from '../lab/cluster/node.ts';
import { echoPod, exposed, ports, service } from '../lab/clients/objects.ts';
import { run, succeeds, until } from '../lab/shell.ts';
import { accepts, ask, askFrom, echoCommand } from '../lab/clients/traffic.ts';
import { api, BEHIND_N3, BOTH, expectOn, freshPod, lab, onlyOn, serve, signalAgent, useCluster } from './fixture.ts';
import { answersPing } from './ping.ts';

const KUBELET = 10250;

async function listenOnHost(node) {
  const pid = lab.start('host-listener', node, echoCommand('serve'));
  afterwards(() => process.kill(pid));
  await until('the host listener', () => accepts(ipv4Of(node), 7777));
}

describe('the guard', () => {
  useCluster();

  it('[basic] hides the kubelet, a host listener and a NodePort, and admits the Service from everywhere', async () => {
    await listenOnHost('n1');
    const vips = await serve('web', {}, { ...BEHIND_N3, allocateLoadBalancerNodePorts: true }, 'n1');
    const hidden = [KUBELET, 7777, (await api.get('service', 'web')).spec.ports[0].nodePort];
    for (const port of hidden)
      expect(await accepts(ipv4Of('n1'), port, 5000), `${port} on the node's address`).to.equal(true);
    for (const vip of vips) {
      expect(await Promise.all(hidden.map((port) => accepts(vip, port)))).to.deep.equal([false, false, false]);
      expect(await succeeds(ask('udp', vip, 7777, 'hello', 500))).to.equal(false);
      for (const where of ['n1', 'pod/echo-n1', 'n2'])
        expect(await succeeds(askFrom(lab, where, ['tcp', vip, 7777], 500)), where).to.equal(false);
      for (const where of ['far', ...NODES, ...NODES.map((node) => `pod/echo-${node}`)]) {
        expect((await askFrom(lab, where, ['tcp', vip, 80])).pod, where).to.equal('echo-n3');
      }
    }
  });

  it('answers ping from the clients that some sharer admits, unless the pool says no', async () => {
    const pingsAre = (expected) =>
      until(`the client and far to get ${expected.join()}`, async () => {
        const answers = vips.map((vip) => Promise.all(['client', 'far'].map((host) => answersPing(host, vip))));
        return expect(await Promise.all(answers)).to.deep.equal([expected, expected]);
      });
    const vips = await serve('web', { 'sharing-key': 'k' });
    await pingsAre([true, true]);
    await api.annotate('service', 'web', { 'berth.dev/source-ranges': '198.51.100.0/24,2001:db8:1::/64' });
    await pingsAre([false, true]);
    await api.create('service', 'open', service({ 'sharing-key': 'k' }, { ...BOTH, ports: ports(81) }));
    await pingsAre([true, true]);
    await api.patch('pool', 'lan', { spec: { ping: false } });
    await pingsAre([false, false]);
  });

  it('does not expose a host listener on a declared port that kube-proxy leaves alone', async () => {
    await listenOnHost('n1');
    const unproxied = service({ 'pin-node': 'n1' }, { ports: ports(7777) });
    unproxied.metadata.labels = { 'service.kubernetes.io/service-proxy-name': 'other' };
    await api.create('service', 'web', unproxied);
    const { status } = await api.claimWith('web', 'Ready', 'Serving');
    expect(await accepts(status.addresses[0].address, 7777)).to.equal(false);
  });

  it("[basic] holds one sharer's source ranges on its ports alone, at all times while rules change", async () => {
    const vips = await serve('open', { 'sharing-key': 'k' });
    const ranges = ['198.51.100.0/24', ' 2001:db8:1::/64 '];
    await api.create(
      'service',
      'closed',
      service({ 'sharing-key': 'k' }, { ...BOTH, ports: ports(81), loadBalancerSourceRanges: ranges }),
    );
    const probes = [];
    const timer = setInterval(() => probes.length < 4000 && probes.push(...vips.map((vip) => accepts(vip, 81))), 20);
    afterwards(() => clearInterval(timer));
    for (let round = 0; round < 6; round++) {
      await api.patch('service', 'closed', { spec: { loadBalancerSourceRanges: [...ranges, `10.${round}.0.0/16`] } });
      await api.patch('service', 'open', { spec: { ports: ports(80, 90 + round) } });
      await sleep(300);
    }
    for (const vip of vips) {
      await until('an admitted client', () => askFrom(lab, 'far', ['tcp', vip, 81], 500));
      expect(await accepts(vip, 80, 5000)).to.equal(true);
    }
    clearInterval(timer);
    expect(await Promise.all(probes))
      .to.have.length.above(50)
      .and.not.to.include(true);
  });

  it('closes on a bad range, and for a family that no range names', async () => {
    const annotation = 'service.beta.kubernetes.io/load-balancer-source-ranges';
    const vips = await serve('web');
    await api.annotate('service', 'web', { [annotation]: '192.0.2.2/32' });
    await until('IPv6 to close', async () => !(await accepts(vips[1], 80)));
    expect(await accepts(vips[0], 80, 5000)).to.equal(true);

    const listeners = [{ name: 'main', protocol: 'TCP', port: 80 }];
    await api.create('claim', 'typo', {
      spec: { listeners, backend: { service: 'web' }, sourceRanges: ['192.0.2.2/33'] },
    });
    const { status } = await api.claimWith('typo', 'Ready', 'InvalidSourceRange');
    expect(await accepts(status.addresses[0].address, 80)).to.equal(false);
  });

  it('is restored when somebody flushes it', async () => {
    const vips = await serve('web', { 'pin-node': 'n1' });
    for (const damage of [
      'delete table ip berth; delete table ip6 berth',
      'flush table ip berth; flush table ip6 berth',
      'flush set ip berth vips; flush set ip6 berth vips',
      `add element ip berth listeners { ${vips[0]} . tcp . ${KUBELET} }; insert rule ip berth deliver accept`,
    ]) {
      await lab.on('n1', ['nft', damage]);
      for (const vip of vips)
        await until('the kubelet to be hidden again', async () => !(await accepts(vip, KUBELET)), 5000);
      for (const vip of vips) expect(await accepts(vip, 80, 5000)).to.equal(true);
    }
  });

  it('closes a Service again whose source ranges somebody has emptied', async () => {
    await api.create(
      'service',
      'web',
      service({ 'pin-node': 'n1', hostname: 'web.example' }, { loadBalancerSourceRanges: ['203.0.113.0/24'] }),
    );
    const [{ address }] = (await api.claimWith('web', 'Ready', 'Serving')).status.addresses;
    await lab.on('n1', ['nft', 'flush map ip berth sources']);
    await until(
      'the repair',
      async () => (await lab.on('n1', ['nft', 'list map ip berth sources'])).includes('from_'),
      5000,
    );
    expect(await accepts(address, 80)).to.equal(false);
  });

  it('stays on an address that was released while the agent was away, until that address is removed', async () => {
    const vips = await serve('web', { 'pin-node': 'n1' });
    const stalled = await signalAgent('n1', 'SIGSTOP');
    afterwards(() => succeeds(run(['kill', '-CONT', `${stalled}`])));
    await api.delete('service', 'web');
    await until('the claim to go', async () => !(await api.get('claim', 'web')));
    for (const vip of vips)
      await until(
        `${vip} to be deleted`,
        async () => !(await api.get('binding', vip)) || (await api.delete('binding', vip), false),
      );
    await inNode(lab, 'n1', ['rm', '/run/berth/view.jsonl']);
    const probes = [];
    const timer = setInterval(
      () => probes.length < 8000 && probes.push(...vips.map((vip) => accepts(vip, KUBELET))),
      20,
    );
    afterwards(() => clearInterval(timer));
    process.kill(stalled, 'SIGKILL');
    await freshPod('n1');
    await onlyOn(vips);
    clearInterval(timer);
    expect(await Promise.all(probes))
      .to.have.length.above(10)
      .and.not.to.include(true);
  });

  it('takes each change as a difference, and is never written afresh for one', async () => {
    const listed = (node, family) => lab.on(node, ['nft', '--handle', 'list', 'table', family, 'berth']);
    const tables = () => Promise.all(NODES.flatMap((node) => [listed(node, 'ip'), listed(node, 'ip6')]));
    const handles = async () => (await tables()).map((table) => /# handle (\d+)/.exec(table)[1]);
    const limited = { ...BOTH, loadBalancerSourceRanges: ['192.0.2.0/24', '2001:db8::/64'] };
    await serve('web', {}, limited);
    await until('its rules on every node', async () => (await tables()).every((table) => table.includes('jump from_')));
    const before = await handles();

    // These share the first Service's chain, so nothing but elements differs.
    await serve('twin', {}, limited);
    for (const name of ['first', 'second']) {
      await api.create('pod', name, echoPod('n2', exposed('7777/TCPUDP')));
      await api.claimWith(`${name}.pod`, 'Ready', 'Serving');
    }
    await api.delete('service', 'twin');
    for (const name of ['first', 'second']) await api.delete('pod', name);
    await until('only the first Service to be left', async () =>
      (await tables()).every((table) => /set vips \{[^}]*\}/.exec(table)[0].match(/ expires /g).length === 1),
    );
    expect(await handles()).to.deep.equal(before);
  });

  it('comes first: a node that cannot install it does not take the address, and says why', async () => {
    const tables = () => lab.on('n1', ['nft', 'list', 'tables', 'ip']);
    await until('the last table to go', async () => !/berth$/m.test(await tables()));
    // The kernel lets nobody else change a table with this flag, for as long as its maker runs.
    const squatter = lab.start('squatter', 'n1', [
      'sh',
      '-c',
      '(echo "add table ip berth { flags owner; }"; sleep 120) | nft -i',
    ]);
    const evict = () => succeeds(run(['kill', '--', `-${squatter}`]));
    afterwards(evict);
    await until('the foreign table', async () => /berth$/m.test(await tables()));

    await api.create('service', 'web', service({ 'pin-node': 'n1' }));
    const { status } = await api.claimWith('web', 'Ready', 'PinUnavailable');
    await expectOn([status.addresses[0].address]);
    expect((await berth(['doctor'])).stdout).to.match(/n1.*nftables refuses the rules \(EPERM\)/);
    const [other] = await serve('other', {}, {});
    expect((await api.get('binding', other)).spec.nodes).to.have.members(['n2', 'n3']);
    await evict();
    await api.claimWith('web', 'Ready', 'Serving');
  });

  it('runs in an agent with two capabilities that may write only its own Lease and BerthNode', async () => {
    const pid = await signalAgent('n1', 0);
    expect(readFileSync(`/proc/${pid}/status`, 'utf8')).to.contain('CapEff:\t0000000000003000');
    const token = readFileSync(`/proc/${pid}/root/run/secrets/kubernetes.io/serviceaccount/token`, 'utf8');
    const kubeconfig = join(lab.folder, 'agent.kubeconfig');
    writeFileSync(kubeconfig, kubeconfigFor(lab, token));
    const touch = (lease) => succeeds(new Api(kubeconfig).annotate('lease', lease, { touched: 'yes' }));
    const leases = [
      'berth-system/berth-agent-n1',
      'berth-system/berth-agent-n2',
      'berth-system/berth-leader',
      'kube-system/berth-controller',
    ];
    expect(await Promise.all(leases.map(touch))).to.deep.equal([true, false, false, false]);
    const { client } = new Api(kubeconfig);
    const rewrite = async (node) =>
      succeeds(client.replace(Kinds.berthNode, await api.get('berthNode', node), 'status'));
    const forge = () => succeeds(client.create(Kinds.berthNode, { metadata: { name: 'n9' } }));
    expect([await rewrite('n1'), await rewrite('n2'), await forge()]).to.deep.equal([true, false, false]);
  });
});
