import { macText } from './neighbours.ts';
import { BPF, type Instruction, RawSocket } from './socket.ts';

const AF_PACKET = 17;
const PACKET_OTHERHOST = 3;
const ADDRESS_BYTES = 20;
const DROP: Instruction = [BPF.return, 0, 0, 0];

/** A part of a filter. */
export const dropUnless = (load: number, at: number, ...values: number[]): Instruction[] => [
  [load, 0, 0, at],
  ...values.map((value, place): Instruction => [BPF.jumpIfEqual, values.length - place, 0, value]),
  DROP,
];

/** For the frames of one type that are meant for this very interface, and that pass the tests. */
export function openPacketSocket(
  index: number,
  etherType: number,
  tests: Instruction[],
  longestFrame: number,
): RawSocket {
  const socket = new RawSocket(AF_PACKET, 0, longestFrame);
  const address = Buffer.alloc(ADDRESS_BYTES);
  address.writeUInt16LE(AF_PACKET, 0);
  address.writeUInt16BE(etherType, 2);
  address.writeInt32LE(index, 4);
  try {
    socket.filter([
      ...tests,
      ...dropUnless(BPF.loadWord, BPF.interface, index),
      [BPF.loadWord, 0, 0, BPF.packetType],
      [BPF.jumpIfEqual, 0, 1, PACKET_OTHERHOST],
      DROP,
      [BPF.return, 0, 0, longestFrame],
    ]);
    socket.bind(address);
  } catch (error) {
    socket.close();
    throw error;
  }
  return socket;
}

/** The MAC that the socket's interface has now. Nothing if the interface is gone. */
export function macOfSocket(socket: RawSocket): string | undefined {
  const address = socket.address(ADDRESS_BYTES);
  return address[11] === 6 ? macText(address.subarray(12, 18)) : undefined;
}
