/** Finds or installs the programs that the cluster is made of. */
import { existsSync, mkdirSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { download, releaseOf } from './downloads.ts';
import { withLock } from '../lock.ts';
import { run, step, succeeds } from '../shell.ts';

export const CACHE = '/var/cache/berth-lab';
export const KUBERNETES = '1.34.3';
const PREFIX = join(CACHE, KUBERNETES);
export const TOOLS = join(PREFIX, 'bin');
const CHECKERS = join(CACHE, 'checkers');
const PROGRAMS = [
  'etcd',
  'helm',
  'kubectl',
  'kube-apiserver',
  'kube-controller-manager',
  'kube-scheduler',
  'kubelet',
  'kube-proxy',
];

const CONDA_PACKAGES = [
  ...['server', 'node', 'client'].map((part) => `kubernetes-${part}=${KUBERNETES}`),
  'etcd',
  'kubernetes-helm',
];

/** Debian's packages, each by a file that shows it to be there, perhaps from another source such as Docker's. */
const PACKAGES = {
  iproute2: 'ip',
  nftables: 'nft',
  iptables: 'iptables',
  conntrack: 'conntrack',
  containerd: 'containerd',
  runc: 'runc',
  procps: 'pgrep',
  openssl: 'openssl',
  'containernetworking-plugins': '/usr/lib/cni/bridge',
  'busybox-static': '/usr/share/doc/busybox-static',
};

export const toolPath = (): string =>
  [process.env.PATH, '/usr/sbin', '/sbin', TOOLS, join(CHECKERS, 'bin')].join(delimiter);

export const isInstalled = (file: string): boolean =>
  file.startsWith('/')
    ? existsSync(file)
    : toolPath()
        .split(delimiter)
        .some((folder) => existsSync(join(folder, file)));

async function installMissing(packages: Record<string, string>): Promise<void> {
  const missing = Object.keys(packages).filter((name) => !isInstalled(packages[name]!));
  if (missing.length === 0) return;
  await step(`Installing ${missing.join(', ')}`, async () => {
    // One broken third-party source should not stop an install from the others.
    await succeeds(run(['apt-get', 'update']));
    await run(['apt-get', 'install', '--yes', '--no-install-recommends', ...missing], {
      env: { DEBIAN_FRONTEND: 'noninteractive' },
    });
  });
}

/** Each install looks for what is missing under the lock, as another lab may be halfway through the same. */
export const installPackages = (packages: Record<string, string>): Promise<void> =>
  withLock('install', () => installMissing(packages));

export async function fromConda(prefix: string, packages: string[]): Promise<void> {
  rmSync(prefix, { recursive: true, force: true });
  await run(['micromamba', 'create', '--yes', '--quiet', '--prefix', prefix, '--channel', 'conda-forge', ...packages]);
}

async function installPrograms(programs: string[], prefix: string, condaPackages: string[]): Promise<void> {
  const missing = programs.filter((program) => !isInstalled(program));
  if (missing.length === 0) return;
  await step(`Installing ${missing.join(', ')} into ${prefix}`, async () => {
    if (isInstalled('micromamba')) return fromConda(prefix, condaPackages);
    for (const program of missing) await download(program, releaseOf(program, KUBERNETES), join(prefix, 'bin'));
  });
}

export async function installTools(): Promise<void> {
  process.env.PATH = toolPath();
  await installPackages(PACKAGES);
  await withLock('install', () => installPrograms(PROGRAMS, PREFIX, CONDA_PACKAGES));
}

/** conda-forge has it among the others. */
export const installKubeadm = (): Promise<void> =>
  withLock('install', () => installPrograms(['kubeadm'], PREFIX, CONDA_PACKAGES));

/** Installing Debian's package would start a Prometheus, so the one program is taken out of it. */
async function extractFromPrometheus(program: 'promtool' | 'prometheus'): Promise<void> {
  if (isInstalled(program)) return;
  const cwd = join(CHECKERS, 'debian');
  const script = `(apt-get download ${program} || apt-get download prometheus) && dpkg-deb --extract ./*.deb . && mv usr/bin/${program} ../bin`;
  await step(`Installing ${program} into ${CHECKERS}`, async () => {
    for (const folder of [cwd, join(CHECKERS, 'bin')]) mkdirSync(folder, { recursive: true });
    await succeeds(run(['apt-get', 'update']));
    await run(['sh', '-c', script], { cwd }).finally(() => rmSync(cwd, { recursive: true }));
  });
}

/** For the workflows and the alert rules. */
export const installCheckers = (): Promise<void> =>
  withLock('install', async () => {
    await installPrograms(['actionlint'], CHECKERS, ['actionlint']);
    await extractFromPrometheus('promtool');
  });

export const installPrometheus = (): Promise<void> => withLock('install', () => extractFromPrometheus('prometheus'));

/** The API servers that stand for the oldest supported release. conda-forge has no 1.28, so there two enclose it. */
export async function installOldServers(): Promise<Map<string, string>> {
  const conda = isInstalled('micromamba');
  const servers = new Map<string, string>();
  for (const version of conda ? ['1.25.3', '1.29.4'] : ['1.28.15']) {
    const folder = join(CACHE, version, 'bin');
    servers.set(version, join(folder, 'kube-apiserver'));
    await withLock('install', async () => {
      if (existsSync(join(folder, 'kube-apiserver'))) return;
      if (conda) await fromConda(join(CACHE, version), [`kubernetes-server=${version}`]);
      else await download('kube-apiserver', releaseOf('kube-apiserver', version), folder);
    });
  }
  return servers;
}
