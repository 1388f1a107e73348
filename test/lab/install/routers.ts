/** FRR, GoBGP, BIRD, dnsmasq and Kea, from the Debian release that the image is built on. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { unpack } from './debian.ts';
import { CACHE } from './tools.ts';

const ROOT = join(CACHE, 'servers-trixie');

export const installRouters = (): Promise<void> =>
  unpack(ROOT, 'trixie', ['frr', 'gobgpd', 'bird2', 'dnsmasq-base', 'kea-dhcp4-server'], {
    finish: (root) => {
      for (const folder of ['proc', 'dev', 'run', 'var/run', 'var/tmp', 'var/lib/frr'])
        mkdirSync(join(root, folder), { recursive: true });
      writeFileSync(join(root, 'etc/passwd'), 'root:x:0:0::/run:/bin/false\nfrr:x:0:0::/run:/bin/false\n');
      writeFileSync(join(root, 'etc/group'), 'root:x:0:\nfrr:x:0:frr\nfrrvty:x:0:frr,root\n');
    },
  });

/** Runs one of the programs with `folder` as its working directory, which also takes all that it writes. */
export function routerCommand(folder: string, ...command: string[]): string[] {
  const mounts = ['run', 'var/run', 'var/tmp', 'var/lib/frr'].map((path) => `mount --bind "$0" ${ROOT}/${path}`);
  const script = [`mount -t proc proc ${ROOT}/proc`, `mount --bind /dev ${ROOT}/dev`, ...mounts];
  const kea = ['PIDFILE', 'LOCKFILE', 'DHCP_DATA'].map((kind) => `KEA_${kind}_DIR=/run`).join(' ');
  const enter = `exec env ${kea} unshare --root=${ROOT} --wd=/run "$@"`;
  return ['unshare', '--mount', 'sh', '-ec', [...script, enter].join('; '), folder, ...command];
}
