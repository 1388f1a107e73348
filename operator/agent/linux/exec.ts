import { getSystemErrorName } from 'node:util';
import koffi from 'koffi';

const F_SETFD = 2;
const library = koffi.load('libc.so.6');
const [fcntl, execv] = ['int fcntl(int, int, int)', 'int execv(const char *, const char **)'].map((signature) =>
  library.func(signature),
);

/** Starts this program afresh in the same process, so that the kubelet sees no restart. */
export function execSelf(): never {
  // Node.js marks even the standard streams as close-on-exec.
  for (const fd of [0, 1, 2]) fcntl!(fd, F_SETFD, 0);
  execv!(process.execPath, [process.execPath, ...process.execArgv, ...process.argv.slice(1), null]);
  throw new Error(`execv failed: ${getSystemErrorName(-koffi.errno())}`);
}
