/** Firewalls and network managers as Debian installs them, running in one node's network and nowhere else. */
import { mkdirSync, mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { unpack } from '../install/debian.ts';
import { CACHE } from '../install/tools.ts';
import type { Lab } from '../lab.ts';
import { until } from '../shell.ts';

const PACKAGES = {
  // The release that has this machine's nft, as a later one writes sets that crash it.
  bookworm: ['dbus', 'firewalld', 'iproute2', 'procps', 'systemd', 'ufw'],
  // The first release whose NetworkManager looks for conflicts by default.
  trixie: ['dbus', 'dhcpcd-base', 'iproute2', 'network-manager'],
};
type DebianRelease = keyof typeof PACKAGES;

const rootOf = (release: string): string => join(CACHE, `hosts-${release}`);

export async function installHostSoftware(): Promise<void> {
  for (const [release, packages] of Object.entries(PACKAGES))
    await unpack(rootOf(release), release, packages, { configure: true });
}

/** A fresh copy of the software, whose changes to its files last until `stop`. */
export class HostSoftware {
  readonly #lab: Lab;
  readonly #node: string;
  readonly #root: string;
  readonly #pids: number[] = [];

  constructor(lab: Lab, node: string, release: DebianRelease = 'bookworm') {
    [this.#lab, this.#node, this.#root] = [lab, node, rootOf(release)];
  }

  async start(): Promise<this> {
    const folder = mkdtempSync(join(this.#lab.folder, `host-${this.#node}-`));
    for (const name of ['upper', 'work', 'root']) mkdirSync(join(folder, name));
    const script = [
      `cd ${folder}`,
      `mount -t overlay overlay -o lowerdir=${this.#root},upperdir=upper,workdir=work root`,
      'mount -t proc proc root/proc',
      // Were it read-only, as the node's pods have it, systemd-networkd would act as in a container.
      'mount -t sysfs sysfs root/sys; mount -o remount,rw root/sys',
      'mount --bind /dev root/dev',
      'exec chroot root sleep 3600',
    ];
    const pid = this.#launch('root', ['unshare', '--mount', '--uts', 'sh', '-ec', script.join('; ')]);
    await until('the root folder', () => readFileSync(`/proc/${pid}/comm`, 'utf8') === 'sleep\n', 30_000);
    return this;
  }

  /** Runs a line of shell. */
  run(line: string): Promise<string> {
    return this.#lab.on(this.#node, this.#inside(line));
  }

  /** Starts a daemon, and returns its process id. */
  launch(line: string): number {
    return this.#launch(line.split(' ')[0]!.split('/').at(-1)!, this.#inside(`exec ${line}`));
  }

  /** Waits until a process that `launch` started has ended. */
  async end(pid: number): Promise<void> {
    const runs = async (): Promise<boolean> => (await this.#lab.pidsOn(this.#node)).includes(pid);
    if (await runs()) process.kill(pid);
    await until('a daemon to end', async () => !(await runs()));
  }

  async stop(): Promise<void> {
    for (const pid of this.#pids.splice(0).reverse()) await this.end(pid);
  }

  #inside(line: string): string[] {
    return [
      'nsenter',
      `--target=${this.#pids[0]}`,
      '--mount',
      '--uts',
      '--root',
      '--wd',
      'env',
      '-i',
      'PATH=/usr/sbin:/usr/bin',
      'sh',
      '-c',
      line,
    ];
  }

  #launch(name: string, command: string[]): number {
    this.#pids.push(this.#lab.start(`${this.#node}-${name}`, this.#node, command));
    return this.#pids.at(-1)!;
  }
}
