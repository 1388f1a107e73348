/** What the Makefile calls for everything that needs root. */
import { type Addon, installAddon, readAddon } from './cluster/addon.ts';
import { BERTH_IMAGE, bootCluster, bootControlPlane, bootNetwork, bootNodes, REPOSITORY } from './cluster/cluster.ts';
import { bootGuest } from './cluster/guest.ts';
import { installHostSoftware } from './cluster/host-software.ts';
import { bootKubeadm } from './cluster/kubeadm.ts';
import { demo } from './demo.ts';
import { buildImage } from './install/image.ts';
import { MACHINES } from './install/kernels.ts';
import { Lab } from './lab.ts';
import { startNetBox } from './install/netbox.ts';
import { installNftVersions } from './install/nft.ts';
import { bootBesideLastRelease, bootRelease, FIRST_RELEASE, LAST_RELEASE } from './install/releases.ts';
import { installRouters } from './install/routers.ts';
import { inLab } from './session.ts';
import { run, step } from './shell.ts';
import {
  installCheckers,
  installOldServers,
  installPackages,
  installPrometheus,
  installTools,
  toolPath,
} from './install/tools.ts';

const MOCHA = ['node_modules/.bin/mocha', '--reporter=./test/lab/evidence/reporter.ts'];
const TSX = 'node_modules/.bin/tsx';

const BASIC = ['test/e2e/*.test.ts', '--fgrep', '[basic]'];

/** Under `make test`, two clusters share two cores. With less, a pod there takes many seconds to start. */
const podCores = 6;

const cni = (): Addon | undefined => (process.env.CNI ? readAddon(process.env.CNI) : undefined);

interface Suite {
  boot: (lab: Lab) => Promise<unknown>;
  /** Mocha's arguments. */
  args: string[];
  /** Those of a second run in the same lab, which saves booting another. It is left out when the first is narrowed. */
  secondRun?: string[];
}

