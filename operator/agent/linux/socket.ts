import { getSystemErrorName, promisify } from 'node:util';
import koffi from 'koffi';
import { sleep } from '../../lib/waiting.ts';

const SOCK_RAW_NONBLOCK_CLOEXEC = 3 | 0o4000 | 0o2000000;
const POLLIN = 1;
const SOL_SOCKET = 1;
const SO_ATTACH_FILTER = 26;
const SO_RCVBUFFORCE = 33;
const SO_SNDBUFFORCE = 32;
/** Room for the frames of several thousand addresses that move at once. */
const BUFFER_BYTES = 4 << 20;
/** `watch` pauses this long after each callback, so that a burst of messages is handled together. */
const WATCH_PAUSE_MS = 20;
const LONGEST_KEPT_VIEW = 128;
const EFD_CLOEXEC = 0o2000000;

const library = koffi.load('libc.so.6');
const filterProgram = koffi.struct({ length: 'uint16_t', instructions: 'void *' });
const send = library.func('long send(int, void *, size_t, int)');
const recv = library.func('long recv(int, void *, size_t, int)');
const poll = library.func('int poll(void *, unsigned long, int)');
type Poll<T> = (fds: Int32Array, count: number, ms: number) => T;
type Transfer<T> = (fd: number, data: Buffer, length: number, flags: number) => T;
const libc = {
  sendAsync: promisify(send.async) as Transfer<Promise<number>>,
  recvAsync: promisify(recv.async) as Transfer<Promise<number>>,
  getsockname: library.func('int getsockname(int, void *, void *)') as (...args: unknown[]) => number,
  socket: library.func('int socket(int, int, int)') as (domain: number, type: number, protocol: number) => number,
  bind: library.func('int bind(int, void *, uint32_t)') as (fd: number, address: Buffer, length: number) => number,
  send: send as Transfer<number>,
  recv: recv as Transfer<number>,
  poll: poll as Poll<number>,
  pollAsync: promisify(poll.async) as Poll<Promise<number>>,
  eventfd: library.func('int eventfd(unsigned int, int)') as (count: number, flags: number) => number,
  eventfdWrite: library.func('int eventfd_write(int, uint64_t)') as (fd: number, count: number) => number,
  close: library.func('int close(int)') as (fd: number) => number,
  setOption: library.func('int setsockopt(int, int, int, void *, uint32_t)') as (...args: unknown[]) => number,
  setFilter: library.func('setsockopt', 'int', ['int', 'int', 'int', koffi.pointer(filterProgram), 'uint32_t']) as (
    ...args: unknown[]
  ) => number,
};

/** A classic BPF instruction: code, jump if true, jump if false, constant. */
export type Instruction = [number, number, number, number];

export const BPF = {
  loadWord: 0x20,
  loadShort: 0x28,
  loadByte: 0x30,
  jump: 0x05,
  jumpIfEqual: 0x15,
  jumpIfSet: 0x45,
  return: 0x06,
  packetType: -0x1000 + 4,
  vlanTag: -0x1000 + 44,
  hasVlanTag: -0x1000 + 48,
};

function checked(call: string, result: number): number {
  if (result < 0) throw new Error(`${call} failed: ${getSystemErrorName(-koffi.errno())}`);
  return result;
}

/** A non-blocking raw socket, of a kind that Node.js has no module for. */
export class RawSocket {
  readonly #fd: number;
  readonly #receiveBuffer: Buffer;
  /** Cached views of the receive buffer, by length. Making a view costs more than receiving a heartbeat. */
  readonly #views: Buffer[] = [];

