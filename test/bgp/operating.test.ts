// Upgrades, passwords and failures of Berth's own parts, under BGP.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { ECHOES, expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import { api, freshPod, lab, serve, signalAgent, useCluster } from '../e2e/fixture.ts';
import { peersFor, recordRoutes, routedTo, routePool, startRouter } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { berth } from '../lab/clients/cli.ts';
import { echoPod } from '../lab/clients/objects.ts';
import { ask } from '../lab/clients/traffic.ts';
import { writesOfBerth } from '../lab/cluster/audit.ts';
import { BERTH_IMAGE } from '../lab/cluster/cluster.ts';
import { ipv4Of, NODES } from '../lab/cluster/network.ts';
import { kubeletPid, pidsOf } from '../lab/cluster/node.ts';
import { ASN } from '../lab/cluster/router.ts';
import { until } from '../lab/shell.ts';

const inBerth = (...args) => lab.kubectl('--namespace=berth-system', ...args);

describe('a cluster with BGP', () => {
  useCluster();

  it("leaves the router's table as it is while the agents and BIRD are upgraded", async () => {
    const frr = await routePool({ serviceForwarding: 'Direct', bgp: [{ med: 5 }] }, { bfd: { multiplier: 5 } });
    const vips = await serve('web');
    const proxied = await serve('sticky', { 'stickiness-method': 'SourceBased' });
    await routedTo(frr, [...vips, ...proxied]);
    await servedBy(vips, ECHOES);
    // The router's own IPv6 connections change their next hop whenever any route is rewritten, which only Direct survives.
    const flows = await openFlows([...vips, proxied[0]], ['tcp']);
    const changes = recordRoutes([...vips, ...proxied]);
    const sets = ['daemonset/berth-agent', 'daemonset/berth-bgp'];
    await inBerth('rollout', 'restart', ...sets);
    for (const set of sets) await inBerth('rollout', 'status', set, '--timeout=180s');
    for (const { name } of peersFor()) await api.peerWith(name, 'Established');
    const fresh = async () => Object.values(await frr.paths(vips[0])).filter(({ stale }) => !stale);
    await until('fresh routes', async () => (await fresh()).length === NODES.length);
    expect(changes()).to.deep.equal([]);
    await expectIntact(flows);
  });

  it('writes nothing that every node hears of, but the VipBinding, when a Service comes and goes', async () => {
    const frr = await routePool();
    await routedTo(frr, await serve('first'));
    await sleep(3000);
    const before = writesOfBerth(lab).length;
    await routedTo(frr, await serve('web'));
    await api.delete('service', 'web');
    await until('the VipBindings to go', async () => (await api.list('binding')).length === 2);
    expect(
      writesOfBerth(lab)
        .slice(before)
        .filter((write) => / (berthnodes|bgppeers)/.test(write)),
    ).to.deep.equal([]);
  });

  it("withdraws a dead agent's routes while its guard lasts, and those of a BIRD that is shut down at once", async () => {
    const frr = await routePool();
    const vips = await serve('web');
    await routedTo(frr, vips);
    const kubelet = await kubeletPid(lab, 'n2');
    process.kill(kubelet, 'SIGSTOP');
    afterwards(() => (process.kill(kubelet, 'SIGCONT'), freshPod('n2')));
    await signalAgent('n2', 'SIGKILL');
    await routedTo(frr, vips, ['n1', 'n3']);
    expect(await lab.on('n2', ['nft', 'list', 'set', 'ip', 'berth', 'vips'])).to.contain(vips[0]);

    const changes = recordRoutes(vips);
    process.kill((await pidsOf(lab, 'n3', 'bird', '-f'))[0], 'SIGTERM');
    await until('a withdrawal', () => changes().length > 0, 20_000);
    await routedTo(frr, vips, ['n1', 'n3']);
  });

  it('follows a password in a Secret, shows it nowhere, and never goes without it', async () => {
    const frr = await startRouter();
    const setPassword = (password) =>
      lab.apply(
        JSON.stringify({
          apiVersion: 'v1',
          kind: 'Secret',
          metadata: { name: 'md5', namespace: 'berth-system' },
          stringData: { password },
        }),
        '--server-side',
      );
    afterwards(() => inBerth('delete', 'secret', 'md5', '--ignore-not-found'));
    const [signed, plain] = peersFor();
    await api.create('bgpPeer', signed.name, { spec: { ...signed.spec, passwordSecret: 'md5' } });
    await api.create('bgpPeer', plain.name, { spec: plain.spec });
    await api.peerWith(plain.name, 'Established');
    expect((await api.peerWith(signed.name, 'PasswordUnavailable')).status.summary.sessions).to.equal('0/3');
    const sessionsOf = async (mark) =>
      Object.entries(await frr.neighbours()).flatMap(([address, each]) =>
        address.includes(mark) ? each.bgpTimerUpEstablishedEpoch : [],
      );
    const before = await sessionsOf(':');
    expect(await sessionsOf('.')).to.deep.equal([]);

    const onRouter = (password) =>
      frr.bgp(
        ...NODES.flatMap((node) =>
          [`remote-as ${ASN.nodes}`, `password ${password}`].map((line) => `neighbor ${ipv4Of(node)} ${line}`),
        ),
      );
    await onRouter('first-word');
    await setPassword('first-word\n');
    await api.peerWith(signed.name, 'Established');
    await setPassword('second-word');
    await api.peerWith(signed.name, 'SessionDown');
    await onRouter('second-word');
    await api.peerWith(signed.name, 'Established');
    await inBerth('delete', 'secret', 'md5');
    expect((await api.peerWith(signed.name, 'PasswordUnavailable')).status.summary.sessions).to.equal('3/3');
    const after = await sessionsOf(':');
    expect([before.length, after.length]).to.deep.equal([NODES.length, NODES.length]);
    after.forEach((since, index) => expect(since).to.be.closeTo(before[index], 1));

    const shown = [
      await lab.kubectl('get', 'bgppeers,berthnodes,events', '--all-namespaces', '--output=yaml'),
      await inBerth('logs', '--selector=app.kubernetes.io/name=berth', '--tail=-1'),
    ];
    expect(shown.join())
      .to.contain('PasswordUnavailable')
      .and.not.to.match(/(first|second)-word/);
  });

  it("announces the control plane's address from static pods", async () => {
    const [frr, vip] = [await startRouter(), '203.0.113.200'];
    const flags = [
      `--address=${vip}`,
      `--peers=${NODES.map(ipv4Of).join()}`,
      '--ports=6443:7777',
      `--image=${BERTH_IMAGE}`,
    ];
    const bgp = [`--bgp-peers=${ipv4Of('client')}`, `--asn=${ASN.router}`, `--local-asn=${ASN.nodes}`];
    const { stdout } = await berth(['manifest', 'control-plane', ...flags, ...bgp]);
    for (const node of NODES) {
      const file = join(lab.folder, node, 'manifests/berth.yaml');
      await api.create('pod', `host-${node}`, echoPod(node, {}, { hostNetwork: true }));
      writeFileSync(file, stdout);
      afterwards(async () => {
        rmSync(file);
        await until(
          'the static agent to end',
          async () => (await pidsOf(lab, node, '--state-dir=/run/berth-static')).length === 0,
        );
      });
    }
    await routedTo(frr, [vip]);
    for (let times = 0; times < 12; times++) await until('an answer', () => ask('tcp', vip, 6443), 20_000);
    expect(await lab.on('n1', ['ip', 'address', 'show', 'eth0'])).not.to.contain(vip);
  });
});
