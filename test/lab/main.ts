/** What the Makefile calls for everything that needs root. */
import { constants } from 'node:os';
import { bootCluster, bootControlPlane } from './cluster.ts';
import { demo } from './demo.ts';
import { buildImage } from './image.ts';
import { Lab } from './lab.ts';
import { startNetBox } from './netbox.ts';
import { step } from './shell.ts';
import { installOldServers, installPackages, installTools, toolPath } from './tools.ts';

const MOCHA = 'node_modules/.bin/mocha';

const SUITES: Record<string, { boot: (lab: Lab) => Promise<unknown>; args: string[] }> = {
  integration: {
    boot: (lab) => step('Starting a control plane', () => Promise.all([bootControlPlane(lab), installOldServers()])),
    args: ['test/integration/*.test.ts'],
  },
  netbox: {
    boot: (lab) => step('Starting a control plane', () => bootControlPlane(lab)).then(() => startNetBox(lab)),
    args: ['test/netbox/*.test.ts'],
  },
  e2e: { boot: (lab) => bootCluster(lab), args: ['test/e2e/*.test.ts'] },
  'e2e-iptables': { boot: (lab) => bootCluster(lab, 'iptables'), args: ['test/e2e/*.test.ts', '--fgrep', '[basic]'] },
};

/** Runs a command on the client host of a new lab. With KEEP_LAB=1 the lab is left up afterwards, to look at. */
async function inLab(lab: Lab, boot: (lab: Lab) => Promise<unknown>, command: string[]): Promise<void> {
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.once(signal, () => void lab.down().finally(() => process.exit(128 + constants.signals[signal])));
  }
  await installTools();
  try {
    await boot(lab);
    await lab.on('client', command, { show: true, env: { BERTH_LAB: lab.name } });
  } finally {
    if (!process.env.KEEP_LAB) await lab.down();
  }
}

const COMMANDS: Record<string, (...args: string[]) => Promise<unknown>> = {
  tools: installTools,
  image: (image = '') => buildImage(image),
  demo: () => installTools().then(demo),
  test: (suite = '', ...args) => inLab(new Lab(suite), SUITES[suite]!.boot, [MOCHA, ...SUITES[suite]!.args, ...args]),
  bench: async (...scenarios) => {
    await installPackages({ keepalived: 'keepalived' });
    await inLab(new Lab('bench'), bootCluster, ['node_modules/.bin/tsx', 'test/bench/main.ts', ...scenarios]);
  },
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
