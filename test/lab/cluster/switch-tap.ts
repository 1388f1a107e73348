/**
 * Runs on the lab's switch, and prints each ARP and neighbour discovery frame that enters a port. With a mode as its
 * argument it also answers: `cache` for the addresses that it has seen, as EVPN does, and `proxy` for all, with its own MAC.
 */
import { execFileSync } from 'node:child_process';
import { ARP_KINDS, readArpFrame } from '../../../operator/agent/linux/arp-frames.ts';
import { checksum } from '../../../operator/agent/linux/checksum.ts';
import { anyOf } from '../../../operator/agent/linux/packet-socket.ts';
import { BPF, RawSocket } from '../../../operator/agent/linux/socket.ts';

const [AF_PACKET, ETH_P_ALL, SOL_PACKET, PACKET_IGNORE_OUTGOING] = [17, 3, 263, 23];
const LONGEST_MS = 30 * 60_000;
const PROXY_MAC = '020000000aaa';
const mode = process.argv[2];

function open(index: number): RawSocket {
  const [socket, address] = [new RawSocket(AF_PACKET, 0, 128), Buffer.alloc(20)];
  address.writeUInt16LE(AF_PACKET, 0);
  address.writeUInt16BE(ETH_P_ALL, 2);
  address.writeInt32LE(index, 4);
  socket.setOption(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
  socket.filter([...anyOf(ARP_KINDS), [BPF.return, 0, 0, 128]]);
  socket.bind(address);
  return socket;
}

function answerTo(question: Buffer, about: string, target: string, mac: string): Buffer {
  const asker = question.toString('hex', 6, 12);
  if (target.length === 8)
    return Buffer.from(`${asker}${mac}08060001080006040002${mac}${target}${asker}${about}`, 'hex');
  const message = `8800000040000000${target}0201${mac}`;
  const frame = Buffer.from(`${asker}${mac}86dd6000000000203aff${target}${about}${message}`, 'hex');
  frame.writeUInt16BE(checksum(frame.subarray(22), 58 + 32), 56);
  return frame;
}

const links = JSON.parse(execFileSync('ip', ['-json', 'link'], { encoding: 'utf8' })) as {
  ifindex: number;
  ifname: string;
}[];
const ports = links.flatMap(({ ifindex, ifname }) =>
  ifname.endsWith('-eth0') ? { host: ifname.slice(0, -5), socket: open(ifindex) } : [],
);
const cache = new Map<string, string>();
console.log('{}');

const wait = RawSocket.waiterFor(ports.map(({ socket }) => socket));
while (performance.now() < LONGEST_MS) {
  wait(1000);
  for (const { host, socket } of ports) {
    for (let bytes; (bytes = socket.receive());) {
      const frame = readArpFrame(bytes);
      if (!frame) continue;
      const { family, kind, about, target = '', mac } = frame;
      const isProbe = kind === 'question' && /^0+$/.test(about);
      console.log(JSON.stringify({ at: Date.now(), host, family, kind, isProbe, target }));
      const own = mac.replaceAll(':', '');
      if (!isProbe) cache.set(about, own);
      // A router answers for the addresses that no host of the segment has.
      const answer = mode === 'cache' ? cache.get(target) : mode === 'proxy' && !cache.has(target) && PROXY_MAC;
      if (kind === 'question' && answer && answer !== own) socket.send(answerTo(bytes, about, target, answer));
    }
  }
}