  constructor(domain: number, protocol: number, longestMessage: number) {
    this.#fd = checked(
      'opening a raw socket (it needs NET_RAW and NET_ADMIN)',
      libc.socket(domain, SOCK_RAW_NONBLOCK_CLOEXEC, protocol),
    );
    this.#receiveBuffer = Buffer.alloc(longestMessage);
    for (const option of [SO_RCVBUFFORCE, SO_SNDBUFFORCE]) this.setOption(SOL_SOCKET, option, BUFFER_BYTES);
  }

  setOption(level: number, option: number, value: number): void {
    libc.setOption(this.#fd, level, option, Int32Array.of(value), 4);
  }

  /** Returns a function that blocks for up to `ms` until one of the sockets has a message, and says whether one has. */
  static waiterFor(sockets: RawSocket[]): (ms: number) => boolean {
    const fds = Int32Array.from(sockets.flatMap((socket) => [socket.#fd, POLLIN]));
    return (ms) => libc.poll(fds, sockets.length, ms) > 0;
  }

  /** Calls back whenever messages are waiting. It takes one thread of Node.js's pool until the signal is aborted. */
  async watch(listener: () => void, signal: AbortSignal): Promise<void> {
    const alarm = checked('eventfd', libc.eventfd(0, EFD_CLOEXEC));
    const wake = (): void => void libc.eventfdWrite(alarm, 1);
    signal.addEventListener('abort', wake);
    // The process cannot end while a thread waits.
    process.once('exit', wake);
    const fds = Int32Array.of(this.#fd, POLLIN, alarm, POLLIN);
    while (!signal.aborted) {
      if ((await libc.pollAsync(fds, 2, -1)) <= 0 || signal.aborted) continue;
      listener();
      await sleep(WATCH_PAUSE_MS);
    }
    signal.removeEventListener('abort', wake);
    process.off('exit', wake);
    libc.close(alarm);
  }

  filter(program: Instruction[]): void {
    const instructions = Buffer.alloc(program.length * 8);
    program.forEach(([code, ifTrue, ifFalse, constant], index) => {
      instructions.writeUInt16LE(code, index * 8);
      instructions.set([ifTrue, ifFalse], index * 8 + 2);
      instructions.writeInt32LE(constant, index * 8 + 4);
    });
    const value = { length: program.length, instructions };
    checked(
      'attaching a filter',
      libc.setFilter(this.#fd, SOL_SOCKET, SO_ATTACH_FILTER, value, koffi.sizeof(filterProgram)),
    );
  }

  bind(address: Buffer): void {
    checked('bind', libc.bind(this.#fd, address, address.length));
  }

  /** The address that the socket is bound to. */
  address(length: number): Buffer {
    const address = Buffer.alloc(length);
    checked('getsockname', libc.getsockname(this.#fd, address, Uint32Array.of(length)));
    return address;
  }

  /** Returns whether the kernel took the message. */
  send(message: Buffer): boolean {
    return libc.send(this.#fd, message, message.length, 0) >= 0;
  }

  /** Like `send`, but on a pool thread, for a message that may wait for one of the kernel's locks. */
  async sendAsync(message: Buffer): Promise<boolean> {
    if (message.length > BUFFER_BYTES) this.setOption(SOL_SOCKET, SO_SNDBUFFORCE, message.length);
    return (await libc.sendAsync(this.#fd, message, message.length, 0)) >= 0;
  }

  /** Whether the last `receive` found that messages had been dropped. */
  get overflowed(): boolean {
    return koffi.errno() === koffi.os.errno.ENOBUFS;
  }

  /** The next waiting message, valid until the next call. */
  receive(): Buffer | undefined {
    const length = libc.recv(this.#fd, this.#receiveBuffer, this.#receiveBuffer.length, 0);
    if (length < 0) return undefined;
    if (length > LONGEST_KEPT_VIEW) return this.#receiveBuffer.subarray(0, length);
    return (this.#views[length] ??= this.#receiveBuffer.subarray(0, length));
  }

  /** Like `receive`, but on a pool thread, for a reply that the kernel computes during the call. */
  async receiveAsync(): Promise<Buffer | undefined> {
    const length = await libc.recvAsync(this.#fd, this.#receiveBuffer, this.#receiveBuffer.length, 0);
    return length < 0 ? undefined : this.#receiveBuffer.subarray(0, length);
  }

  close(): void {
    libc.close(this.#fd);
  }
}
