// The tunnel between n1 and n2 in one rack, and n3 in another.
import { createSocket } from 'node:dgram';
import { expect } from 'chai';
import { TUNNEL } from '../../operator/core/forwarding/tunnel.ts';
import { ECHOES, expectIntact, openFlows, servedBy } from '../e2e/backends.ts';
import { api, evictedBy, freshPod, lab, serve, setForwarding, signalAgent, useCluster } from '../e2e/fixture.ts';
import { routedTo, routePool } from '../e2e/routing.ts';
import { afterwards } from '../lab/afterwards.ts';
import { ipv4Of, NODES } from '../lab/cluster/network.ts';
import { succeeds, until } from '../lab/shell.ts';

const hasTunnel = (node) => succeeds(lab.ip(node, `link show ${TUNNEL.name}`));
const linkOf = async (node) =>
  JSON.parse(await lab.on(node, ['ip', '-json', '-stats', 'link', 'show', TUNNEL.name]))[0];

describe('the tunnel between racks', () => {
  useCluster();

  it('exists only while it is used, outlasts an agent, and returns when it is deleted', async () => {
    const frr = await routePool({ serviceForwarding: 'Direct' });
    expect(await hasTunnel('n1')).to.equal(false);
    const vips = await serve('web');
    await routedTo(frr, vips);
    await servedBy(vips, ECHOES);
    const flows = await openFlows(vips, ['tcp', 'udp']);
    await freshPod('n3');
    await expectIntact(flows);
    await lab.ip('n3', `link delete ${TUNNEL.name}`);
    await until('a new tunnel', () => hasTunnel('n3'));
    await servedBy(vips, ECHOES);
    await api.delete('service', 'web');
    for (const node of NODES) await until('the tunnel to go', async () => !(await hasTunnel(node)));
  });

  it('carries heartbeats, which find a node dead that does not forward or has lost one family of rules', async () => {
    const frr = await routePool({ serviceForwarding: 'Direct' });
    const vips = await serve('web');
    await routedTo(frr, vips);
    await servedBy(vips, ECHOES);
    const evicts = (count) => until(`${count} evicted`, async () => (await evictedBy('n1')) === count);
    await setForwarding('n3', false);
    await evicts(1);
    await setForwarding('n3', true);
    await evicts(0);
    for (const table of ['ip', 'ip6']) {
      const stalled = await signalAgent('n3', 'SIGSTOP');
      afterwards(() => process.kill(stalled, 'SIGCONT'));
      await lab.on('n3', ['nft', `delete table ${table} berth`]);
      await evicts(1);
      process.kill(stalled, 'SIGCONT');
      await evicts(0);
    }
    await servedBy(vips, ECHOES);
  });

  it('takes packets only from nodes, and from those only what is declared', async () => {
    await routePool({ serviceForwarding: 'Direct' });
    const [vip] = await serve('web');
    await servedBy([vip], ECHOES);
    const server = (await api.get('pod', 'echo-n3')).status.podIP;
    const socket = createSocket('udp4').bind(4000);
    afterwards(() => socket.close());
    const answered = new Set();
    socket.on('message', (reply) => answered.add(JSON.parse(reply).text));

    // A datagram from this host, in a frame for n3's end of the tunnel.
    const mac = (await linkOf('n3')).address.replaceAll(':', '');
    const hex = (address) => Buffer.from(address.split('.').map(Number)).toString('hex');
    const word = (value) => value.toString(16).padStart(4, '0');
    const frameOf = (to, port, text) => {
      const head = (sum) => `4500${word(28 + text.length)}000000004011${sum}${hex(ipv4Of('client'))}${hex(to)}`;
      const sum = head('0000')
        .match(/..../g)
        .reduce((total, each) => total + parseInt(each, 16), 0);
      const udp = `${word(4000)}${word(port)}${word(8 + text.length)}0000${Buffer.from(text).toString('hex')}`;
      return `0800000000${word(TUNNEL.vni)}00${mac}0200000000990800${head(word(~((sum & 0xffff) + (sum >> 16)) & 0xffff))}${udp}`;
    };
    const sender = `const [frame, port, host] = process.argv.slice(1), socket = require('dgram').createSocket('udp4');
      socket.send(Buffer.from(frame, 'hex'), +port, host, () => socket.close())`;
    const send = (from, ...frame) => {
      const command = ['node', '--eval', sender, frameOf(...frame), `${TUNNEL.port}`, ipv4Of('n3')];
      return from.startsWith('pod/') ? lab.kubectl('exec', from, '--', ...command) : lab.on(from, command);
    };
    await lab.on('n1', [
      'nft',
      `add table ip cni; add chain ip cni out { type nat hook postrouting priority 100; }; add rule ip cni out udp dport ${TUNNEL.port} masquerade`,
    ]);
    afterwards(() => lab.on('n1', ['nft', 'delete table ip cni']));
    await send('far', vip, 80, 'outsider');
    await send('pod/echo-n1', vip, 80, 'pod');
    await send('n1', server, 7777, 'not a VIP');
    await send('n1', vip, 7777, 'undeclared');
    await send('n1', vip, 80, 'declared');
    await until('an answer', () => answered.has('declared'), 10_000);
    expect([...answered]).to.deep.equal(['declared']);
  });
});
