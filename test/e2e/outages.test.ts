import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { API_PORT } from '../lab/cluster/control-plane.ts';
import { NODES } from '../lab/cluster/network.ts';
import { agentPid } from '../lab/cluster/node.ts';
import { service } from '../lab/clients/objects.ts';
import { succeeds, until } from '../lab/shell.ts';
import { ask } from '../lab/clients/traffic.ts';
import { api, BEHIND_N3, lab, onlyOn, restarts, serve, useCluster } from './fixture.ts';

describe('cut off from the API server', () => {
  useCluster();

  it("a standby's stale view never serves a released address to its next owner's clients", async () => {
    const sticky = { 'stickiness-method': 'SourceBased', addresses: '192.0.2.140' };
    const [vip] = await serve('old', sticky, { selector: { app: 'echo', node: 'n1' } }, 'n1');
    const chain = `chain input { type filter hook input priority 0; tcp sport ${API_PORT} drop; }`;
    await lab.on('n2', ['nft', '-f', '-'], { input: `table ip hole {\n${chain}\n}\n` });
    const reconnect = () => succeeds(lab.on('n2', ['nft', 'delete', 'table', 'ip', 'hole']));
    afterwards(reconnect);
    await api.delete('service', 'old');
    await onlyOn([vip], 'n2');

    await api.create('service', 'named', service(sticky, { selector: BEHIND_N3.selector }));
    expect(
      await serve(
        'unnamed',
        { 'stickiness-method': 'SourceBased', 'pin-node': 'n3' },
        { selector: BEHIND_N3.selector },
      ),
    ).not.to.include(vip);
    expect(await api.vipsOf('named')).to.deep.equal([]);
    await reconnect();
    await until('the address', async () => expect(await api.vipsOf('named')).to.deep.equal([vip]));
    expect((await until('an answer', () => ask('tcp', vip, 80, 'who?', 300))).pod).to.equal('echo-n3');
  });

  it('controllers and agents whose connections are black-holed make new ones, and catch up', async () => {
    const gone = await serve('gone');
    const before = await restarts();
    const peers = [];
    for (const node of NODES) {
      const sockets = (await lab.on(node, ['ss', '-Htnp'])).split('\n');
      const pid = await agentPid(lab, node);
      peers.push(...sockets.filter((line) => line.includes(`pid=${pid},`)).map((line) => line.split(/\s+/)[3]));
    }
    // A CNI may masquerade the controllers' connections, and conntrack knows as what.
    for (const { spec, status } of await api.list('pod', 'app.kubernetes.io/component=controller')) {
      const filter = ['-p', 'tcp', '-s', status.podIP, '--reply-port-src', `${API_PORT}`, '--state', 'ESTABLISHED'];
      const flows = await lab.on(spec.nodeName, ['conntrack', '-L', ...filter]);
      peers.push(
        ...[...flows.matchAll(new RegExp(`dst=(\\S+) sport=${API_PORT} dport=(\\d+)`, 'g'))].map(
          ([, ip, port]) => `${ip}:${port}`,
        ),
      );
    }
    expect(peers.length).to.be.above(15);

    const elements = peers.map((peer) => peer.replace(':', ' . ')).join(', ');
    const chain = (hook, rule) =>
      `chain ${hook} { type filter hook ${hook} priority 0; ${rule} { ${elements} } drop; }`;
    const input = `table ip hole {\n${chain('input', 'ip saddr . tcp sport')}\n${chain('output', 'ip daddr . tcp dport')}\n}\n`;
    await lab.on('cp', ['nft', '-f', '-'], { input });
    afterwards(() => lab.on('cp', ['nft', 'delete', 'table', 'ip', 'hole']));

    await api.delete('service', 'gone');
    await serve('new', { addresses: '192.0.2.140, 2001:db8::140' });
    await onlyOn(gone);
    expect(await restarts()).to.deep.equal(before);
  });
});
