// Sends datagrams as fast as one process can.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { afterwards } from '../lab/afterwards.ts';

const LONGEST_MS = 60_000;
const PROGRAM = `
  const [host, port] = process.argv.slice(1);
  const socket = require('node:dgram').createSocket(host.includes(':') ? 'udp6' : 'udp4').on('error', () => {});
  const datagram = Buffer.alloc(8);
  const send = () => {
    for (let count = 0; count < 1000; count++) socket.send(datagram);
    setImmediate(send);
  };
  socket.connect(Number(port), host, () => (console.log('sending'), send()));`;

/** The flood lasts until the test ends, and a minute at most. */
export async function flood(host, port) {
  const child = spawn(process.execPath, ['--eval', PROGRAM, host, port], { timeout: LONGEST_MS });
  afterwards(() => child.kill());
  await once(child.stdout, 'data');
}
