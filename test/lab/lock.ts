import { spawn } from 'node:child_process';

/** Runs the work while no other lab on this machine holds the lock. A process that dies lets go of it. */
export async function withLock<T>(
  name: 'install' | 'unpack' | 'image' | 'release',
  work: () => Promise<T>,
): Promise<T> {
  const holder = spawn('flock', [`/run/lock/berth-lab-${name}`, 'sh', '-c', 'echo && exec cat'], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  await new Promise((resolve, reject) => {
    holder.stdout.once('data', resolve);
    holder.once('error', reject).once('exit', () => reject(new Error(`could not take the lock "${name}"`)));
  });
  try {
    return await work();
  } finally {
    holder.stdin.end();
  }
}
