// A server outside the cluster, on the client host, and pods that call it.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect } from 'chai';
import { afterwards } from '../lab/afterwards.ts';
import { BERTH_IMAGE } from '../lab/cluster/cluster.ts';
import { NODES, POD_RANGES } from '../lab/cluster/network.ts';
import { inNode } from '../lab/cluster/node.ts';
import { echoPod } from '../lab/clients/objects.ts';
import { until } from '../lab/shell.ts';
import { api, lab } from './fixture.ts';

export const PARTNER = ['198.51.100.1', '2001:db8:1::1'];
const PORT = 4100;

/** It gives its name on each flow, and again whenever it is asked. */
const CALLER = `const name = require('os').hostname();
  for (const host of ${JSON.stringify(PARTNER)}) {
    const tcp = require('net').connect(${PORT}, host).on('error', () => {}).on('data', () => tcp.write(name));
    tcp.write(name);
    const udp = require('dgram').createSocket(host.includes(':') ? 'udp6' : 'udp4');
    const call = () => udp.send(name, ${PORT}, host);
    const timer = setInterval(call, 500);
    udp.on('message', () => (clearInterval(timer), call()));
  }`;

/** Returns every flow that has reached it, each with its `pod`, where it is `from`, and the `answers` on it so far. */
async function startPartner() {
  const flows = new Map();
  const hear = (key, address, data, send) => {
    const flow = flows.get(key) ?? {
      pod: /^caller-n\d/.exec(data)[0],
      from: address.replace('::ffff:', ''),
      answers: 0,
      send,
    };
    flows.set(key, flow);
    flow.answers++;
  };
  const sockets = [];
  const tcp = createServer((socket) => {
    const send = () => socket.write('who?');
    sockets.push(
      socket.on('error', () => undefined).on('data', (data) => hear(socket, socket.remoteAddress, data, send)),
    );
  });
  await once(tcp.listen(PORT), 'listening');
  const udps = PARTNER.map((host) => {
    const udp = createSocket(host.includes(':') ? 'udp6' : 'udp4').bind(PORT, host);
    return udp.on('message', (data, { address, port }) =>
      hear(`${address} ${port}`, address, data, () => udp.send('who?', port, address)),
    );
  });
  afterwards(() => (sockets.forEach((socket) => socket.destroy()), [tcp, ...udps].forEach((each) => each.close())));
  return () => [...flows.values()];
}

/** Has the nodes hide their pods' addresses from the outside, as most CNIs do. A leaked connection then works. */
export async function masquerade() {
  const rules = ['ip', 'ip6'].map(
    (ip, at) => `${ip} saddr ${POD_RANGES[at]} ${ip} daddr != ${POD_RANGES[at]} masquerade`,
  );
  for (const node of NODES) {
    await lab.on(node, [
      'nft',
      `table inet cni { chain out { type nat hook postrouting priority 100; ${rules.join('; ')}; }; }`,
    ]);
    afterwards(() => lab.on(node, ['nft', 'delete table inet cni']));
  }
}

async function startCallers(nodes = NODES) {
  const spec = {
    containers: [
      {
        name: 'caller',
        image: BERTH_IMAGE,
        command: ['node', '--eval', CALLER],
        resources: { requests: { cpu: '80m' } },
      },
    ],
  };
  for (const node of nodes)
    await api.create('pod', `caller-${node}`, echoPod(node, { labels: { app: 'caller' } }, spec));
}

export async function expectAnswers(flows) {
  const counts = flows.map(({ answers }) => answers);
  const silent = () => flows.filter(({ answers }, index) => answers === counts[index]);
  await until(
    'an answer on each flow',
    () => (silent().forEach(({ send }) => send()), expect(silent()).to.deep.equal([])),
    60_000,
  );
}

/** The caller's image has no ping, so this runs one on its network. */
function pingFrom(node, host) {
  const script = `nsenter --net --target=$(pgrep --full '^node --eval const name') busybox ping -c1 -W1 ${host}`;
  return until(`a ping of ${host}`, () => inNode(lab, node, ['sh', '-c', script]), 20_000);
}

/** Starts a pod on each node, and checks that all they send comes from the addresses. Returns their flows. */
export async function expectEgressFrom(vips) {
  await masquerade();
  const flows = await startPartner();
  await startCallers();
  await until('a TCP and a UDP flow of each pod in each family', () => expect(flows()).to.have.length.at.least(12));
  const expected = NODES.flatMap((node) => [...vips, ...vips].map((vip) => `caller-${node} ${vip}`));
  expect(flows().map(({ pod, from }) => `${pod} ${from}`)).to.have.members(expected);
  await expectAnswers(flows());

  const onlyFromVips = `ip saddr != ${vips[0]} icmp type echo-request drop; ip6 saddr != ${vips[1]} icmpv6 type echo-request drop`;
  await lab.on('client', [
    'nft',
    `table inet partner { chain pings { type filter hook input priority 0; ${onlyFromVips}; }; }`,
  ]);
  afterwards(() => lab.on('client', ['nft', 'delete table inet partner']));
  await Promise.all(NODES.flatMap((node) => PARTNER.map((host) => pingFrom(node, host))));
  return flows();
}
