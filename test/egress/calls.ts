// Pods that call a partner again and again from the moment they start, and the partner's log of those calls.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { masquerade, PARTNER } from '../e2e/partner.ts';
import { afterwards } from '../lab/afterwards.ts';
import { echoPod } from '../lab/clients/objects.ts';
import { BERTH_IMAGE } from '../lab/cluster/cluster.ts';
import { BUSYBOX_IMAGE } from '../lab/install/archives.ts';

/** A node has about 1,000 source ports for each. */
const PORTS = Array.from({ length: 10 }, (_, index) => 4200 + index);
const resources = { requests: { cpu: '80m' } };

/** Returns the list that it adds each call to, with the `pod` that gave its name, and the address and `port` that it came `from`. */
export async function logCalls() {
  await masquerade();
  const calls = [];
  const note = (data, address, port) => {
    const [pod, ...words] = String(data).trim().split(' ');
    calls.push({ pod, said: words.join(' '), from: address.replace('::ffff:', ''), port, at: performance.now() });
  };
  const answer = (socket) =>
    socket
      .on('error', () => undefined)
      .once('data', (data) => (note(data, socket.remoteAddress, socket.remotePort), socket.end()));
  const servers = PORTS.map((port) => createServer(answer).listen(port));
  const udp = createSocket('udp4').bind(PORTS[0], PARTNER[0]);
  udp.on('message', (data, { address, port }) => (note(data, address, port), udp.send('answered', port, address)));
  await Promise.all([...servers, udp].map((server) => once(server, 'listening')));
  afterwards(() => [...servers, udp].forEach((server) => server.close()));
  return calls;
}

/** It starts within milliseconds, and is deaf to SIGTERM. Each call says how many segments the pod has sent again so far. */
export function caller(node, metadata, { hosts = PARTNER, pause = 0.2, ...spec } = {}) {
  const again = `$(awk '/^Tcp: [0-9]/ { print $13 }' /proc/net/snmp)`;
  const call = `echo $HOSTNAME ${again} | timeout 8 nc -w 4 $host $((${PORTS[0]} + round % ${PORTS.length}))`;
  const script = `for round in $(seq 3000); do for host in ${hosts.join(' ')}; do ${call}; done; sleep ${pause}; done`;
  const containers = [{ name: 'caller', image: BUSYBOX_IMAGE, command: ['sh', '-c', script], resources }];
  return echoPod(node, metadata, { containers, ...spec });
}

/** It sends datagrams from a port that it serves, and says so once the partner's own answer has reached it there. */
export function registrant(node, metadata, port) {
  const script = `const [socket, name] = [require('dgram').createSocket('udp4').bind(${port}), require('os').hostname()];
    let said = 'unanswered';
    socket.on('message', (data, { address }) => address === '${PARTNER[0]}' && (said = data));
    const call = () => socket.send(name + ' ' + said, ${PORTS[0]}, '${PARTNER[0]}');
    call();
    setInterval(call, 300)`;
  const ports = [{ name: 'main', protocol: 'UDP', containerPort: port }];
  return echoPod(node, metadata, {
    containers: [{ name: 'main', image: BERTH_IMAGE, command: ['node', '--eval', script], ports, resources }],
  });
}
