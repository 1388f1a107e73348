import { spawn } from 'node:child_process';
import { closeSync, openSync, readdirSync, readFileSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { run, type RunOptions, succeeds, until } from './shell.ts';

const STATE = '/var/tmp/berth-lab';
const NETNS = '/run/netns';
const PREFIX = 'berth-lab.';

/** The names in a folder, or none if it is not there. */
export function entries(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/** Hosts in network namespaces, and the processes on them. All its state is on disk, so any process can join or end it. */
export class Lab {
  readonly name: string;
  readonly folder: string;
  readonly kubeconfig: string;

  constructor(name: string) {
    this.name = name;
    this.folder = join(STATE, name);
    this.kubeconfig = join(this.folder, 'kubeconfig');
  }

  /** Every lab that has left a trace. */
  static all(): Lab[] {
    const named = entries(NETNS).flatMap((name) => (name.startsWith(PREFIX) ? name.split('.')[1]! : []));
    return [...new Set([...entries(STATE), ...named])].map((name) => new Lab(name));
  }

  /** The lab that the calling test or benchmark runs in. */
  static current(): Lab {
    if (!process.env.BERTH_LAB) throw new Error('this needs a cluster; start it through make');
    return new Lab(process.env.BERTH_LAB);
  }

  netns(host: string): string {
    return `${PREFIX}${this.name}.${host}`;
  }

  hosts(): string[] {
    const prefix = this.netns('');
    return entries(NETNS).flatMap((name) => (name.startsWith(prefix) ? name.slice(prefix.length) : []));
  }

  /** The command line that runs a command on a host's network. */
  via(host: string, command: string[]): string[] {
    return ['nsenter', `--net=${join(NETNS, this.netns(host))}`, ...command];
  }

  on(host: string, command: string[], options: RunOptions = {}): Promise<string> {
    return run(this.via(host, command), { ...options, env: { KUBECONFIG: this.kubeconfig, ...options.env } });
  }

  /** Runs lines of `ip` commands on a host. */
  ip(host: string, ...lines: string[]): Promise<string> {
    return this.on(host, ['ip', '-batch', '-'], { input: `${lines.join('\n')}\n` });
  }

  kubectl(...args: string[]): Promise<string> {
    return this.on('client', ['kubectl', `--cache-dir=${join(this.folder, 'kubectl')}`, ...args]);
  }

  /** Runs `kubectl apply` on the text of a manifest. */
  apply(input: string, ...flags: string[]): Promise<string> {
    return this.on('client', ['kubectl', 'apply', ...flags, '-f', '-'], { input });
  }

  /** The body of a page, as a host gets it. */
  wget(host: string, url: string, options?: RunOptions): Promise<string> {
    return this.on(host, ['busybox', 'wget', '-Y', 'off', '-qO-', url], options);
  }

  /** Starts a process that outlives the caller. Its output goes to `<name>.log`. */
  start(name: string, host: string, command: string[]): number {
    const log = openSync(join(this.folder, `${name}.log`), 'a');
    const [program = '', ...args] = this.via(host, command);
    const child = spawn(program, args, { cwd: this.folder, detached: true, stdio: ['ignore', log, log] });
    child.unref();
    closeSync(log);
    writeFileSync(join(this.folder, `${name}.pid`), String(child.pid));
    return child.pid!;
  }

  pidOf(name: string): number {
    return Number(readFileSync(join(this.folder, `${name}.pid`), 'utf8'));
  }

  logOf(name: string): string {
    return readFileSync(join(this.folder, `${name}.log`), 'utf8');
  }

  /** The processes on a host's network. */
  async pidsOn(host: string): Promise<number[]> {
    return (await run(['ip', 'netns', 'pids', this.netns(host)])).split('\n').filter(Boolean).map(Number);
  }

  /** Removes every trace. It goes by what is in the namespaces, so it needs no record and cannot hit another process. */
  async down(): Promise<void> {
    const hosts = this.hosts();
    await until('the processes to end', async () => {
      const pids = (await Promise.all(hosts.map((host) => this.pidsOn(host).catch(() => [])))).flat();
      if (pids.length > 0) await succeeds(run(['kill', '-KILL', ...pids.map(String)]));
      return pids.length === 0;
    });
    for (const host of hosts) await run(['ip', 'netns', 'delete', this.netns(host)]);
    this.#removeCgroups();
    rmSync(this.folder, { recursive: true, force: true });
    removeIfEmpty(STATE);
  }

  /** A killed containerd leaves a cgroup for each container, in each hierarchy. */
  #removeCgroups(): void {
    const ids = entries(this.folder).flatMap((node) =>
      ['containers', 'sandboxes'].flatMap((kind) =>
        entries(join(this.folder, node, 'lib/containerd/io.containerd.grpc.v1.cri', kind)),
      ),
    );
    for (const hierarchy of ['', ...entries('/sys/fs/cgroup')]) {
      for (const id of [...ids, '']) removeIfEmpty(join('/sys/fs/cgroup', hierarchy, 'k8s.io', id));
    }
  }
}

function removeIfEmpty(folder: string): void {
  try {
    rmdirSync(folder);
  } catch {
    // It is in use, or was never there.
  }
}
