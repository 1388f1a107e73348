// Round-trip time and packets a second, to the echo server over UDP.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { median } from './report.ts';

const ROUNDS = 15;
const ROUND_MS = 300;
const IN_FLIGHT = 32;

/** Keeps this many packets under way, each over the next flow. Returns the replies and the last round-trip times. */
async function circulate(sockets, inFlight) {
  const times = [];
  let [next, sentAt] = [0, 0];
  const send = () => {
    sentAt = performance.now();
    sockets[next++ % sockets.length].send('ping');
  };
  const take = () => (times.push(performance.now() - sentAt), send());
  for (const socket of sockets) socket.on('message', take);
  for (let count = 0; count < inFlight; count++) send();
  await sleep(ROUND_MS);
  for (const socket of sockets) socket.off('message', take);
  await sleep(20);
  return times;
}

/** Takes the targets in turns, so that noise falls on all alike. Returns each one's medians. */
export async function measurePaths(targets, flows) {
  const paths = [];
  for (const { address, port } of targets) {
    const sockets = Array.from({ length: flows }, () => createSocket('udp4'));
    await Promise.all(sockets.map((socket) => once((socket.connect(port, address), socket), 'connect')));
    await circulate(sockets, IN_FLIGHT);
    paths.push({ sockets, trips: [], rates: [] });
  }
  for (let round = 0; round < ROUNDS; round++) {
    for (const { sockets, trips, rates } of paths) {
      trips.push(median(await circulate(sockets, 1)) * 1000);
      rates.push(((await circulate(sockets, IN_FLIGHT)).length * 1000) / ROUND_MS);
    }
  }
  for (const { sockets } of paths) for (const socket of sockets) socket.close();
  return paths.map(({ trips, rates }) => ({ microseconds: median(trips), perSecond: median(rates) }));
}
