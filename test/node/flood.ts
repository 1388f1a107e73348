// Sends datagrams as fast as one process can.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterwards } from '../lab/afterwards.ts';

const LONGEST_MS = 60_000;
const PROGRAM = `
  const [port, ...hosts] = process.argv.slice(1);
  const datagram = Buffer.alloc(8);
  for (const host of hosts) {
    const socket = require('node:dgram').createSocket(host.includes(':') ? 'udp6' : 'udp4').on('error', () => {});
    const send = () => {
      for (let count = 0; count < 1000; count++) socket.send(datagram);
      setImmediate(send);
    };
    socket.connect(Number(port), host, () => (console.log('sending'), send()));
  }`;

/** The flood lasts until the test ends, and a minute at most. */
export async function flood(hosts, port) {
  const child = spawn(process.execPath, ['--eval', PROGRAM, port, ...hosts], { timeout: LONGEST_MS });
  afterwards(() => child.kill());
  await once(child.stdout, 'data');
}
