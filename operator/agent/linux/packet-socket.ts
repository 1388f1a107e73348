import { macText } from './neighbours.ts';
import { BPF, type Instruction, RawSocket } from './socket.ts';

const AF_PACKET = 17;
const ETH_P_ALL = 3;
export const PACKET_OTHERHOST = 3;
const [SOL_PACKET, PACKET_IGNORE_OUTGOING] = [263, 23];
const VLAN_VID_MASK = 0xfff;
const SOCKADDR_LL_BYTES = 20;
const DROP: Instruction = [BPF.return, 0, 0, 0];

export const ETHER_TYPE = { ARP: 0x0806, IPv4: 0x0800, IPv6: 0x86dd } as const;

/** A test that the field at offset `at` has one of `values`. `load` is the BPF opcode that reads the field. */
export type FrameTest = [load: number, at: number, ...values: number[]];

export const hasEtherType = (type: keyof typeof ETHER_TYPE): FrameTest => [BPF.loadShort, 12, ETHER_TYPE[type]];

/** BPF instructions that fall through if all tests pass. If one fails, they jump `skip` instructions past their end. */
function allOf(tests: FrameTest[], skip: number): Instruction[] {
  return tests.reduceRight(
    (rest: Instruction[], [load, at, ...values]): Instruction[] => [
      [load, 0, 0, at],
      ...values.map((value, place): Instruction => {
        const later = values.length - 1 - place;
        return [BPF.jumpIfEqual, later, later === 0 ? rest.length + skip : 0, value];
      }),
      ...rest,
    ],
    [],
  );
}

/** BPF instructions that drop a frame unless it passes all tests of one of the `kinds`. */
export const anyOf = (kinds: FrameTest[][]): Instruction[] =>
  kinds.reduceRight(
    (rest: Instruction[], tests) => [...allOf(tests, 1), [BPF.jump, 0, 0, rest.length], ...rest],
    [DROP],
  );

/**
 * Opens a packet socket for the frames that are meant for this very interface and pass all tests of one of the `kinds`.
 * It is bound to ETH_P_ALL, as the kernel would have to clone each of the node's packets for a socket bound to IP.
 */
export function openPacketSocket(
  index: number,
  kinds: FrameTest[][],
  longestFrame: number,
  way: 'incoming' | 'both ways' = 'incoming',
): RawSocket {
  const socket = new RawSocket(AF_PACKET, 0, longestFrame);
  const address = Buffer.alloc(SOCKADDR_LL_BYTES);
  address.writeUInt16LE(AF_PACKET, 0);
  address.writeUInt16BE(ETH_P_ALL, 2);
  address.writeInt32LE(index, 4);
  try {
    socket.setOption(SOL_PACKET, PACKET_IGNORE_OUTGOING, Number(way === 'incoming'));
    socket.filter([
      ...anyOf(kinds),
      [BPF.loadWord, 0, 0, BPF.packetType],
      [BPF.jumpIfEqual, 4, 0, PACKET_OTHERHOST],
      // A tagged frame is for a VLAN interface on top of this one.
      [BPF.loadWord, 0, 0, BPF.hasVlanTag],
      [BPF.jumpIfEqual, 3, 0, 0],
      [BPF.loadWord, 0, 0, BPF.vlanTag],
      [BPF.jumpIfSet, 0, 1, VLAN_VID_MASK],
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

/** The current MAC of the socket's interface. Undefined if the interface is gone. */
export function macOfSocket(socket: RawSocket): string | undefined {
  const address = socket.address(SOCKADDR_LL_BYTES);
  return address[11] === 6 ? macText(address, 12, 18) : undefined;
}
