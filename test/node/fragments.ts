// Sends a datagram to the echo server in fragments of its own making, as the kernel would send them only in order.
import { randomBytes } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { checksum } from '../../operator/agent/linux/checksum.ts';
import { openPacketSocket } from '../../operator/agent/linux/packet-socket.ts';
import { parseAddress, toHex } from '../../operator/api/values/address.ts';
import { macOf, ownAddress } from '../lab/cluster/network.ts';
import { lab, linkNamed } from './fixture.ts';

const [TEXT_BYTES, FRAGMENT_BYTES, UDP] = [3000, 1200, 17];
const hex = (value) => value.toString(16).padStart(4, '0');
const bytes = (...parts) => Buffer.from(parts.join(''), 'hex');

function headerOf(isIpv6, addresses, id, offset, length, isLast) {
  if (isIpv6) return bytes('60000000', hex(length + 8), '2c40', addresses, '1100', hex(offset | !isLast), '0000', id);
  const header = bytes('4500', hex(length + 20), id, hex((offset / 8) | (!isLast << 13)), '40110000', addresses);
  header.writeUInt16BE(checksum(header), 10);
  return header;
}

/** `order` has the numbers of the three fragments. Returns the reply. */
export async function sendFragments(node, vip, port, order) {
  const [isIpv6, link, id] = [vip.includes(':'), await linkNamed('eth0'), randomBytes(2).toString('hex')];
  const [socket, wire] = [createSocket(isIpv6 ? 'udp6' : 'udp4'), openPacketSocket(link.index, [], 64)];
  try {
    await once(socket.bind(0), 'listening');
    const addresses = [ownAddress('client', vip), vip].map((text) => toHex(parseAddress(text))).join('');
    const datagram = bytes(hex(socket.address().port), hex(port), hex(TEXT_BYTES + 8), '0000', '78'.repeat(TEXT_BYTES));
    datagram.writeUInt16BE(checksum(Buffer.concat([bytes(addresses), datagram]), UDP + datagram.length) || 0xffff, 6);
    const ethernet = bytes(`${await macOf(lab, node)}${link.mac}`.replaceAll(':', ''), isIpv6 ? '86dd' : '0800');
    for (const offset of order.map((number) => number * FRAGMENT_BYTES)) {
      const part = datagram.subarray(offset, offset + FRAGMENT_BYTES);
      const header = headerOf(isIpv6, addresses, id, offset, part.length, offset + part.length === datagram.length);
      wire.send(Buffer.concat([ethernet, header, part]));
    }
    return JSON.parse((await once(socket, 'message', { signal: AbortSignal.timeout(3000) }))[0]);
  } finally {
    socket.close();
    wire.close();
  }
}
