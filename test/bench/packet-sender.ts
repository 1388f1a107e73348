// Sends small packets into one port of the switch, many with each system call. `packet-loads.ts` starts it.
import koffi from 'koffi';
import { checksum } from '../../operator/agent/linux/checksum.ts';
import { parseAddress, toHex } from '../../operator/api/values/address.ts';

const [AF_PACKET, SOCK_RAW, SOL_PACKET, PACKET_QDISC_BYPASS] = [17, 3, 263, 20];
const [FRAME_BYTES, BATCH, MMSGHDR_BYTES, IOVEC_BYTES] = [60, 64, 64, 16];
/** Each `syn` has a source of its own, and they outnumber the entries of a conntrack table. The SYNs of `oneClient` have one address. */
const FRAMES = { udp: 1024, syn: 1 << 19, oneClient: 49_984 };

const libc = koffi.load('libc.so.6');
const sendmmsg = libc.func('int sendmmsg(int, void *, uint32_t, int)');
const [port, fromMac] = process.argv.slice(2);
const socket = libc.func('int socket(int, int, int)')(AF_PACKET, SOCK_RAW, 0);
const address = Buffer.alloc(20);
address.writeUInt16LE(AF_PACKET);
address.writeUInt32LE(libc.func('uint32_t if_nametoindex(const char *)')(port), 4);
if (libc.func('int bind(int, void *, uint32_t)')(socket, address, address.length) < 0) throw new Error('bind failed');
libc.func('int setsockopt(int, int, int, void *, uint32_t)')(
  socket,
  SOL_PACKET,
  PACKET_QDISC_BYPASS,
  Uint32Array.of(1),
  4,
);

/** The sources are in 198.19.0.0/16, where no host of the lab is. */
function writeFrame(frame, { kind, toMac }, vip, number) {
  const [protocol, rest] =
    kind === 'udp' ? ['11', `001a0000${'00'.repeat(18)}`] : ['06', '00000001000000005002ffff00000000'];
  frame.write(
    `${`${toMac}${fromMac}`.replaceAll(':', '')}0800450000000000400040${protocol}0000c6130000${vip}00000050${rest}`,
    'hex',
  );
  frame.writeUInt16BE(24 + rest.length / 2, 16);
  frame.writeUInt16BE(kind === 'oneClient' ? 1 : number & 0xffff, 28);
  frame.writeUInt16BE(1024 + (number >> 16) + (number % 50_000), 34);
  frame.writeUInt16BE(checksum(frame.subarray(14, 34)), 24);
  if (kind !== 'udp') frame.writeUInt16BE(checksum(frame.subarray(26, 54), 6 + 20), 50);
}

function prepare(load) {
  const { kind, vip } = load;
  const count = FRAMES[kind];
  const [frames, vectors, headers] = [FRAME_BYTES, IOVEC_BYTES, MMSGHDR_BYTES].map((size) =>
    Buffer.alloc(count * size),
  );
  const [framesAt, vectorsAt, hex] = [koffi.address(frames), koffi.address(vectors), toHex(parseAddress(vip))];
  for (let index = 0; index < count; index++) {
    writeFrame(frames.subarray(index * FRAME_BYTES), load, hex, index);
    vectors.writeBigUInt64LE(framesAt + BigInt(index * FRAME_BYTES), index * IOVEC_BYTES);
    vectors.writeUInt32LE(FRAME_BYTES, index * IOVEC_BYTES + 8);
    headers.writeBigUInt64LE(vectorsAt + BigInt(index * IOVEC_BYTES), index * MMSGHDR_BYTES + 16);
    headers.writeUInt32LE(1, index * MMSGHDR_BYTES + 24);
  }
  return { frames, vectors, headers, count, next: 0 };
}

const prepared = new Map();

process.on('disconnect', () => process.exit());
process.on('message', ({ ms, ...asked }) => {
  const key = JSON.stringify(asked);
  const load = prepared.get(key) ?? prepared.set(key, prepare(asked)).get(key);
  const started = performance.now();
  let packets = 0;
  while (performance.now() - started < ms) {
    const wanted = Math.min(BATCH, load.count - load.next);
    if (sendmmsg(socket, load.headers.subarray(load.next * MMSGHDR_BYTES), wanted, 0) < wanted)
      throw new Error('the port refuses frames');
    load.next = (load.next + wanted) % load.count;
    packets += wanted;
  }
  process.send({ packets, microseconds: (1000 * (performance.now() - started)) / packets });
});