const SUITES: Record<string, Suite> = {
  node: {
    boot: (lab) =>
      installNftVersions()
        .then(installRouters)
        .then(() => bootNetwork(lab)),
    args: ['test/node/*.test.ts'],
  },
  integration: {
    boot: (lab) => step('Starting a control plane', () => Promise.all([bootControlPlane(lab), installOldServers()])),
    args: ['test/integration/*.test.ts'],
  },
  'integration-slow': {
    boot: (lab) => step('Starting a control plane', () => bootControlPlane(lab)),
    args: ['test/integration/slow/*.test.ts'],
  },
  netbox: {
    boot: (lab) => step('Starting a control plane', () => bootControlPlane(lab)).then(() => startNetBox(lab)),
    args: ['test/netbox/*.test.ts'],
  },
  e2e: {
    boot: (lab) => installRouters().then(() => bootCluster(lab, { podCores, cni: cni() })),
    args: ['test/e2e/*.test.ts'],
  },
  'e2e-slow': {
    boot: (lab) => bootCluster(lab, { podCores, cni: cni() }),
    args: ['test/e2e/slow/*.test.ts'],
  },
  bgp: {
    boot: (lab) => installRouters().then(() => bootCluster(lab, { podCores })),
    args: ['test/e2e/bgp.test.ts', 'test/bgp/*.test.ts'],
  },
  racks: {
    boot: (lab) => installRouters().then(() => bootCluster(lab, { podCores })),
    args: ['test/e2e/bgp.test.ts', 'test/bgp/egress.test.ts', 'test/racks/*.test.ts'],
  },
  dhcp: {
    boot: (lab) => installRouters().then(() => bootCluster(lab, { podCores })),
    args: ['test/dhcp/*.test.ts'],
  },
  maintenance: {
    boot: (lab) => installRouters().then(() => bootCluster(lab, { podCores })),
    args: ['test/maintenance/*.test.ts'],
  },
  peer: {
    boot: async (lab) => {
      if (!process.env.PEER) throw new Error('set PEER to the add-on file of MetalLB or kube-vip');
      const peer = readAddon(process.env.PEER);
      await installRouters().then(() => bootNodes(lab, { podCores }));
      await step(`Installing ${peer.name}`, () => installAddon(lab, peer));
    },
    args: ['test/peers/*.test.ts', '--bail'],
  },
  contract: { boot: (lab) => bootCluster(lab, { podCores }), args: ['test/contract/*.test.ts'] },
  traffic: {
    boot: (lab) => installRouters().then(() => bootCluster(lab, { podCores })),
    args: ['test/traffic/*.test.ts'],
  },
  clients: {
    boot: (lab) => installRouters().then(() => bootCluster(lab, { podCores })),
    args: ['test/clients/*.test.ts'],
  },
  gateway: {
    boot: (lab) => installRouters().then(() => bootCluster(lab, { podCores })),
    args: ['test/gateway/*.test.ts'],
  },
  lifecycle: {
    boot: async (lab) => {
      await installRouters();
      await installPackages({
        zsh: 'zsh',
        fish: 'fish',
        'bash-completion': '/usr/share/bash-completion/bash_completion',
      });
      await buildImage(BERTH_IMAGE);
      await step('Packing a release', () => run(['scripts/package', REPOSITORY, 'https://example.com/v1']));
      await bootCluster(lab, { podCores });
    },
    args: ['test/lifecycle/*.test.ts', '--timeout=600000'],
  },
  'on-call': {
    boot: (lab) => installPrometheus().then(() => bootCluster(lab, { podCores })),
    args: ['test/on-call/*.test.ts', '--timeout=300000'],
  },
  egress: {
    boot: (lab) => bootCluster(lab, { podCores, cni: cni() }),
    args: ['test/egress/*.test.ts'],
  },
  'many-nodes': {
    boot: (lab) => step('Starting a control plane', () => bootControlPlane(lab)),
    args: ['test/many-nodes/*.test.ts', '--bail', '--timeout=900000'],
  },
  kernels: {
    boot: async (lab) => {
      const machine = MACHINES[process.env.MACHINE ?? ''];
      if (!machine) throw new Error(`MACHINE must be one of ${Object.keys(MACHINES).join(', ')}`);
      await installRouters();
      await step('Starting a control plane', () => bootControlPlane(lab));
      await bootGuest(lab, machine);
    },
    args: ['test/kernels/*.test.ts', '--timeout=1200000'],
  },
  kubeadm: { boot: (lab) => bootKubeadm(lab, podCores), args: ['test/kubeadm/*.test.ts'] },
  hosts: {
    boot: async (lab) => {
      await installHostSoftware().then(installRouters);
      await (process.env.LAST_RELEASE ? bootRelease(lab, LAST_RELEASE, { podCores }) : bootCluster(lab, { podCores }));
    },
    args: ['test/hosts/*.test.ts'],
  },
  networks: { boot: (lab) => bootBesideLastRelease(lab, { podCores }), args: ['test/networks/*.test.ts'] },
  'e2e-iptables': {
    boot: (lab) => bootCluster(lab, { podCores, proxyMode: 'iptables' }),
    args: BASIC,
  },
  upgrade: {
    boot: (lab) => bootRelease(lab, FIRST_RELEASE, { podCores, proxyMode: 'iptables' }),
    args: ['test/upgrade/first-release.test.ts', '--bail'],
    secondRun: BASIC,
  },
  'upgrade-last': {
    boot: (lab) => bootRelease(lab, LAST_RELEASE, { podCores }),
    args: ['test/upgrade/last-release.test.ts', '--bail'],
  },
};

function runSuite(suite = '', ...narrowing: string[]): Promise<void> {
  if (!SUITES[suite]) throw new Error(`the suites are ${Object.keys(SUITES).join(', ')}`);
  const { boot, args, secondRun } = SUITES[suite];
  const runs = [[...args, ...narrowing], ...(secondRun && narrowing.length === 0 ? [secondRun] : [])];
  return inLab(new Lab(process.env.LAB ?? suite), boot, ...runs.map((each) => [...MOCHA, ...each]));
}

const COMMANDS: Record<string, (...args: string[]) => Promise<unknown>> = {
  tools: installTools,
  checkers: () => installTools().then(installCheckers),
  image: (image = '', arch) => buildImage(image, { arch }),
  demo: () => installTools().then(demo),
  test: runSuite,
  bench: (...args) => run([TSX, 'test/bench/main.ts', ...args], { show: true }),
  soak: (seed = '1', minutes = '30') =>
    inLab(new Lab(`soak-${seed}`), bootCluster, [TSX, 'test/soak/main.ts', seed, minutes]),
  down: async () => {
    for (const lab of Lab.all()) await step(`Removing the cluster "${lab.name}"`, () => lab.down());
  },
};

const [name = '', ...args] = process.argv.slice(2);
process.env.PATH = toolPath();
try {
  if (process.getuid?.() !== 0) throw new Error('this needs root, for network namespaces and packages');
  if (!COMMANDS[name]) throw new Error(`the commands are ${Object.keys(COMMANDS).join(', ')}`);
  await COMMANDS[name](...args);
} catch (error) {
  console.error(`error: ${(error as Error).message}`);
  process.exitCode = 1;
}
