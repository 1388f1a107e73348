// What other sites, clients next door and whoever reads the BgpPeer get from a routed pool.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { api, BOTH, lab, serve, useCluster } from '../e2e/fixture.ts';
import { peersFor, routePool } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { diagnosed } from '../lab/clients/cli.ts';
import { askFrom, echoCommand } from '../lab/clients/traffic.ts';
import { addHost, cut, FAR, ipv4Of, mend } from '../lab/cluster/network.ts';
import { ASN } from '../lab/cluster/router.ts';
import { until } from '../lab/shell.ts';

const soon = (what, check) => until(what, check, 60_000);

describe('the neighbours of a routed pool', () => {
  useCluster();

  it("serve the cluster's own pods and nodes from another site, while a Service has no pod here", async () => {
    await routePool();
    const server = lab.start('other-site', 'far', echoCommand('serve'));
    afterwards(() => process.kill(server));
    const spec = { ...BOTH, ports: [{ port: 7777 }] };
    const modes = {
      nat: { forwarding: 'NAT' },
      direct: { forwarding: 'Direct' },
      proxy: { 'stickiness-method': 'SourceBased' },
    };
    for (const [name, annotations] of Object.entries(modes)) {
      const vips = await serve(name, annotations, spec);
      for (const [index, via] of Object.values(FAR).entries()) {
        await lab.ip('far', `address add ${vips[index]} dev lo`);
        await lab.ip('client', `route add ${vips[index]} via ${via} metric 2000`);
        afterwards(() =>
          Promise.all([
            lab.ip('client', `route delete ${vips[index]} metric 2000`),
            lab.ip('far', 'address flush dev lo scope global'),
          ]),
        );
      }
      for (const app of ['none', 'echo']) {
        await api.patch('service', name, { spec: { selector: { app } } });
        for (const vip of vips)
          for (const client of ['n1', 'pod/echo-n2'])
            await soon(
              `${client} to reach ${name} at ${vip}`,
              async () =>
                (await askFrom(lab, client, ['tcp', vip, 7777], 1000)).pod.startsWith('echo-') === (app === 'echo'),
            );
      }
    }
  });

  it('are told by an Event for how long a session was down, and of no other cause', async () => {
    await routePool({}, { bfd: { multiplier: 5 } });
    const peer = await api.get('bgpPeer', peersFor()[0].name);
    await cut(lab, 'n2');
    await sleep(11_000);
    await mend(lab, 'n2');
    const [, seconds] = /the session of n2 was down for (\d+) s/.exec(await api.eventOn(peer, 'SessionRestored'));
    expect(Number(seconds)).to.be.at.least(8);
    expect(await lab.kubectl('get', 'events', '--all-namespaces')).to.not.match(/accept the node's BFD|answer BFD/);
  });

  it('are told when a pool asks for prepending on an iBGP session', async () => {
    const router = await routePool({ bgp: [{ prepend: 2 }] });
    await router.bgp(`neighbor nodes remote-as ${ASN.router}`);
    for (const { name } of peersFor()) await api.patch('bgpPeer', name, { spec: { localAsn: ASN.router } });
    const note = 'pool lan asks for prepending, which iBGP does not carry';
    await soon('the note', async () =>
      (await api.peerWith(peersFor()[0].name, 'Established')).status.conditions[0].message.includes(note),
    );
    expect((await diagnosed('BGP pools')).message).to.contain(note);
  });

  it("learn from the doctor why a client on the nodes' subnet gets no answer through a router that tracks connections", async () => {
    await routePool({ addresses: ['203.0.113.0/25'] });
    afterwards(await addHost(lab, 'desk', ['192.0.2.9/24']));
    await lab.ip('desk', `route add default via ${ipv4Of('client')}`);
    const chains =
      'chain through { type filter hook forward priority 0; ct state invalid drop; }; chain out { type filter hook output priority 0; icmp type redirect drop; }';
    await lab.on('client', ['nft', `table ip stateful { ${chains}; }`]);
    afterwards(() => lab.on('client', ['nft', 'delete table ip stateful']));
    const doctor = `${process.execPath} dist/berth.cjs doctor --live --timeout=10s || true`;
    expect(await lab.on('desk', ['sh', '-c', doctor], { timeoutMs: 170_000 })).to.match(
      /Live: NAT +this machine is on the nodes' subnet/,
    );
  });
});
